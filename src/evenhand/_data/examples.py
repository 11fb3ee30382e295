"""Labelled texts for a classifier, from a user's file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from evenhand._common.errors import InputError
from evenhand._data.arrow import class_names, read_arrow, split_of
from evenhand._data.columns import HeaderError, NumberedCells, fold, quoted, spelt_out
from evenhand._data.json_rows import read_json, read_jsonl
from evenhand._data.labels import TRUTH, meaning, plain, real_valued
from evenhand._data.lines import fault, place
from evenhand._data.tables import MAX_TEXT, READERS, as_text, checked_size, read_cells, reader_of

LABEL = "label"
MAX_BYTES = 500_000_000
MAX_ROWS = 2_000_000
MAX_LABELS = 1000
# The splits of a `DatasetDict`. Validation comes first, as a test split often has no labels.
TRAINING_SPLITS = ("train",)
TEST_SPLITS = ("validation", "valid", "val", "dev", "test")

Texts = tuple[str, ...]  # one text, or a pair


class Example(NamedTuple):
    line: int  # or the row, in a format without lines
    texts: Texts
    label: str | None  # None where the file has no labels


@dataclass(frozen=True)
class Examples:
    path: Path
    rows: list[Example]
    order: Sequence[str] = ()  # the labels by their numbers, where the file says
    unlabelled: int = 0  # rows that were left out, as their `ClassLabel` is -1

    @property
    def labels(self) -> list[str]:
        found = {row.label for row in self.rows if row.label is not None}
        return [label for label in self.order if label in found] or sorted(found)

    def spelt_as(self, training: "Examples") -> Self:
        """These test rows with the training rows' spelling of each label."""
        labels = training.labels
        known = {meaning(label): label for label in labels}
        names = {label: known.get(meaning(label)) for label in self.labels}
        # One file may have the numbers of the classes that the other names.
        if training.order and not self.order and not all(names.values()):
            numbered = {str(number): label for number, label in enumerate(training.order)}
            names = {label: numbered.get(meaning(label), name) for label, name in names.items()}
        elif self.order and not training.order and not any(names.values()):
            names = {label: known.get(str(number)) for number, label in enumerate(self.order)}
        rows = []
        for row in self.rows:
            if (name := names[row.label or ""]) not in labels:
                raise fault(
                    self.path,
                    row.line,
                    f"the label {row.label!r} is in no training row. Those have {quoted(labels)}. "
                    "Correct it, or add such rows to the training file.",
                )
            rows.append(row._replace(label=name))
        return replace(self, rows=rows, order=training.order)


def read_examples(
    path: Path,
    columns: Sequence[str],
    label: str | None,
    *,
    need_labels: bool = True,
    splits: Sequence[str] = TRAINING_SPLITS,
) -> Examples:
    """Every row of a table. Without `need_labels`, the default label column may be absent."""
    path = split_of(path, splits)
    if checked_size(path, READERS, MAX_BYTES) > MAX_BYTES:
        raise _too_large(path)
    if len(columns) > 2:
        raise InputError(
            f"A classifier reads one text or two, not {len(columns)}. Drop a --column."
        )
    texts: list[str | None] = [*columns] or [None]
    names = [*spelt_out(texts), label or LABEL]
    if len(set(map(fold, names))) < len(names):
        raise InputError(f"The text and the label need different columns, not {quoted(names)}.")
    try:
        try:
            rows = _rows(path, names[:-1], read_cells(path, [*texts, names[-1]]))
        except HeaderError:
            if need_labels or label or _has_column(path, LABEL):
                raise
            return Examples(path, _rows(path, names[:-1], read_cells(path, texts)))
    except HeaderError as error:
        remedy = "Name the text with --column, twice for a pair, and the label with --label."
        raise InputError(f"{error.cause} {remedy}") from error
    if not (labelled := [row for row in rows if row.label is not None]):
        if need_labels:
            raise InputError(f"No row of {path} has a label: each is -1. Name another split.")
        return Examples(path, rows)
    order = class_names(path, names[-1]) if reader_of(path) is read_arrow else []
    kept = labelled if order else _spelt_alike(path, names[-1], labelled)
    return Examples(path, kept, order, len(rows) - len(kept))


def _has_column(path: Path, name: str) -> bool:
    """In JSON, which has no header, whether any row has it."""
    try:
        if reader_of(path) in (read_json, read_jsonl):
            read = read_json if reader_of(path) is read_json else read_jsonl
            return any(cells for _, cells in read(path, [], [name]))
        return any(True for _ in read_cells(path, [name]))
    except HeaderError:
        return False


def _rows(path: Path, names: Sequence[str], rows: Iterable[NumberedCells]) -> list[Example]:
    """A cell after those of the texts that `names` lists is the label."""
    examples: list[Example] = []
    characters = 0
    for line, cells in rows:
        texts = tuple(map(as_text, cells[: len(names)]))
        label = cells[-1] if len(cells) > len(names) else None
        for name, text in zip(names, texts, strict=True):
            if not text:
                raise fault(path, line, f"'{name}' is empty. Fill it in, or remove the row.")
            if len(text) > MAX_TEXT:
                raise fault(path, line, f"a text may hold {MAX_TEXT:,} characters. Shorten it.")
        if label == "" or isinstance(label, list):
            raise fault(path, line, "the label is empty. Fill it in, or remove the row.")
        examples.append(Example(line, texts, label))
        characters += sum(map(len, texts)) + len(label or "")
        if len(examples) > MAX_ROWS or characters > MAX_BYTES:
            raise _too_large(path)
    if not examples:
        raise InputError(f"{path} holds no rows.")
    return examples


def _spelt_alike(path: Path, column: str, rows: list[Example]) -> list[Example]:
    """The rows with one spelling for each label, once the labels are known to be classes."""
    lines = {row.label or "": row.line for row in reversed(rows)}  # where each first occurs
    typed = sorted(lines, key=lines.__getitem__)
    if scores := real_valued(dict.fromkeys(map(plain, typed))):
        raise InputError(
            f"{path}: '{column}' holds real-valued scores, such as {quoted(scores[:3])}, and a "
            "classifier needs classes. Turn the scores into classes, such as 0 and 1, or name "
            "another column with --label. If these are classes, name them in words."
        )
    firsts: dict[str, str] = {}
    for label in typed:
        first = firsts.setdefault(meaning(label), label)
        # Programs respell numbers and truth values, but `a` and `A` may be two grades.
        if plain(first) != plain(label) and meaning(label) not in TRUTH.values():
            raise fault(
                path,
                lines[label],
                f"the label {label!r} differs only in case or form from {first!r} in "
                f"{place(path, lines[first])}. Spell them alike, or tell them apart more clearly.",
            )
        if len(firsts) > MAX_LABELS:
            cause = f"a task may have {MAX_LABELS:,} labels. Check --label's column."
            raise fault(path, lines[label], cause)
    names = {label: plain(firsts[meaning(label)]) for label in typed}
    return [row._replace(label=names[row.label or ""]) for row in rows]


def _too_large(path: Path) -> InputError:
    limits = f"{MAX_ROWS:,} rows or {MAX_BYTES / 1e6:g} MB"
    return InputError(f"{path} holds more than {limits}. Use a sample of it.")
