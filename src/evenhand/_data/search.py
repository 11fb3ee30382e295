"""The documents and the queries of the user's own search."""

import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from evenhand._common.errors import InputError
from evenhand._data.arrow import split_of
from evenhand._data.columns import HeaderError, NumberedCells, fold
from evenhand._data.examples import MAX_BYTES, TEST_SPLITS
from evenhand._data.labels import plain
from evenhand._data.lines import fault, read_lines, suffix_of
from evenhand._data.tables import MAX_TEXT, READERS, as_text, checked_size, read_cells

SUFFIXES = (".txt", *READERS)
MAX_ROWS = 500_000


class Row(NamedTuple):
    line: int  # or the row, in a format without lines
    text: str
    label: str  # a document is relevant to the queries that have its label; empty for none


def read_documents(
    paths: Sequence[str | Path], column: str | None = None, label: str | None = None
) -> list[Row]:
    """One for each row of a table or line of a .txt file, less the empty ones."""
    rows: list[Row] = []
    for path in (split_of(Path(name).expanduser(), ["train", *TEST_SPLITS]) for name in paths):
        found = _rows(path, column, ["document"], label, "--column")
        if not (found := [row for row in found if row.text]):
            raise InputError(f"{path} holds no documents: it is empty, or its text column is.")
        _check_words(path, found, "--column")
        if len(rows := rows + found) > MAX_ROWS:
            raise InputError(f"--corpus holds more than {MAX_ROWS:,} documents. Use a sample.")
    if len({row.text for row in rows}) < 2:
        raise InputError("--corpus holds one document, and a ranking needs two or more.")
    return rows


def read_queries(
    path: Path, column: str | None = None, label: str | None = None, shared: str | None = None
) -> list[Row]:
    """`shared` is the documents' column, which is tried if none is named or called `query`."""
    path = split_of(path, [*TEST_SPLITS, "train"])
    rows = _rows(path, column, ["query", *filter(None, [shared])], label, "--query-column")
    if not any(row.text for row in rows):
        raise InputError(f"{path} holds no queries: it is empty, or its text column is.")
    for row in rows:
        if not row.text:
            raise fault(path, row.line, "the query is empty. Fill it in, or remove the row.")
    _check_words(path, rows, "--query-column")
    return rows


def _rows(
    path: Path, column: str | None, usual: Sequence[str], label: str | None, option: str
) -> list[Row]:
    too_large = InputError(
        f"{path} holds more than {MAX_ROWS:,} rows or {MAX_BYTES / 1e6:g} MB. Use a sample of it."
    )
    if checked_size(path, SUFFIXES, MAX_BYTES) > MAX_BYTES:
        raise too_large
    rows, characters = [], 0
    for line, (cell, *tag) in _cells(path, column, usual, label, option):
        if len(text := as_text(cell)) > MAX_TEXT:
            raise fault(path, line, f"a text may hold {MAX_TEXT:,} characters. Split it.")
        rows.append(Row(line, text, _label(as_text(tag[0])) if tag else ""))
        # Parquet is compressed, so its size on disk says little.
        if len(rows) > MAX_ROWS or (characters := characters + len(text)) > MAX_BYTES:
            raise too_large
    return rows


def _label(cell: str) -> str:
    """The two tables are often typed by different people."""
    return fold(plain(unicodedata.normalize("NFKC", cell).rstrip(".")))


def _cells(
    path: Path, column: str | None, usual: Sequence[str], label: str | None, option: str
) -> Iterator[NumberedCells]:
    if suffix_of(path) == ".txt":
        if label:
            raise InputError(f"{path} has no columns. Leave --label out, or use a table.")
        lines = enumerate(map(str.strip, read_lines(path)), 1)
        return ((number, [line]) for number, line in lines if line)
    *tried, last = [column] if column else [*usual, None]
    column = next((name for name in tried if _lack(path, name) is None), last)
    if cause := _lack(path, column):
        raise InputError(f"{cause} Name the text column with {option}.")
    if label and _lack(path, label):
        raise InputError(
            f"{path} has no column '{label}'. --label names one that --corpus and --queries both "
            "have."
        )
    return read_cells(path, [column, *([label] if label else [])])


def _lack(path: Path, column: str | None) -> str | None:
    """Why the column is not found, or None if it is."""
    try:
        next(read_cells(path, [column]), None)
    except HeaderError as error:
        return error.cause
    return None


def _check_words(path: Path, rows: Sequence[Row], option: str) -> None:
    if not any(character.isalpha() for row in rows for character in row.text):
        raise InputError(
            f"{path} gives no words, only values such as {rows[0].text[:40]!r}. "
            f"Check the file, or name its text column with {option}."
        )
