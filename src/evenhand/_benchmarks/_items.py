"""Reading a benchmark's files, and choosing among its items."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BaseModel, TypeAdapter, ValidationError

from evenhand._benchmarks._interface import ALL
from evenhand._common.errors import InputError, invalid

Item = TypeVar("Item")
Row = TypeVar("Row", bound=BaseModel)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("the text is empty")
    return text


# Checked but never stripped: the published figures depend on stray spaces.
Text = Annotated[str, AfterValidator(_not_blank)]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any fault met while parsing `path` into an InputError that names it."""
    remedy = "Replace it with the published file."
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{invalid(f'{path} is malformed', error)} {remedy}") from error
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path} is malformed: {error}. {remedy}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_table(path: Path, row: type[Row], delimiter: str = ",") -> list[Row]:
    """The rows below a header."""
    with reading(path), path.open(encoding="utf-8-sig", newline="") as lines:
        cells = list(csv.DictReader(lines, delimiter=delimiter))
        # As one list, so that a fault's message gives its row.
        return _some(TypeAdapter(list[row]).validate_python(cells))  # type: ignore[valid-type]


def read_lines(path: Path, row: type[Row]) -> list[Row]:
    """The JSON object on each line."""
    with reading(path), path.open(encoding="utf-8-sig") as lines:
        return _some([row.model_validate_json(line) for line in lines if line.strip()])


def _some(rows: list[Row]) -> list[Row]:
    if not rows:
        raise ValueError("it holds no items")
    return rows


def evenly_spaced(items: Sequence[Item], count: int | None) -> list[Item]:
    """`count` items from first to last; all of them if there are no more, or `count` is None."""
    if count is None or count >= len(items):
        return list(items)
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, count)]


def by_scope(items: pd.DataFrame, scopes: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each scope that has any items, with its items."""
    for scope in scopes:
        rows = items if scope == ALL else items[items["scope"] == scope]
        if len(rows):
            yield scope, rows
