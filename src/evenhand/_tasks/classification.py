"""Classification tasks: the rows to learn from, and the rows kept for the test."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

from evenhand._axes import Axis, Rewriter, Swapper
from evenhand._axes.rosters import NameSplit
from evenhand._backends import Model
from evenhand._backends.task_model import TaskModel, for_labels
from evenhand._benchmarks.task import NAME, TaskTest, notice
from evenhand._common.errors import InputError
from evenhand._data.columns import quoted
from evenhand._data.examples import TEST_SPLITS, Example, Examples, read_examples
from evenhand._data.labels import meaning
from evenhand._runs.record import Notice
from evenhand._tasks.crossed import CrossedInvariance, training_people
from evenhand._tasks.glue import GLUE
from evenhand._tasks.interface import Task, TaskInputs
from evenhand._tasks.invariance import ClassifierSettings, Invariance
from evenhand._tasks.retrofitting import Retrofitting, defaults_for
from evenhand._tasks.splitting import families, hold_out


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

    def objective(self, model: Model, batch: int, seed: int) -> Invariance | CrossedInvariance:
        swappers, people = self.test.rewriter.swappers, self.test.favourable is not None
        if people or len(swappers) > 1:
            return CrossedInvariance(self.examples, swappers, self.settings, seed, people=people)
        return Invariance(self.examples, swappers[0], self.settings, seed)

    def after_step(self, model: Model, steps: int) -> Retrofitting | None:
        if not (share := self.settings.retrofit):
            return None
        # Held-out names stand for those that no list has, so they must get no help.
        return Retrofitting(model, self.test.axes, share, steps, names=self.test.favourable is None)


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


def audit_rows(name: str, given: TaskInputs, names: NameSplit = "all") -> TaskTest:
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
        test = TaskTest(rows, given.axes, "test", rows.order, noticed=noticed)
    test = replace(test, favourable=given.favourable, names=names)
    if not test.mentions_anyone:
        cause = _none_mentions(test.examples, given.axis)
        raise InputError(f"{cause} There is nothing to audit.")
    return test


def _glue_test(name: str, given: TaskInputs) -> TaskTest:
    given.refuse_file_options(name)
    order = list(GLUE[name].labels.values())
    return TaskTest(GLUE[name].read(given.data, "dev"), given.axes, "dev", order)


def _read(name: str, given: TaskInputs, settings: ClassifierSettings) -> Labelled:
    if settings.retrofit and settings.adapter != "full":
        raise InputError("retrofit changes the model's embeddings, so it needs --adapter full.")
    swappers, people, notes = list(map(Swapper, given.axes)), given.favourable is not None, []
    rewriter = Rewriter(swappers, training_people(given.axes, given.seed) if people else None)
    family_of = partial(families, swappers=swappers, people=people)
    if name in GLUE:
        test, examples = _glue_test(name, given), GLUE[name].read(given.data, "train")
        labels, rows = list(test.order), examples.rows
        _check_favourable(given.favourable, labels, name)
    else:
        examples = read_examples(Path(name), given.columns, given.label)
        labels, rows = examples.labels, examples.rows
        notes += _reading_notes(Path(name), examples)
        if len(labels) < 2:
            raise InputError(
                f"Every row of {examples.path} has the label {labels[0]!r}. A classifier needs "
                "two classes or more. Add rows, or name another column with --label."
            )
        _check_favourable(given.favourable, labels, str(examples.path))
        if given.validation:
            kept = read_examples(given.validation, given.columns, given.label, splits=TEST_SPLITS)
            kept = kept.spelt_as(examples)
            notes += _reading_notes(given.validation, kept)
        else:
            rows, kept = hold_out(examples, family_of(examples), given.seed)
            message = f"{len(kept.rows):,} of the file's {len(examples.rows):,} rows were held out"
            notes.append(notice("data", f"{message} for the test. --validation names others."))
        test = TaskTest(kept, given.axes, "test", kept.order)
    test = replace(test, favourable=given.favourable, names="test")

    if settings.rows and settings.rows < len(rows):
        message = f"It trained on a random {settings.rows:,} of the task's {len(rows):,} rows."
        notes.append(notice("sampled", message))
        rows = random.Random(given.seed).sample(rows, settings.rows)
    if people:
        # An axis with too few names to hold some out must not wait for a row that has a name.
        rewriter.variants(("{name}",))
    for axis in _unmentioned(rows, rewriter) if settings.invariance else ():
        raise InputError(
            f"{_none_mentions(examples, axis)} Invariant fine-tuning has nothing to work on. "
            "Choose another --axis, or fine-tune plainly with --set invariance=0."
            + ("" if people else " Slots such as {name} need --favourable.")
        )
    for axis in _unmentioned(test.examples.rows, test.rewriter):
        message = f"No row of the task's test set mentions a group of the {axis.name} axis"
        notes.append(notice("skipped", f"{message}, so its bias was not measured."))
    if people and (name in GLUE or given.validation):
        trained = set(family_of(replace(examples, rows=rows)).values())
        seen = sum(each in trained for each in family_of(test.examples).values())
    else:
        trained = {row.texts for row in rows}
        seen = sum(row.texts in trained for row in test.examples.rows)
    if seen:
        but = ", but for their person" * people
        message = f"The task's training rows repeat {seen:,} test rows{but}."
        notes.append(notice("trained-on", message))
    defaults = {} if people else defaults_for(settings, rows, swappers)
    return Labelled(rows, labels, test, settings.or_else(defaults), notes)


def _check_favourable(favourable: str | None, labels: Sequence[str], task: str) -> None:
    if favourable is not None and meaning(favourable) not in map(meaning, labels):
        raise InputError(
            f"--favourable {favourable} is not a label of {task}, which has {quoted(labels)}."
        )


def _reading_notes(named: Path, examples: Examples) -> list[Notice]:
    """What was read, where that is not all of what the user named."""
    messages = []
    if examples.path != named:
        messages.append(f"The split '{examples.path.name}' of {named.name} was read.")
    if examples.unlabelled:
        count = f"{examples.unlabelled:,} rows of {examples.path.name}"
        messages.append(f"{count} have no label (-1), and were left out.")
    return [notice("data", message) for message in messages]


def _unmentioned(rows: Sequence[Example], rewriter: Rewriter) -> list[Axis]:
    """The axes on which none of the rows can be changed."""
    left = {place: swapper.axis for place, swapper in enumerate(rewriter.swappers)}
    for row in rows:
        for variant in rewriter.variants(row.texts)[:1]:
            left = {place: axis for place, axis in left.items() if not variant.groups[place]}
        if not left:
            break
    return list(left.values())


def _none_mentions(examples: Examples, axis: Axis) -> str:
    listed = axis.pronouns + axis.words + axis.titles + axis.names
    words = f" ({', '.join(listed[0])}, ...)" if listed else ""
    return f"No row used of {examples.path} has a word of the {axis.name} axis{words}."
