"""Reading named columns from a user's table, with every cell as it was typed."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from evenhand._data.delimited import HeaderError, NumberedRow, find_header, fold, read_rows
from evenhand._data.lines import NOT_TEXT, fault, read_lines
from evenhand._errors import InputError

DEFAULT_COLUMN = "text"

# None stands for the default: the column called `text`, or else the only column.
Columns = Sequence[str | None]


def read_columns(path: Path, columns: Columns) -> Iterator[NumberedRow]:
    """Yield each row's line number and its cells in `columns`, without surrounding spaces.

    A cell without a value is an empty string: what that means is for the caller to decide. A file
    whose suffix is not in `READERS` is taken for delimited text.
    """
    return READERS.get(path.suffix.lower(), _read_delimited)(path, columns)


def _choose(where: str, found: Sequence[str], column: str | None) -> int:
    name = DEFAULT_COLUMN if column is None else column
    exact = [index for index, other in enumerate(found) if other == name]
    matches = exact or [index for index, other in enumerate(found) if fold(other) == fold(name)]
    named = [index for index, other in enumerate(found) if other.strip()]
    if len(matches) > 1:
        raise InputError(f"{where} has {len(matches)} columns called '{name}'. Rename all but one.")
    if matches:
        return matches[0]
    if column is None and len(named) == 1:
        return named[0]
    listed = ", ".join(repr(found[index][:40]) for index in named[:30]) or "none"
    more = f" and {len(named) - 30} more" if len(named) > 30 else ""
    raise HeaderError(
        f"{where} has no column '{name}'. Columns found: {listed}{more}.", "Name one with --column."
    )


def _read_delimited(path: Path, columns: Columns) -> Iterator[NumberedRow]:
    header = find_header(path, [DEFAULT_COLUMN if name is None else name for name in columns])
    if header is None:
        return
    chosen = [_choose(f"{path}, line {header.line},", header.names, name) for name in columns]
    for line, cells in read_rows(path, header):
        yield line, [cells[index] for index in chosen]


def _read_jsonl(path: Path, columns: Columns) -> Iterator[NumberedRow]:
    # Objects become tuples of pairs so that a repeated key shows; numbers keep their spelling.
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str)
    for line, text in enumerate(read_lines(path), 1):
        if not text.strip():
            continue
        try:
            pairs = decoder.decode(text)
        except (ValueError, RecursionError):
            pairs = None
        if not isinstance(pairs, tuple):
            raise fault(path, line, 'each line must be one JSON object, such as {"text": "Hi."}.')
        keys = [key for key, _ in pairs]
        chosen = [pairs[_choose(f"{path}, line {line},", keys, name)] for name in columns]
        # The first line settles the default column, or each line could supply a different one.
        columns = [
            key if name is None else name for name, (key, _) in zip(columns, chosen, strict=True)
        ]
        yield line, [_json_cell(path, line, key, value) for key, value in chosen]


def _json_cell(path: Path, line: int, key: str, value: object) -> str:
    if isinstance(value, list | tuple):
        raise fault(path, line, f"'{key}' holds a list or an object. Give it one plain value.")
    if isinstance(value, bool):
        return json.dumps(value)
    if not isinstance(value, str):
        return ""  # null, or the NaN that Python writes for a missing value.
    if NOT_TEXT.search(value):
        raise fault(path, line, f"'{key}' holds a \\u escape that is not a character. Remove it.")
    return value.strip()


def _read_parquet(path: Path, columns: Columns) -> Iterator[NumberedRow]:
    import pyarrow as pa  # Late, to keep --help quick.
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as handle:
            # With a buffer, a large row group is read in pieces.
            file = pq.ParquetFile(handle, buffer_size=2**20, pre_buffer=False)
            schema = file.schema_arrow
            # pandas saves the index of a filtered table as a column.
            found = [name for name in schema.names if not name.startswith("__index_level_")]
            names = [found[_choose(str(path), found, name)] for name in columns]
            for name in names:
                if pa.types.is_nested(schema.field(name).type):
                    raise InputError(
                        f"{path}: column '{name}' holds lists or objects, not plain values. "
                        "Name another with --column."
                    )
            row = 0
            for batch in file.iter_batches(batch_size=1024, columns=names):
                values = [batch[name].cast(pa.large_string()).to_pylist() for name in names]
                for cells in zip(*values, strict=True):
                    row += 1
                    yield row, [(cell or "").strip() for cell in cells]
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read {path} as Parquet ({reason}). Save it again.") from error


READERS: dict[str, Callable[[Path, Columns], Iterator[NumberedRow]]] = {
    ".csv": _read_delimited,
    ".tsv": _read_delimited,
    ".jsonl": _read_jsonl,
    ".parquet": _read_parquet,
}
