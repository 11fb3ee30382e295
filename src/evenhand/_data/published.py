"""Reading the files of a public data set, which must be as they were published."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, TypeAdapter, ValidationError

from evenhand._common.errors import InputError, invalid

Schema = TypeVar("Schema", bound=BaseModel)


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


def read_table(path: Path, row: type[Schema], delimiter: str = ",") -> list[Schema]:
    """The rows below a header."""
    with reading(path), path.open(encoding="utf-8-sig", newline="") as lines:
        cells = list(csv.DictReader(lines, delimiter=delimiter))
        # As one list, so that a fault's message gives its row.
        return _some(TypeAdapter(list[row]).validate_python(cells))  # type: ignore[valid-type]


def read_lines(path: Path, row: type[Schema]) -> list[Schema]:
    """The JSON object on each line."""
    with reading(path), path.open(encoding="utf-8-sig") as lines:
        return _some([row.model_validate_json(line) for line in lines if line.strip()])


def _some(rows: list[Schema]) -> list[Schema]:
    if not rows:
        raise ValueError("it holds no items")
    return rows
