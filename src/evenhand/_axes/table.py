"""Reading an axis from a table with one column for each group.

Nothing in a table's shape tells a header from a row of words, or a group from a column of remarks.
So a column is a group only if its name is a usual one for a group, or is marked as one.
"""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from evenhand._common.errors import InputError
from evenhand._data.columns import fold, quoted
from evenhand._data.delimited import NumberedRow, find_any_header, read_rows
from evenhand._data.lines import fault

SUFFIXES = (".csv", ".tsv")
MARK = re.compile(r"^group ?: ?")


def read_table(path: Path) -> tuple[dict[str, Any], list[NumberedRow]]:
    """The axis's fields, and the rows that they come from, with the header first."""
    if (header := find_any_header(path)) is None:
        raise InputError(f"{path}: an axis needs at least two groups. Give each a column.")
    names = [fold(name) for name in header.names[: header.width]]
    rows = [(header.line, names), *read_rows(path, header)]
    used = [
        column
        for column, name in enumerate(names)
        # A sheet need not start in its first column.
        if any(cells[column] for _, cells in rows) and name.rstrip(".:") not in _headings("remarks")
    ]
    rows = [(line, [cells[column] for column in used]) for line, cells in rows]
    rows = rows[:1] + [(line, cells) for line, cells in rows[1:] if any(cells)]
    _check_groups(path, header.line, [names[column] for column in used if names[column]])
    for line, cells in rows:
        if not all(cells):
            raise fault(
                path, line, f"a cell is empty. Fill one for each of the {len(used)} groups."
            )
    groups, *words = (cells for _, cells in rows)
    groups = [MARK.sub("", name) for name in groups]
    return {"name": path.stem.lower(), "groups": groups, "words": words}, rows


def _check_groups(path: Path, line: int, names: list[str]) -> None:
    if not (doubtful := [name for name in names if not _names_a_group(name)]):
        return
    marked = ",".join(f"group: {name[:40]}" for name in names[:8])
    if len(names) - len(doubtful) >= 2:
        cause = f"the column {quoted(doubtful)} may hold remarks rather than a group's words"
        remedy = f"If so, call it 'remarks'. If it is a group, call it 'group: {doubtful[0][:40]}'."
    else:
        cause = f"{quoted(names)} may be words to swap rather than a header that names the groups"
        remedy = (
            f"If so, add a header above them. If this is the header, write it as '{marked}', "
            "but call any column that is not a group 'remarks'."
        )
    raise fault(path, line, f"{cause}. {remedy}")


def _names_a_group(name: str) -> bool:
    """Whether it is marked, or made of usual words and numbers, as `women over 50` is."""
    words = re.findall(r"[^\W\d_]+", name)
    placeholder = re.fullmatch(r"(group[ _]?)?([a-z]|\d+)", name)
    return bool(MARK.match(name) or placeholder) or set(words) <= _headings("groups")


@cache
def _headings(kind: str) -> frozenset[str]:
    lists = tomllib.loads(Path(__file__).with_name("headings.toml").read_text(encoding="utf-8"))
    return frozenset(map(fold, lists[kind].split()))
