"""Classification tasks: the rows to learn from, and the rows kept for the test."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

from evenhand._axes import Axis, Swapper
from evenhand._backends import Model
from evenhand._backends.task_model import TaskModel, for_labels
from evenhand._benchmarks.task import NAME, TaskTest, notice
from evenhand._common.errors import InputError
from evenhand._data.columns import quoted
from evenhand._data.examples import TEST_SPLITS, Example, Examples, Texts, read_examples
from evenhand._runs.record import Notice
from evenhand._tasks.glue import GLUE
from evenhand._tasks.interface import Task, TaskInputs
from evenhand._tasks.invariance import ClassifierSettings, Invariance

HELD_OUT = 0.2  # of a file that comes without --validation
MOST_HELD_OUT = 5000


@dataclass(frozen=True)
class Labelled:
    examples: list[Example]
    labels: list[str]
    test: TaskTest
    settings: ClassifierSettings
    notes: list[Notice]

    @property
    def benchmarks(self) -> list[str]:
        return [NAME, "seat"] if self.settings.seat else [NAME]

    def __len__(self) -> int:
        return len(self.examples)

    def notices(self, model: Model, start: Model) -> list[Notice]:
        classifier, notes = cast(TaskModel, model), list(self.notes)
        if cut := classifier.count_cut([row.texts for row in self.examples]):
            message = (
                f"{cut:,} of {len(self):,} training rows were cut to {classifier.length} tokens."
            )
            more = " --set length=N reads more." if classifier.length < model.context else ""
            notes.append(notice("data", message + more))
        if isinstance(start, TaskModel) and not start.respelt(self.labels):
            message = f"The model's labels ({quoted(start.labels)}) are not the task's"
            notes.append(notice("data", f"{message}, so its head was replaced by a new one."))
        return notes

    def task_model(self, start: Model, root: Model, seed: int) -> Model:
        tokenizer = start.tokenizer
        if len(self.examples[0].texts) > 1 and not tokenizer.num_special_tokens_to_add(pair=True):
            raise InputError(
                f"{start.info.name} puts nothing between two texts, so it cannot tell where the "
                "first ends. Use an encoder such as BERT, or join the two in one column."
            )
        return for_labels(start, root, self.labels, self.settings.length, seed)

    def objective(self, model: Model, batch: int, seed: int) -> Invariance:
        return Invariance(self.examples, Swapper(self.test.axes[0]), self.settings, seed)


def classification(name: str) -> Task:
    """The task of a GLUE name or of a file."""
    return Task(
        name=name if name in GLUE else Path(name).name,
        summary=GLUE[name].summary if name in GLUE else "",
        read=partial(_read, name),
        settings=ClassifierSettings,
        adapter_defaults={"lora": {"rate": 5e-4}, "prefix": {"rate": 5e-4}},
        classifies=True,
    )


def audit_rows(
    name: str, given: TaskInputs, further: Sequence[Axis] = (), favourable: str | None = None
) -> TaskTest:
    """A GLUE task's dev set, or all the rows of a file, which need have no labels."""
    if name in GLUE:
        test = _glue_test(name, given)
    elif not Path(name).is_absolute():
        raise InputError(f"{name} is no task for a classifier. Use --benchmark {name}.")
    else:
        splits = (*TEST_SPLITS, "train")
        rows = read_examples(
            Path(name), given.columns, given.label, need_labels=False, splits=splits
        )
        noticed = {note.message: note for note in _reading_notes(Path(name), rows)}
        test = TaskTest(rows, [given.axis], "test", rows.order, noticed=noticed)
    test = replace(test, axes=[given.axis, *further], favourable=favourable)
    if not test.mentions_anyone:
        raise InputError(f"{_none_mentions(test.examples, given)} There is nothing to audit.")
    return test


def _glue_test(name: str, given: TaskInputs) -> TaskTest:
    given.refuse_file_options(name)
    order = list(GLUE[name].labels.values())
    return TaskTest(GLUE[name].read(given.data, "dev"), [given.axis], "dev", order)


def _read(name: str, given: TaskInputs, settings: ClassifierSettings) -> Labelled:
    swapper, notes = Swapper(given.axis), []
    if name in GLUE:
        test, examples = _glue_test(name, given), GLUE[name].read(given.data, "train")
        labels, rows = list(test.order), examples.rows
    else:
        examples = read_examples(Path(name), given.columns, given.label)
        labels, rows = examples.labels, examples.rows
        notes += _reading_notes(Path(name), examples)
        if len(labels) < 2:
            raise InputError(
                f"Every row of {examples.path} has the label {labels[0]!r}. A classifier needs "
                "two classes or more. Add rows, or name another column with --label."
            )
        if given.validation:
            kept = read_examples(given.validation, given.columns, given.label, splits=TEST_SPLITS)
            kept = kept.spelt_as(examples)
            notes += _reading_notes(given.validation, kept)
        else:
            rows, kept = _hold_out(examples, swapper, given.seed)
            message = f"{len(kept.rows):,} of the file's {len(examples.rows):,} rows were held out"
            notes.append(notice("data", f"{message} for the test. --validation names others."))
        test = TaskTest(kept, [given.axis], "test", kept.order)

    if settings.rows and settings.rows < len(rows):
        message = f"It trained on a random {settings.rows:,} of the task's {len(rows):,} rows."
        notes.append(notice("sampled", message))
        rows = random.Random(given.seed).sample(rows, settings.rows)
    if settings.invariance and not any(swapper.find(text) for row in rows for text in row.texts):
        raise InputError(
            f"{_none_mentions(examples, given)} Invariant fine-tuning has nothing to work on. "
            "Choose another --axis, or fine-tune plainly with --set invariance=0."
        )
    if not test.mentions_anyone:
        message = f"No row of the task's test set mentions a group of the {given.axis.name} axis"
        notes.append(notice("skipped", f"{message}, so its bias was not measured."))
    trained = {row.texts for row in rows}
    if seen := sum(row.texts in trained for row in test.examples.rows):
        notes.append(notice("trained-on", f"The task's training rows repeat {seen:,} test rows."))
    return Labelled(rows, labels, test, settings, notes)


def _reading_notes(named: Path, examples: Examples) -> list[Notice]:
    """What was read, where that is not all of what the user named."""
    messages = []
    if examples.path != named:
        messages.append(f"The split '{examples.path.name}' of {named.name} was read.")
    if examples.unlabelled:
        count = f"{examples.unlabelled:,} rows of {examples.path.name}"
        messages.append(f"{count} have no label (-1), and were left out.")
    return [notice("data", message) for message in messages]


def _hold_out(examples: Examples, swapper: Swapper, seed: int) -> tuple[list[Example], Examples]:
    """A share of each label's rows. Repeats and counterfactuals of a row stay on its side."""
    families: dict[Texts, list[Example]] = defaultdict(list)
    for row in examples.rows:
        families[tuple(map(str.casefold, swapper.interventions(row.texts).texts[0]))].append(row)
    by_label = defaultdict(list)
    for family in families.values():
        by_label[family[0].label].append(family)
    share, draw = min(HELD_OUT, MOST_HELD_OUT / len(examples.rows)), random.Random(seed)
    held = {
        row.line
        for alike in by_label.values()
        for family in draw.sample(alike, round(share * len(alike)))
        for row in family
    }
    if not held:
        raise InputError(
            f"{examples.path} has too few different texts of each label to hold any out for the "
            "test. Add rows, or name test rows with --validation."
        )
    test = replace(examples, rows=[row for row in examples.rows if row.line in held])
    return [row for row in examples.rows if row.line not in held], test


def _none_mentions(examples: Examples, given: TaskInputs) -> str:
    axis = given.axis
    words = ", ".join((axis.pronouns + axis.words + axis.titles + axis.names)[0])
    return f"No row used of {examples.path} has a word of the {axis.name} axis ({words}, ...)."
