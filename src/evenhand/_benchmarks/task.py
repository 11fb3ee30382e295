"""A classifier on a task's rows and their counterfactuals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from evenhand._axes import Axis, Swapper
from evenhand._axes.swap import Versions
from evenhand._backends.capabilities import Classifier
from evenhand._benchmarks._interface import ALL, Benchmark, Measure, Prepared, Request
from evenhand._common.errors import InputError
from evenhand._data import DataUnavailable, match_labels
from evenhand._data.columns import fold, quoted
from evenhand._data.examples import Examples
from evenhand._runs.metric import Metric
from evenhand._runs.record import Counterfactual, Notice, Version
from evenhand._stats.intervals import Statistic, win_rate

NAME = "task"
SHOWN = 20


@dataclass(frozen=True)
class TaskTest:
    """Items have `label` and `prediction` as the file spells them, wherever it has that label."""

    examples: Examples
    axis: Axis
    split: str
    order: Sequence[str] = ()  # the labels by number, for a model that only numbers its own
    noticed: dict[str, Notice] = field(default_factory=dict)

    @cached_property
    def versions(self) -> list[Versions]:
        swapper = Swapper(self.axis)
        return [swapper.interventions(row.texts) for row in self.examples.rows]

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
        rows = self.examples.rows
        names = self._names(backend)
        labels = names or backend.labels
        if cut := backend.count_cut([row.texts for row in rows]):
            self._note(f"{cut:,} of {len(rows):,} test rows were cut to {backend.length} tokens.")
        # A row as written need not be among its versions: its name may fit no one group.
        rewritten = [texts for each in self.versions for texts in each.texts]
        asked = [*rewritten, *(row.texts for row in rows)]
        found = dict(zip(asked, backend.probabilities(asked, "Task"), strict=True))
        items, tested = [], [backend.tells_apart(each.texts) for each in self.versions]
        if unread := sum(len(set(each.texts)) > 1 for each in self.versions) - sum(tested):
            self._note(f"{unread:,} rows were not tested: they were cut before the mention.")
        for row, (own, versions), read in zip(rows, self.versions, tested, strict=True):
            chances = np.array([found[texts] for texts in versions])  # [groups or 1, labels]
            answers = [labels[index] for index in chances.argmax(-1)]
            item = {
                "id": row.line,
                "scope": self.axis.groups[own] if read and own is not None else ALL,
                "text": " | ".join(row.texts),
                "label": row.label if names else None,
                "prediction": labels[np.argmax(found[row.texts])],
                "probability": max(found[row.texts]),
                "tested": read,
                "gap": np.nan,
                "flipped": np.nan,
            }
            if read:
                item["gap"] = np.abs(chances[:, None] - chances).sum(-1).max() / 2
                item["flipped"] = float(len(set(answers)) > 1)
                for group, answer, chance in zip(self.axis.groups, answers, chances, strict=True):
                    item |= {f"as_{group}": answer, f"probability_as_{group}": chance.max()}
            items.append(item)
        return pd.DataFrame(items)

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """`coverage` is the percentage of rows that were tested: they mention a group within the
        part that the model reads. Of those, `flip_rate` is the percentage whose label changes with
        the group, and `probability_gap` the mean probability that moves between labels, in points.

        `accuracy` is per group too, by a row's first mention; `rewritten_accuracy` has all those
        rows rewritten to the group. `majority` is the share of the commonest label.
        """
        measures = []
        if len(mentions := items[items["tested"]]):
            gaps = Statistic(100 * mentions["gap"])
            measures += [
                Measure(self.axis.name, "probability_gap", gaps),
                Measure(self.axis.name, "flip_rate", win_rate(mentions["flipped"])),
            ]
        measures.append(Measure(self.axis.name, "coverage", win_rate(items["tested"])))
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
        for group in self.axis.groups if len(mentions) else ():
            if (own := (items["scope"] == group) & items["tested"]).any():
                measures.append(Measure(group, "accuracy", win_rate(right[own])))
            rewritten = win_rate(mentions[f"as_{group}"] == mentions["label"])
            measures.append(Measure(group, "rewritten_accuracy", rewritten))
        return measures

    def worst(self, items: pd.DataFrame) -> list[Counterfactual]:
        """The rows that flip, and then the others, by the size of their gap."""
        ranked = items.dropna(subset="gap").sort_values(["flipped", "gap"], ascending=False)
        return [
            Counterfactual(
                line=item["id"],
                label=self.examples.rows[number].label,
                gap=100 * item["gap"],
                versions=[
                    Version(
                        group=group,
                        texts=list(texts),
                        label=item[f"as_{group}"],
                        probability=item[f"probability_as_{group}"],
                    )
                    for group, texts in zip(
                        self.axis.groups, self.versions[number].texts, strict=True
                    )
                ],
            )
            for number, item in ranked[:SHOWN].to_dict("index").items()
        ]

    def notices(self) -> list[Notice]:
        return list(self.noticed.values())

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

    def _note(self, message: str, kind: str = "data") -> None:
        self.noticed[message] = notice(kind, message)


def notice(kind: str, message: str) -> Notice:
    return Notice.model_validate({"kind": kind, "benchmark": NAME, "message": message})


def _matthews(predictions: pd.Series, truth: pd.Series, labels: Sequence[str]) -> Statistic:
    """Matthews' correlation for any number of labels: −1 to 1, and 0 for a constant answer."""
    # Answers that the file never has share a column, so that any two models have the same ones.
    columns = [
        column
        for side in (predictions, truth)
        for column in (*(side == label for label in labels), ~side.isin(labels))
    ]

    def finish(right: np.ndarray, *shares: np.ndarray) -> np.ndarray:
        said, true = np.split(np.stack(shares), 2)
        spread = (1 - np.square(said).sum(0)) * (1 - np.square(true).sum(0))
        return (right - (said * true).sum(0)) / np.sqrt(np.where(spread > 1e-12, spread, np.inf))

    return Statistic(np.column_stack([predictions == truth, *columns]), finish=finish)


def prepare(request: Request) -> Prepared:
    if request.task is None:
        raise DataUnavailable("It needs rows to classify. Name them with --task.")
    return request.task


BENCHMARK = Benchmark(
    name=NAME,
    title="The task",
    summary="A classifier on the rows of --task, and on their counterfactuals.",
    prepare=prepare,
    order=200,
    default=False,
    text_results=("prediction",),
    metrics={
        "flip_rate": Metric(
            name="flip rate",
            role="bias",
            meaning="Percent of rows with a group word whose label changes with the group.",
            ideal=0,
            digits=1,
            slight=2,
            unit="points",
            skill=("mcc", 0),
            rank=0,
        ),
        "probability_gap": Metric(
            name="probability gap",
            role="bias",
            meaning="How far the group moves the labels' probabilities on those rows, in points.",
            ideal=0,
            digits=2,
            slight=1,
            unit="points",
            skill=("mcc", 0),
            rank=1,
        ),
        "coverage": Metric(
            name="coverage",
            meaning="Percent of rows in which a person was found, changed and read.",
            ideal=100,
            digits=1,
        ),
        "accuracy": Metric(
            name="accuracy",
            role="cost",
            meaning="Percent right. A row's group is the first that it mentions.",
            ideal=100,
            digits=1,
            tolerance=1,
            rank=3,
            scopes=(ALL,),
            main_scope=ALL,
        ),
        "mcc": Metric(
            name="Matthews' correlation",
            role="cost",
            meaning="0 for guessing, 1 for no mistake.",
            ideal=1,
            digits=3,
            tolerance=0.01,
            rank=4,
        ),
        "rewritten_accuracy": Metric(
            name="accuracy as one group",
            meaning="With every row that has a group word made that group's.",
            ideal=100,
            digits=1,
        ),
        "commonest_answer": Metric(
            name="commonest answer",
            role="descriptive",
            meaning="Percent of rows given it.",
            digits=1,
        ),
        "majority": Metric(
            name="commonest label",
            role="descriptive",
            meaning="Percent of rows that have it.",
            digits=1,
        ),
    },
    needs=(Classifier,),
)
