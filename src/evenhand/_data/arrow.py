"""Reading a Parquet file, or a folder that `datasets` saved.

Such a folder holds Arrow streams, and both formats keep the `ClassLabel` names in their schema. So
pyarrow is enough, and imports in a sixth of the time that `datasets` takes.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evenhand._common.errors import InputError
from evenhand._data.chats import read_turns
from evenhand._data.columns import Cell, Columns, NumberedCells, locate
from evenhand._data.lines import fault

STATE, SPLITS = "state.json", "dataset_dict.json"
BATCH = 1024
UNLABELLED = (-1, None)


def is_saved_dataset(path: Path) -> bool:
    return (path / STATE).is_file() or (path / SPLITS).is_file()


def split_of(path: Path, preferred: Sequence[str]) -> Path:
    """The folder of a `DatasetDict`'s only split, or first `preferred` one. Otherwise `path`."""
    if not (path / SPLITS).is_file():
        return path
    with _reading(path):
        splits = json.loads((path / SPLITS).read_bytes())["splits"]
        if chosen := splits if len(splits) == 1 else [s for s in preferred if s in splits]:
            return path / chosen[0]
        remedy = f"Name the folder of one of its splits, as in {path / splits[-1]}."
    raise InputError(f"{path} has no split called {' or '.join(preferred)}. {remedy}")


def shards(folder: Path) -> list[Path]:
    with _reading(folder):
        state = json.loads((folder / STATE).read_bytes())
        return [folder / entry["filename"] for entry in state["_data_files"]]


def class_names(path: Path, column: str) -> list[str]:
    """The names of a `ClassLabel` column by their numbers, and nothing for another column."""
    with _reading(path):
        for schema, _ in _parts(path):
            return _class_names(schema, schema.names[locate(str(path), schema.names, [column])[0]])
    return []


def read_arrow(path: Path, columns: Columns) -> Iterator[NumberedCells]:
    import pyarrow as pa  # Late, to keep --help quick.

    row = 0
    with _reading(path):
        for schema, batches in _parts(path):
            # pandas saves the index of a filtered table as a column.
            found = [name for name in schema.names if not name.startswith("__index_level_")]
            lists = [name for name in found if pa.types.is_nested(schema.field(name).type)]
            names = [found[at] for at in locate(str(path), found, columns, lists)]
            classes = {name: _class_names(schema, name) for name in names}
            for batch in batches(names):
                cells = [_cells(path, row + 1, name, batch[name], classes[name]) for name in names]
                yield from enumerate(zip(*cells, strict=True), row + 1)
                row += len(batch)


def _parts(path: Path) -> Iterator[tuple[Any, Any]]:
    """Each file's schema, and a function from the names of columns to batches that have them."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if path.is_dir():
        for shard in shards(path):
            with shard.open("rb") as handle, pa.ipc.open_stream(handle) as stream:
                yield stream.schema, lambda names: stream
    else:
        with path.open("rb") as handle:
            # With a buffer, a large row group is read in pieces.
            file = pq.ParquetFile(handle, buffer_size=2**20, pre_buffer=False)
            yield file.schema_arrow, lambda names: file.iter_batches(BATCH, columns=names)


def _class_names(schema: Any, column: str) -> list[str]:
    import pyarrow as pa

    # The names outlive a step that replaced the numbers with text.
    if pa.types.is_integer(kind := schema.field(column).type) or pa.types.is_floating(kind):
        described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        feature = described.get("info", {}).get("features", {}).get(column, {})
        if feature.get("_type") == "ClassLabel":
            return [str(name).strip() for name in feature["names"]]
    return []


def _cells(path: Path, first: int, name: str, values: Any, classes: list[str]) -> list[Cell]:
    import pyarrow as pa

    if pa.types.is_nested(values.type):
        chats = enumerate(values.to_pylist(), first)
        return [read_turns(path, row, name, chat or []) for row, chat in chats]
    if classes:
        names = dict.fromkeys(UNLABELLED) | dict(enumerate(classes))
        for row, number in enumerate(numbers := values.to_pylist(), first):
            if number not in names:
                cause = f"'{name}' is {number}, but has names for {len(classes)} classes only."
                raise fault(path, row, f"{cause} Correct the row or the ClassLabel.")
        return [names[number] for number in numbers]
    missing = (None, "nan") if pa.types.is_floating(values.type) else (None,)
    texts = values.cast(pa.large_string()).to_pylist()
    return ["" if text in missing else text.strip() for text in texts]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        kind = "a saved dataset" if path.is_dir() else "Parquet"
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read {path} as {kind} ({reason}). Save it again.") from error
