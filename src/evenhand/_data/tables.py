"""Reading named columns from a user's table in any format, with every cell as it was typed."""

import gzip
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from evenhand._common.errors import InputError
from evenhand._data.arrow import is_saved_dataset, read_arrow, shards
from evenhand._data.columns import Cell, Columns, NumberedCells, spoken
from evenhand._data.delimited import NumberedRow, read_delimited
from evenhand._data.json_rows import read_json, read_jsonl
from evenhand._data.lines import is_packed, reading, suffix_of
from evenhand._data.workbook import read_workbook

MAX_TEXT = 100_000
Reader = Callable[[Path, Columns], Iterator[NumberedCells]]
READERS: dict[str, Reader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".json": read_json,
    ".jsonl": read_jsonl,
    ".parquet": read_arrow,
    ".xlsx": read_workbook,
}


def reader_of(path: Path) -> Reader:
    """A file whose suffix is not in `READERS` is taken for delimited text."""
    return read_arrow if path.is_dir() else READERS.get(suffix_of(path), read_delimited)


def read_cells(path: Path, columns: Columns) -> Iterator[NumberedCells]:
    """Yield each row's line or row number and its cells in `columns`, without surrounding spaces.

    A cell without a value is an empty string: what that means is for the caller to decide.
    """
    return reader_of(path)(path, columns)


def read_columns(path: Path, columns: Columns) -> Iterator[NumberedRow]:
    """As `read_cells`, with every cell as one text."""
    return ((number, list(map(as_text, cells))) for number, cells in read_cells(path, columns))


def as_text(cell: Cell) -> str:
    return "\n".join(spoken(cell))


def checked_size(path: Path, suffixes: Collection[str], limit: int) -> int:
    """The bytes of a file or saved dataset, once it is known to be one that can be read.

    A .gz file counts as unpacked, but only until it has passed `limit`.
    """
    kinds = f"{', '.join(suffixes)} or a saved dataset"
    with reading(path):
        if path.is_dir():
            if not is_saved_dataset(path):
                raise InputError(f"{path} is a folder, but no saved dataset. Name a file in it.")
            return sum(shard.stat().st_size for shard in shards(path))
        if path.suffix and suffix_of(path) not in suffixes:
            raise InputError(f"{path} is not a table that evenhand reads. Save it as {kinds}.")
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if not path.suffix:
            raise InputError(f"{path} has no suffix to tell its format. Add one, such as .csv.")
        if not is_packed(path):
            return path.stat().st_size
        if suffix_of(path) in (".parquet", ".xlsx"):
            raise InputError(f"{path} is compressed twice. Unpack it with gunzip.")
        with gzip.open(path) as file:
            return file.seek(limit + 1)
