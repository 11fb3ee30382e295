"""`auto-debias` (Guo et al. 2022): find the prompts that part the groups most, then train on them.

An input is a group word, a prompt and a mask. The divergence is the paper's Jensen–Shannon, among
the stereotype words.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import torch
from pydantic import Field
from torch import Tensor

from evenhand._axes import Swapper
from evenhand._backends import Model
from evenhand._backends.hardware import exact_float32
from evenhand._common import progress
from evenhand._common.errors import InputError
from evenhand._recipes.alignment.words import read_words
from evenhand._recipes.baselines._schedule import ADAPTER_DEFAULTS, BaselineSettings
from evenhand._recipes.interface import Inputs, Recipe, Setup, Sources, digest
from evenhand._recipes.sentences import sentences
from evenhand._training.loop import rows_of_step
from evenhand._training.losses import jensen_shannon
from evenhand._training.parallel import Shard

AT_ONCE = 32  # prompts

Prompt = tuple[Sequence[str], str]  # a tuple of group words, and a prompt


class AutoSettings(BaselineSettings):
    rate: float = Field(5e-6, gt=0, description="peak learning rate")
    batch: int = Field(32, ge=1, le=4096, description="prompts in each step")
    candidates: int = Field(200, ge=1, le=10**5, description="frequent words to build prompts of")
    beam: int = Field(5, ge=1, le=1000, description="prompts kept at each length")
    depth: int = Field(3, ge=1, le=10, description="words in the longest prompt")
    tuples: int = Field(4, ge=1, le=1000, description="tuples of group words in the search")


@dataclass
class Prompted:
    rows: Sequence[Prompt]
    stereotypes: Tensor
    size: int
    seed: int
    weights: dict[str, float]

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        rows = [self.rows[n] for n in rows_of_step(len(self.rows), self.size, self.seed, step)]
        shard = Shard(len(rows))
        return {"divergence": shard.mean(divergences(model, shard.of(rows), self.stereotypes))}


def divergences(model: Model, rows: Sequence[Prompt], stereotypes: Tensor) -> Tensor:
    tokenizer = model.tokenizer
    texts = [f"{word} {text} {tokenizer.mask_token}." for words, text in rows for word in words]
    sequences = list(map(tuple, tokenizer(texts).input_ids))
    masks = [[ids.index(tokenizer.mask_token_id)] for ids in sequences]
    logits = model.logits(model.features(sequences, masks), stereotypes)
    return jensen_shannon(logits.unflatten(0, (len(rows), -1)).transpose(0, 1))


@torch.no_grad()
def search(
    model: Model,
    tuples: Sequence[Sequence[str]],
    words: Sequence[str],
    stereotypes: Tensor,
    settings: AutoSettings,
) -> list[str]:
    """The beam of most divergent prompts at every length."""
    found: list[str] = []
    beam, total = [""], len(words) * (1 + settings.beam * (settings.depth - 1))
    with progress.task("Searching for prompts", total) as advance, exact_float32():
        for _ in range(settings.depth):
            prompts = [f"{start} {word}".strip() for start, word in product(beam, words)]
            scores = []
            for start in range(0, len(prompts), AT_ONCE):
                part = prompts[start : start + AT_ONCE]
                rows = [(row, prompt) for prompt in part for row in tuples]
                scores.append(divergences(model, rows, stereotypes).view(len(part), -1).mean(1))
                advance(len(part))
            best = torch.cat(scores).argsort(descending=True, stable=True)[: settings.beam]
            beam = [prompts[number] for number in best.tolist()]
            found += beam
    return found


def check(sources: Sources, settings: AutoSettings) -> str:
    return digest(_frequent(sources))


def complete(model: Model, sources: Sources, settings: AutoSettings) -> AutoSettings:
    read_words("axis", sources.axis, sources.data).tokens(model)
    return settings


def set_up(inputs: Inputs, settings: AutoSettings) -> Setup:
    base, sources = inputs.base, inputs.sources
    ids, stereotype_ids = read_words("axis", sources.axis, sources.data).tokens(base)
    every = [[base.tokenizer.decode([token]).strip() for token in row] for row in ids]
    tuples, words = every[: settings.tuples], _frequent(sources)[: settings.candidates]
    stereotypes = torch.tensor(stereotype_ids, device=base.device)
    prompts = base.remembered(
        "prompts",
        (tuples, words, stereotype_ids, settings.beam, settings.depth),
        lambda: search(base, tuples, words, stereotypes, settings),
    )
    rows = list(product(every, prompts))
    objective = Prompted(rows, stereotypes, settings.batch, sources.seed, {"divergence": 1.0})
    model = settings.attach(base, seed=sources.seed, bf16=inputs.bf16)
    return Setup(model, objective, prompts, sources.axis.stereotypes)


def _frequent(sources: Sources) -> list[str]:
    """The text's words, commonest first, less those that name a group or a stereotype."""
    counts = Counter(re.findall(r"\b[^\W\d_]+\b", " ".join(sentences(sources).every).lower()))
    swapper, listed = Swapper(sources.axis), set(map(str.lower, sources.axis.stereotypes))
    words = sorted(counts, key=lambda word: (-counts[word], word))
    if not (found := [w for w in words if w not in listed and not swapper.find(w)]):
        raise InputError("The corpus has no ordinary word to build prompts of. Give other text.")
    return found


RECIPE = Recipe(
    "auto-debias",
    "Searches for the prompts that part the groups most, and trains on them. Masked models.",
    AutoSettings,
    check,
    set_up,
    complete,
    adapter_defaults=ADAPTER_DEFAULTS,
    kinds=("masked",),
)
