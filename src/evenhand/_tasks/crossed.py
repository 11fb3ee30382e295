"""Invariant fine-tuning on whole people, or on several axes at once."""

import random
from collections.abc import Sequence
from functools import lru_cache
from math import ceil
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from evenhand._axes import Axis, Counterfactuals, Rewriter, Swapper, Variant, balanced
from evenhand._backends import Model
from evenhand._backends.task_model import TaskModel
from evenhand._data.examples import Example
from evenhand._tasks.invariance import ClassifierSettings, apart, label_numbers, moved, weights_of
from evenhand._training.loop import rows_of_step
from evenhand._training.parallel import Shard

VERSIONS = 4  # of a row in a step, unless an axis has more groups


def training_people(axes: Sequence[Axis], seed: int, epoch: int = 0) -> Counterfactuals:
    return Counterfactuals(axes, draws=VERSIONS, names="train", seed=seed + (epoch << 32))


class CrossedInvariance:
    """`Invariance` on a few versions of each row, which have every group of each axis among them.

    R_g is the batch's loss on the versions that are g's. Its mean and its variance are taken
    within each axis, and then averaged over the axes.

    With `people`, the task's loss is on those versions too, and never on the row as it was written.
    The label may hold a prejudice against the name that is there, which the model would learn for
    any name that is not drawn.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        swappers: Sequence[Swapper],
        settings: ClassifierSettings,
        seed: int,
        *,
        people: bool,
    ) -> None:
        self.examples, self.size, self.seed, self.people = examples, settings.batch, seed, people
        self.axes = [swapper.axis for swapper in swappers]
        self.weights = weights_of(settings)
        self._of_epoch = lru_cache(1)(
            lambda epoch: Rewriter(
                swappers, training_people(self.axes, seed, epoch) if people else None
            )
        )

    def batch(self, step: int) -> list[Example]:
        numbers = rows_of_step(len(self.examples), self.size, self.seed, step)
        return [self.examples[number] for number in numbers]

    def versions(self, row: Example, step: int) -> list[Variant]:
        """They depend on no other row, so a resumed or a shared run draws the same."""
        rewriter = self._rewriter(step)
        if variants := rewriter.variants(row.texts):
            return balanced(variants, VERSIONS, random.Random(f"{self.seed} {step} {row.line}"))
        return [Variant(("",) * len(self.axes), 0, "", rewriter.filled(row.texts))]

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        classifier, batch = cast(TaskModel, model), self.batch(step)
        shard = Shard(len(batch))
        batch = shard.of(batch)
        truth = label_numbers(classifier, batch)
        if len(self.weights) == 1:
            logits = classifier.label_logits([self._rewriter(step).filled(r.texts) for r in batch])
            return {"task": shard.mean(cross_entropy(logits, truth, reduction="none"))}

        rows = [self.versions(row, step) for row in batch]
        written = [] if self.people or "moved" in self.weights else [row.texts for row in batch]
        asked = [*(each.texts for row in rows for each in row), *written]
        places = {texts: place for place, texts in enumerate(dict.fromkeys(asked))}
        found = classifier.label_logits(list(places))[[places[texts] for texts in asked]]
        *logits, as_written = found.split([*map(len, rows), len(written)])  # [versions, labels]
        nll = [-each.log_softmax(-1)[:, label] for each, label in zip(logits, truth, strict=True)]
        task = torch.stack([each.mean() for each in nll])
        measure = moved if "moved" in self.weights else apart
        changed = [measure(each[:, None]) for each in logits if len(each) > 1]
        distance = shard.mean(torch.cat([task[:0], *changed]))
        if "moved" in self.weights:
            return {"task": shard.mean(task), "moved": distance}

        by_row = [self._shares(row).to(each) @ each for row, each in zip(rows, nll, strict=True)]
        risks = shard.mean(torch.stack(by_row)).split([len(axis.groups) for axis in self.axes])
        if written:
            task = cross_entropy(as_written, truth, reduction="none")
        return {
            "task": shard.mean(task),
            "risk": torch.stack([each.mean() for each in risks]).mean(),
            "variance": torch.stack([each.var(correction=0) for each in risks]).mean(),
            "agreement": distance,
        }

    def _rewriter(self, step: int) -> Rewriter:
        return self._of_epoch(step // ceil(len(self.examples) / self.size))

    def _shares(self, versions: Sequence[Variant]) -> Tensor:
        """[groups of all axes, versions]. A row without an axis counts for all of its groups."""
        belongs = torch.tensor(
            [
                [each.groups[place] in (group, "") for each in versions]
                for place, axis in enumerate(self.axes)
                for group in axis.groups
            ]
        )
        return belongs / belongs.sum(1, keepdim=True)
