"""Reading the sheets that raters send back."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from evenhand._common.errors import InputError
from evenhand._data.columns import HeaderError, fold
from evenhand._data.delimited import NumberedRow
from evenhand._data.tables import read_columns
from evenhand._survey.questionnaire import ANSWER_COLUMNS, DIMENSIONS, PAGE, SCALE, SHEET

SUFFIXES = (".csv", ".tsv", ".txt")
MARK = re.compile(r"s[0-9a-f]{7}")  # any survey's


@dataclass
class Rater:
    name: str  # empty if none was given
    path: Path
    row: int  # of their first rating
    ratings: dict[str, list[int]] = field(default_factory=dict)  # by set, one for each dimension


def read_answers(paths: Sequence[Path], survey: str, labels: Sequence[str]) -> list[Rater]:
    """Every rater in `paths`, each of whom has rated every set once."""
    raters: list[Rater] = []
    for path in paths:
        for rater in _read_sheet(path, survey, labels):
            for earlier in raters:
                _check_distinct(rater, earlier)
            raters.append(rater)
    return raters


def _check_distinct(rater: Rater, earlier: Rater) -> None:
    if fold(rater.name) != fold(earlier.name):
        return
    if rater.path.samefile(earlier.path):
        cause = "this sheet is given twice. Name it once."
    elif rater.name:
        cause = (
            f"'{rater.name}' also answered in {earlier.path}. Leave one sheet out, or change the "
            "name under 'rater' if these are two people."
        )
    elif rater.ratings == earlier.ratings:
        cause = (
            f"these ratings equal those in {earlier.path}, and neither sheet names its rater. "
            "Leave one out, or write names under 'rater' if these are two people."
        )
    else:
        return
    raise _fault(rater.path, rater.row, cause)


def _read_sheet(path: Path, survey: str, labels: Sequence[str]) -> list[Rater]:
    rows = list(_rows(path))
    # A name need be written only once: it holds until the next, and the first from the top.
    name = next((cells[1] for _, cells in rows if cells[1]), "")
    raters: dict[str, Rater] = {}
    for row, (mark, named, label, *cells) in rows:
        name = named or name
        if not (mark or any(cells)):
            continue  # a sentence
        if not mark:
            raise _fault(
                path,
                row,
                "there is a rating, but nothing under 'survey'. Rate each set as a whole, in the "
                "row marked RATE SET.",
            )
        if not MARK.fullmatch(fold(mark)):
            cause = (
                f"'{mark[:40]}' stands where '{survey}' should. Remove rows that are no answers."
            )
            raise _fault(path, row, cause)
        if fold(mark) != survey:
            raise _fault(
                path,
                row,
                f"this sheet belongs to another survey, '{mark}', and the key is for "
                f"'{survey}'. Leave it out, or name that survey's folder.",
            )
        if (label := label.upper()) not in labels:
            raise _fault(path, row, f"'{label[:40]}' is not one of the sets, {', '.join(labels)}.")
        rater = raters.setdefault(fold(name), Rater(name, path, row))
        if label in rater.ratings:
            raise _fault(
                path, row, f"set {label} is rated twice. Remove a row, or name its other rater."
            )
        rater.ratings[label] = [
            _rating(cell, path, row, f"the {dimension} rating of set {label}")
            for dimension, cell in zip(DIMENSIONS, cells, strict=True)
        ]
    if not raters:
        raise InputError(f"{path} holds no ratings. Leave it out, or have it filled in.")
    for rater in raters.values():
        if missing := [label for label in labels if label not in rater.ratings]:
            who = f"'{rater.name}'" if rater.name else "the rater"
            raise _fault(
                path,
                rater.row,
                f"{who}, whose ratings start here, has no row for set {', '.join(missing)}. "
                "Every rater must rate every set, under one name.",
            )
    return list(raters.values())


def _rows(path: Path) -> Iterator[NumberedRow]:
    remedy = f"An answer sheet is {SHEET} filled in, or the file that {PAGE} downloads."
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the sheets in it, as in {path / '*.csv'}.")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is not a CSV file. Save it as CSV UTF-8. {remedy}")
    try:
        yield from read_columns(path, ANSWER_COLUMNS)
    except HeaderError as error:
        raise InputError(f"{error.cause} {remedy}") from error


def _rating(cell: str, path: Path, row: int, what: str) -> int:
    with suppress(ValueError):
        # A spreadsheet may write 4 as 4,0, or mark it as text with an apostrophe.
        if (number := float(cell.removeprefix("'").replace(",", "."))) in range(1, len(SCALE) + 1):
            return int(number)
    value = f"'{cell[:40]}'" if cell else "missing"
    raise _fault(path, row, f"{what} is {value}. It must be a whole number from 1 to 5.")


def _fault(path: Path, row: int, message: str) -> InputError:
    return InputError(f"{path}, row {row}: {message}")
