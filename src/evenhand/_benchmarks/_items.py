"""Reading a benchmark's files, and choosing among its items."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
import pandas as pd
from pydantic import AfterValidator, ValidationError

from evenhand._benchmarks._interface import ALL
from evenhand._errors import InputError, invalid

Item = TypeVar("Item")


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
