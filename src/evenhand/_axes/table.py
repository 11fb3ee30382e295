"""Reading an axis from a table with one column for each group."""

from pathlib import Path
from typing import Any

from evenhand._data.delimited import NumberedRow, find_any_header, fold, read_rows
from evenhand._data.lines import fault
from evenhand._errors import InputError

SUFFIXES = (".csv", ".tsv")


def read_table(path: Path) -> tuple[dict[str, Any], list[NumberedRow]]:
    """The axis's fields, and the rows that they come from, with the header first."""
    if (header := find_any_header(path)) is None:
        raise InputError(f"{path}: an axis needs at least two groups. Give each a column.")
    rows = [(header.line, header.names[: header.width]), *read_rows(path, header)]
    # A sheet need not start in its first column.
    used = [column for column in range(header.width) if any(cells[column] for _, cells in rows)]
    rows = [(line, [cells[column] for column in used]) for line, cells in rows]
    for line, cells in rows:
        if not all(cells):
            raise fault(
                path, line, f"a cell is empty. Fill one for each of the {len(used)} groups."
            )
    groups, *words = (cells for _, cells in rows)
    return {"name": path.stem.lower(), "groups": list(map(fold, groups)), "words": words}, rows
