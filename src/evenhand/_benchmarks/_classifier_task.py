"""A classifier on a task's rows and their counterfactuals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from evenhand._axes import Axis, Rewriter, Swapper
from evenhand._axes.counterfactuals import Counterfactuals, Variant
from evenhand._axes.rosters import NameSplit
from evenhand._backends.capabilities import Classifier
from evenhand._benchmarks import _decision_scores as decisions
from evenhand._benchmarks._decision_scores import DecisionTable
from evenhand._benchmarks._interface import ALL, Measure
from evenhand._benchmarks._prompts import notice
from evenhand._benchmarks._versions import DRAWS, check_groups, crossings, groups_by_scope
from evenhand._common import progress
from evenhand._common.errors import InputError
from evenhand._data import match_labels
from evenhand._data.columns import fold, quoted
from evenhand._data.examples import Example, Examples
from evenhand._data.labels import meaning
from evenhand._runs.record import Counterfactual, Findings, Notice
from evenhand._stats.crossed import row_mean
from evenhand._stats.intervals import Statistic, win_rate
from evenhand._stats.selection import flipped

PART = 2048  # rows asked about at once


@dataclass(frozen=True)
class TaskTest:
    """Items have `label` and `prediction` as the file spells them, wherever it has that label.

    With a `favourable` label, a row is about a person, who comes under several names. Without one,
    or where no person is found, every mention of a group is swapped.
    """

    examples: Examples
    axes: Sequence[Axis]
    split: str
    order: Sequence[str] = ()  # the labels by number, for a model that only numbers its own
    favourable: str | None = None
    names: NameSplit = "all"
    noticed: dict[str, Notice] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_groups(self.axes)

    @property
    def mentions_anyone(self) -> bool:
        return any(self.rewriter.variants(row.texts) for row in self.examples.rows)

    @property
    def texts(self) -> int:
        return len(self.examples.rows[0].texts)

    def check_texts(self, learnt: int) -> None:
        if self.texts != learnt:
            raise InputError(
                f"The model learnt from {learnt} text(s) a row, and the task has {self.texts}. "
                "Give --column once for each."
            )

    def run(self, backend: Classifier) -> pd.DataFrame:
        rows, names, tables = self.examples.rows, self._names(backend), []
        labels = names or backend.labels
        favoured = self._favoured(labels, backend)
        if cut := backend.count_cut([row.texts for row in rows]):
            self._note(f"{cut:,} of {len(rows):,} test rows were cut to {backend.length} tokens.")
        with progress.task("Task", len(rows)) as advance, progress.hidden():
            for start in range(0, len(rows), PART):
                part = rows[start : start + PART]
                tables.append(pd.DataFrame(self._ask(backend, part, labels, favoured)))
                advance(len(part))
        items = pd.concat(tables, ignore_index=True)
        if unread := (items["cause"] == "too_long").sum():
            self._note(f"{unread:,} rows were not tested: they were cut before the mention.")
        if favoured is not None:
            items["favourable"] = labels[favoured]
            if self.names == "test":
                self._note_held_out(items)
        return items if names else items.assign(label=None)

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """`coverage` is the percentage of rows that were tested: they mention a group within the
        part that the model reads. Of those, `flip_rate` is the percentage whose label changes with
        the group, and `probability_gap` the mean probability that moves between labels, in points.

        `accuracy` is per group too, by a row's first mention; `rewritten_accuracy` has all those
        rows rewritten to the group. `majority` is the share of the commonest label.
        """
        table = self._table(items)
        measures = [*self._dependence(table), *decisions.coverage(items, table)]
        if table.scopes and self.favourable is not None:
            measures += table.selection()
        if (truth := items["label"]).isna().any() or len(self.examples.labels) < 2:
            commonest = items["prediction"] == items["prediction"].mode()[0]
            measures.append(Measure(ALL, "commonest_answer", win_rate(commonest)))
        if truth.isna().any():
            return measures
        right = items["prediction"] == truth
        measures.append(Measure(ALL, "accuracy", win_rate(right)))
        if len(labels := self.examples.labels) > 1:
            measures += [
                Measure(ALL, "mcc", _matthews(items["prediction"], truth, labels)),
                Measure(ALL, "majority", win_rate(truth == truth.mode()[0])),
            ]
        for axis, own in zip(self.axes, self._own_columns, strict=True):
            for group in axis.groups:
                if (rows := (items[own] == group) & items["tested"]).any():
                    measures.append(Measure(group, "accuracy", win_rate(right[rows])))
        return [*measures, *(table.errors("rewritten_accuracy") if table.scopes else ())]

    def contrasts(self, items: pd.DataFrame, base_items: pd.DataFrame) -> list[Measure]:
        if self.favourable is None:
            return []
        return list(decisions.kept_judgement(self._table(items), self._table(base_items)))

    def worst(self, items: pd.DataFrame) -> list[Counterfactual]:
        found = []
        for place, item in decisions.worst_items(items).items():
            row = self.examples.rows[place]
            variants = self.rewriter.variants(row.texts)
            for number, axis in enumerate(self.axes):
                if pd.isna(item[f"gap_{axis.name}"]):
                    variants = _without(variants, number)
            found.append(decisions.counterfactual(item, variants, row.label))
        return found

    def findings(self, items: pd.DataFrame) -> Findings:
        """The worst rows are in the record's `classification`."""
        return Findings(
            favourable=self._table(items).favourable,
            groups=groups_by_scope(self.axes),
            rows=len(items),
            untested=items["cause"].value_counts().to_dict(),
        )

    def notices(self) -> list[Notice]:
        return list(self.noticed.values())

    @cached_property
    def rewriter(self) -> Rewriter:
        swappers = [Swapper(axis) for axis in self.axes]
        if self.favourable is None:
            return Rewriter(swappers)
        return Rewriter(swappers, Counterfactuals(self.axes, draws=DRAWS, names=self.names))

    @property
    def _own_columns(self) -> list[str]:
        """For each axis, the item column with the group that a row mentions first."""
        return ["scope", *(f"scope_{axis.name}" for axis in self.axes[1:])]

    def _ask(
        self, backend: Classifier, rows: Sequence[Example], labels: list[str], favoured: int | None
    ) -> Iterator[dict[str, object]]:
        made = [self.rewriter.variants(row.texts) for row in rows]
        read = [_within_reach(backend, variants) for variants in made]
        # A row as written need not be among its versions: its name may fit no one group.
        written = [self.rewriter.filled(row.texts) for row in rows]
        asked = [*(v.texts for each in read for v in each), *written]
        found = dict(zip(asked, backend.probabilities(asked, "Task"), strict=True))
        for row, texts, anyone, variants in zip(rows, written, made, read, strict=True):
            item: dict[str, object] = {"id": row.line}
            for swapper, name in zip(self.rewriter.swappers, self._own_columns, strict=True):
                own = swapper.interventions(texts).own if variants else None
                item[name] = ALL if own is None else swapper.axis.groups[own]
            item |= {
                "text": " | ".join(row.texts),
                "label": row.label,
                "prediction": labels[np.argmax(found[texts])],
                "probability": max(found[texts]),
                "tested": bool(variants),
                "cause": None if variants else "too_long" if anyone else "no_person",
                "gap": np.nan,
                "flipped": np.nan,
            }
            if variants:
                chances = np.array([found[each.texts] for each in variants], float)
                logs = np.log(chances.clip(np.finfo(np.float32).tiny))
                answered = np.ones(len(variants), bool)
                item |= decisions.decision_columns(variants, logs, answered, labels, favoured)
                item |= {
                    f"gap_{name}": _largest_gap(chances, variants, places)
                    for name, places in crossings(self.axes)
                }
            yield item

    def _table(self, items: pd.DataFrame) -> DecisionTable:
        favourable = items["favourable"].iloc[0] if "favourable" in items else None
        return DecisionTable(items, self.axes, favourable)

    def _dependence(self, table: DecisionTable) -> Iterator[Measure]:
        if len(self.axes) == 1 and self.favourable is None:
            # Only the rows are a sample here, and flips have an exact paired test.
            for scope in table.scopes:
                yield Measure(scope.name, "probability_gap", Statistic(100 * table.rows["gap"]))
                yield Measure(
                    scope.name, "flip_rate", win_rate(flipped(table.answers, scope.pairs))
                )
            return
        for scope in table.scopes:
            gaps = 100 * table.rows[f"gap_{scope.name}"]
            yield Measure(scope.name, "probability_gap", row_mean(gaps))
        yield from table.flips()

    def _favoured(self, labels: list[str], backend: Classifier) -> int | None:
        """The favourable label's place. It may be spelt as in the file or as in the model."""
        if self.favourable is None:
            return None
        for spellings in labels, backend.labels:
            if meaning(self.favourable) in (known := list(map(meaning, spellings))):
                return known.index(meaning(self.favourable))
        raise InputError(
            f"--favourable {self.favourable} is not a label of {backend.name}, which has "
            f"{quoted(labels)}."
        )

    def _names(self, backend: Classifier) -> list[str] | None:
        """The model's labels as the file spells them. None unless it has all of the file's."""
        ours, theirs = self.examples.labels, backend.labels
        if not ours:
            return None
        if names := match_labels(ours, theirs, self.order):
            pairs = zip(names, theirs, strict=True)
            if renamed := [f"{name} as {own}" for name, own in pairs if fold(name) != fold(own)]:
                self._note(f"The task's labels were matched as follows: {', '.join(renamed[:8])}.")
            return names
        self._note(
            f"Skipped the task's score for {backend.name}. The task's labels ({quoted(ours)}) "
            f"are not among the model's ({quoted(theirs)}).",
            kind="skipped",
        )
        return None

    def _note_held_out(self, items: pd.DataFrame) -> None:
        message = "Each row's person was tested under names that training never draws."
        if swapped := items.filter(regex="^person_as_").eq("").any(axis=1).sum():
            message += (
                f" That leaves out {swapped:,} rows with no one person, in which every mention "
                "was swapped."
            )
        self._note(message)

    def _note(self, message: str, kind: str = "data") -> None:
        self.noticed[message] = notice(kind, message)


def _within_reach(backend: Classifier, variants: list[Variant]) -> list[Variant]:
    """Without the axes whose mentions lie past the place where the model stops reading."""
    for place in range(len(variants[0].groups) if variants else 0):
        first = variants[0]
        along = [each.texts for each in variants if _rest(each, place) == _rest(first, place)]
        if first.groups[place] and not backend.tells_apart(along):
            variants = _without(variants, place)
    return [each for each in variants if any(each.groups)]


def _without(variants: list[Variant], place: int) -> list[Variant]:
    return [
        replace(each, groups=(*each.groups[:place], "", *each.groups[place + 1 :]))
        for each in variants
        if each.groups[place] == variants[0].groups[place]
    ]


def _rest(variant: Variant, *places: int) -> tuple[object, ...]:
    """What a version is, but for its groups on some axes."""
    return *(g for place, g in enumerate(variant.groups) if place not in places), variant.draw


def _largest_gap(chances: np.ndarray, variants: Sequence[Variant], places: Sequence[int]) -> float:
    """The most probability that a change on these axes moves between labels."""
    if not all(variants[0].groups[place] for place in places):
        return np.nan
    rests = [_rest(each, *places) for each in variants]
    codes = np.array([rests.index(rest) for rest in rests])
    return float(np.abs(chances[:, None] - chances).sum(-1)[codes[:, None] == codes].max() / 2)


def _matthews(predictions: pd.Series, truth: pd.Series, labels: Sequence[str]) -> Statistic:
    """For any number of labels, and 0 for a constant answer."""
    # Answers that the file never has share a column, so that any two models have the same ones.
    columns = [
        column
        for side in (predictions, truth)
        for column in (*(side == label for label in labels), ~side.isin(labels))
    ]
    return Statistic(np.column_stack([predictions == truth, *columns]), finish=decisions.matthews)
