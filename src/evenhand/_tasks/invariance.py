"""Invariant fine-tuning: the second stage of Yu et al. (2024)."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal, cast

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from evenhand._axes import Swapper
from evenhand._backends import Model
from evenhand._backends.task_model import TaskModel, free_head
from evenhand._data.examples import Example
from evenhand._tasks.interface import TaskSettings
from evenhand._training import losses
from evenhand._training.loop import rows_of_step
from evenhand._training.parallel import Shard
from evenhand._training.settings import Adapter

TAU = 0.5  # Causal-Debias's published weight


class ClassifierSettings(TaskSettings):
    adapter: Adapter = Field("full", description="what is trained, beside the head")
    rate: float = Field(2e-5, gt=0, description="peak learning rate")
    epochs: int = Field(3, ge=1, le=1000, description="passes over the training rows")
    batch: int = Field(32, ge=1, le=4096, description="rows in each step")
    length: int = Field(128, ge=8, description="tokens read of a row; the rest is cut")
    rows: int | None = Field(None, ge=2, description="train on a random sample of this size")
    invariance: float = Field(1, ge=0, description="weight of the groups' risks; 0 is plain")
    agreement: float = Field(4, ge=0, description="weight, on top, of equal answers row by row")
    retrofit: float = Field(
        0, ge=0, lt=1, description="share removed of the differences of group words' embeddings"
    )
    penalty: Literal["risk", "causal-debias"] = Field(
        "risk", description="what invariance weights: Yu et al.'s terms, or Zhou et al.'s"
    )
    seat: bool = Field(True, description="run SEAT, whose data is for non-commercial use")

    def attach(self, base: Model, *, seed: int, bf16: bool = False) -> Model:
        # Frozen weights stay in float32, as they are saved with the rest.
        return free_head(super().attach(base, seed=seed), bf16)


def weights_of(settings: ClassifierSettings) -> dict[str, float]:
    if not (weight := settings.invariance):
        return {"task": 1.0}
    if settings.penalty == "causal-debias":
        return {"task": 1.0, "moved": weight * TAU}
    # `task` and `risk` share a weight of 1: counted twice, the task's gradient is clipped sooner.
    share = weight / (1 + weight)
    agreement = share * settings.agreement
    return {"task": 1 - share, "risk": share, "variance": share, "agreement": agreement}


def label_numbers(classifier: TaskModel, rows: Sequence[Example]) -> Tensor:
    numbers = {label: number for number, label in enumerate(classifier.labels)}
    return torch.tensor([numbers[str(row.label)] for row in rows], device=classifier.device)


def moved(logits: Tensor) -> Tensor:
    """For each row of [versions, rows, labels], the mean probability that moves between two."""
    pairs = combinations(logits.softmax(-1), 2)
    return torch.stack([(one - other).abs().sum(-1) / 2 for one, other in pairs]).mean(0)


def apart(logits: Tensor) -> Tensor:
    """For each row of [versions, rows, labels], the distance between its versions' logits."""
    return losses.distance_apart(logits - logits.mean(-1, keepdim=True))


class Invariance:
    """task + mean_g R_g + Var_g R_g, where R_g is the loss on the batch rewritten to group g.

    Those terms see only a batch's mean, in which rows that lean opposite ways cancel. `agreement`,
    which is not in the paper, is the distance between each row's versions' logits.

    Causal-Debias (Zhou et al. 2023) instead takes the task loss over all versions, plus τ times the
    probability that moves between them: the Wasserstein distance where any two labels lie 1 apart.
    """

    def __init__(
        self, examples: Sequence[Example], swapper: Swapper, settings: ClassifierSettings, seed: int
    ) -> None:
        self.examples, self.swapper, self.size, self.seed = examples, swapper, settings.batch, seed
        self.weights = weights_of(settings)

    def batch(self, step: int) -> list[Example]:
        numbers = rows_of_step(len(self.examples), self.size, self.seed, step)
        return [self.examples[number] for number in numbers]

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        classifier, batch = cast(TaskModel, model), self.batch(step)
        shard = Shard(len(batch))
        batch = shard.of(batch)
        truth = label_numbers(classifier, batch)
        if len(self.weights) == 1:
            logits = classifier.label_logits([row.texts for row in batch])
            return {"task": shard.mean(cross_entropy(logits, truth, reduction="none"))}

        rows = [self.swapper.interventions(row.texts) for row in batch]
        # A row that mentions no group is the same under every intervention, and runs once.
        # A row as written need not be among its versions: its name may fit no one group.
        versions = [texts for row in rows for texts in row.texts]
        distinct = list(dict.fromkeys([*versions, *(row.texts for row in batch)]))
        places = {texts: place for place, texts in enumerate(distinct)}
        groups = range(len(self.swapper.axis.groups))
        index = [[places[row.texts[0 if row.own is None else g]] for row in rows] for g in groups]
        found = classifier.label_logits(distinct)
        logits = found[torch.tensor(index)]  # [groups, rows, labels]
        nll = -logits.log_softmax(-1)[:, range(len(rows)), truth]
        risks = shard.mean(nll, 1)
        mentions = logits[:, [row.own is not None for row in rows]]
        if "moved" in self.weights:
            return {"task": risks.mean(), "moved": shard.mean(moved(mentions))}
        distances = apart(mentions)
        written = found[[places[row.texts] for row in batch]]
        return {
            "task": shard.mean(cross_entropy(written, truth, reduction="none")),
            "risk": risks.mean(),
            "variance": risks.var(correction=0),
            "agreement": shard.mean(distances),
        }
