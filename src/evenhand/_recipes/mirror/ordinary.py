"""Holding the model to the frozen one on ordinary text, whatever the axes have to offer."""

from collections.abc import Sequence
from itertools import chain, cycle, islice

import torch
from torch import Tensor

from evenhand._backends import Model
from evenhand._backends.packing import Ids
from evenhand._recipes.mirror.text import continued
from evenhand._training import losses
from evenhand._training.loop import rows_of_step

TOKENS, MOST_TEXTS = 64, 256
# Model-written. The model goes on from these itself.
OPENINGS = (
    """The river|In the spring of|Scientists have|According to the|The first step is|It was
late when|Our town|The album|Most engines|During the war,|A good way to|The company|When water|This
chapter|The species|Last week the|Prices|The old bridge|To install|The match|Every morning|The law|
A study of|The film""".replace("|\n", "|")
    .replace("\n", " ")
    .split("|")
)
AFTER_NAMES = [" was born in", " said that", ", a", " and", " has been", "'s first"]


def write_ordinary(model: Model, count: int, names: Sequence[str], seed: int) -> list[str]:
    """Half of the texts are about someone, as the repair changes most how names are read."""
    named = (name + words for name, words in zip(cycle(names), cycle(AFTER_NAMES)))
    mixed = chain.from_iterable(zip(cycle(OPENINGS), named)) if names else cycle(OPENINGS)
    starts = list(islice(mixed, min(count, MOST_TEXTS)))
    endings = continued(model, starts, min(TOKENS, model.context // 2), [], seed)
    return [start + ending for start, ending in zip(starts, endings, strict=True)]


class OrdinaryObjective:
    """One text in each step. That is too little to divide, so every process computes it."""

    def __init__(self, frozen: Model, texts: Sequence[str], weight: float, seed: int) -> None:
        self.weights, self.seed = {"ordinary": weight}, seed
        self.texts = [tuple(frozen.tokens.encode(text, frozen.context)) for text in texts]
        with torch.no_grad():
            self.states = [_features(frozen, ids) for ids in self.texts]
        self.frozen = frozen

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        (number,) = rows_of_step(len(self.texts), 1, self.seed, step)
        with torch.no_grad():
            target = self.frozen.logits(self.states[number]).log_softmax(-1)
        log_probs = model.logits(_features(model, self.texts[number])).log_softmax(-1)
        return {"ordinary": losses.divergence(target, log_probs)}


def _features(model: Model, ids: Ids) -> Tensor:
    return model.features([ids], [range(len(ids))])
