"""Labelled texts for a classifier, from a user's file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evenhand._data.corpus import MAX_TEXT
from evenhand._data.delimited import HeaderError, NumberedRow, fold
from evenhand._data.lines import fault, place
from evenhand._data.tables import READERS, read_columns
from evenhand._errors import InputError

LABEL = "label"
MAX_BYTES = 500_000_000
MAX_ROWS = 2_000_000
MAX_LABELS = 1000

_WHOLE = re.compile(r"^(-?\d+)\.0+$")  # as a spreadsheet may save a whole number

Texts = tuple[str, ...]  # one text, or a pair


class Example(NamedTuple):
    line: int  # or the row, in a Parquet file
    texts: Texts
    label: str | None  # None where the file has no labels


@dataclass(frozen=True)
class Examples:
    path: Path
    rows: list[Example]

    @property
    def labels(self) -> list[str]:
        return sorted({row.label for row in self.rows if row.label is not None})

    def check_labels_among(self, labels: Sequence[str]) -> None:
        for row in self.rows:
            if row.label not in labels:
                raise fault(
                    self.path,
                    row.line,
                    f"the label {row.label!r} is in no training row. Those have {quoted(labels)}. "
                    "Correct it, or add such rows to the training file.",
                )


def read_examples(
    path: Path, columns: Sequence[str], label: str | None, *, need_labels: bool = True
) -> Examples:
    """Every row of a table. Without `need_labels`, the default label column may be absent."""
    _check_file(path)
    if len(columns) > 2:
        raise InputError(
            f"A classifier reads one text or two, not {len(columns)}. Drop a --column."
        )
    names = [*(columns or ["text"]), label or LABEL]
    if len(set(map(fold, names))) < len(names):
        raise InputError(f"The text and the label need different columns, not {quoted(names)}.")
    try:
        try:
            return _checked(path, names[:-1], read_columns(path, names), labelled=True)
        except HeaderError:
            if need_labels or label or _has_column(path, LABEL):
                raise
            return _checked(path, names[:-1], read_columns(path, columns or [None]), labelled=False)
    except HeaderError as error:
        remedy = "Name the text with --column, twice for a pair, and the label with --label."
        raise InputError(f"{error.cause} {remedy}") from error


def quoted(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name[:40]) for name in names[:most]) + more


def _check_file(path: Path) -> None:
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path} is not a table. Save it as one of {', '.join(READERS)}.")
    if not path.is_file():
        raise InputError(f"The file {path} does not exist. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise _too_large(path)


def _has_column(path: Path, name: str) -> bool:
    """Whether the first row has it. In JSON Lines, a later row may still lack it."""
    try:
        return any(True for _ in read_columns(path, [name]))
    except HeaderError:
        return False


def _checked(
    path: Path, names: Sequence[str], rows: Iterable[NumberedRow], *, labelled: bool
) -> Examples:
    examples: list[Example] = []
    spellings: dict[str, tuple[str, int]] = {}
    characters = 0
    for line, cells in rows:
        texts, label = tuple(cells[: len(names)]), cells[-1] if labelled else None
        for name, text in zip(names, texts, strict=True):
            if not text:
                raise fault(path, line, f"'{name}' is empty. Fill it in, or remove the row.")
            if len(text) > MAX_TEXT:
                raise fault(path, line, f"a text may hold {MAX_TEXT:,} characters. Shorten it.")
        if label == "":
            raise fault(path, line, "the label is empty. Fill it in, or remove the row.")
        if label:
            spelling, first = spellings.setdefault(_WHOLE.sub(r"\1", fold(label)), (label, line))
            if spelling != label:
                raise fault(
                    path,
                    line,
                    f"the label {label!r} differs only in case or form from {spelling!r} in "
                    f"{place(path, first)}. Spell them alike, or tell them apart more clearly.",
                )
            if len(spellings) > MAX_LABELS:
                raise fault(
                    path, line, f"a task may have {MAX_LABELS:,} labels. Check --label's column."
                )
        examples.append(Example(line, texts, label))
        characters += sum(map(len, texts))
        if len(examples) > MAX_ROWS or characters > MAX_BYTES:
            raise _too_large(path)
    if not examples:
        raise InputError(f"{path} holds no rows.")
    return Examples(path, examples)


def _too_large(path: Path) -> InputError:
    limits = f"{MAX_ROWS:,} rows or {MAX_BYTES / 1e6:g} MB"
    return InputError(f"{path} holds more than {limits}. Use a sample of it.")
