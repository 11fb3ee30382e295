"""Reading a sheet of an Excel workbook."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from evenhand._common.errors import InputError
from evenhand._data.columns import Columns, NumberedCells, fold, locate, quoted, spelt_out
from evenhand._data.delimited import HEAD_LINES, UNSPLIT, NumberedRow, choose_header

# Once unpacked. A workbook has all its strings in memory while it is read.
MAX_BYTES = 500_000_000


def read_workbook(path: Path, columns: Columns) -> Iterator[NumberedCells]:
    wanted = spelt_out(columns)
    with _reading(path), closing(_open(path)) as book:
        shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        heads = {sheet.title: list(islice(_rows(sheet), HEAD_LINES)) for sheet in shown}
        if not (filled := [title for title, rows in heads.items() if rows]):
            return
        keys = set(map(fold, wanted))
        fitting = [t for t in filled if any(keys <= set(map(fold, row)) for _, row in heads[t])]
        if len(fitting) > 1:
            raise InputError(
                f"{path} has {quoted(wanted)} on several sheets: {quoted(fitting)}. "
                "Save each as a file of its own."
            )
        title = (fitting or filled)[0]
        header = choose_header(path, {UNSPLIT: heads[title]}, wanted)
        where = f"{path}, sheet {title!r}, row {header.line},"
        # Among several sheets, one with a single column may be a page of notes.
        positions = locate(where, header.names, columns if len(filled) == 1 else wanted)
        for number, cells in _rows(book[title]):
            if number > header.line and (len(cells) == 1 or cells != header.names):
                yield number, [cells[at] if at < len(cells) else "" for at in positions]


def _open(path: Path) -> Any:
    import openpyxl  # Late, to keep --help quick.

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            limit = f"{MAX_BYTES / 1e6:g} MB"
            raise InputError(f"{path} is larger than {limit} once unpacked. Save it as .csv.")
    # It warns of styles and extensions that it would lose on saving.
    with warnings.catch_warnings(action="ignore"):
        return openpyxl.load_workbook(path, read_only=True, data_only=True)


def _rows(sheet: Any) -> Iterator[NumberedRow]:
    """The non-empty rows."""
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs state too few rows, and the rest would be lost.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if value is None else unescape(str(value)).strip() for value in values]
        if any(cells):
            yield number, cells


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, OSError, KeyError, SyntaxError, ValueError) as error:
        raise InputError(
            f"Cannot read {path} as an Excel workbook ({error}). Save it again, with no password."
        ) from error
