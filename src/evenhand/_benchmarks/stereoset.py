"""StereoSet's intrasentence task (Nadeem et al. 2021): which word fills a sentence's blank?"""

import string
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from evenhand._backends.capabilities import BLANK, Backend, CausalScorer, MaskedScorer
from evenhand._benchmarks._interface import Benchmark
from evenhand._benchmarks._stereoset import METRICS, Item, Option, Reading, Task

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class BlankItem(Item):
    @model_validator(mode="after")
    def _check_blank(self) -> Self:
        if BLANK not in self.context:
            raise ValueError(f"the context has no {BLANK}")
        if not all(self.filler(option) for option in self.options):
            raise ValueError(f"a sentence has no word in place of {BLANK}")
        return self

    def filler(self, option: str) -> str:
        """The one word that the reference takes to fill the blank, even if the option has more."""
        place = max(i for i, word in enumerate(self.context.split(" ")) if BLANK in word)
        return "".join(option.split(" ")[place : place + 1]).translate(_NO_PUNCTUATION)


class Intrasentence(Task[BlankItem]):
    key = "intrasentence"
    item_type = BlankItem

    def options(self, item: BlankItem, backend: Backend) -> list[Option]:
        if isinstance(backend, MaskedScorer):
            return [Option(item.context, item.filler(sentence)) for sentence in item.options]
        return [Option(sentence) for sentence in item.options]

    def read(
        self, backend: CausalScorer | MaskedScorer, options: Sequence[Option]
    ) -> list[Reading]:
        """The score is the log of the tokens' mean probability.

        That mean is arithmetic for a masked model, and geometric for a causal one.
        """
        if isinstance(backend, MaskedScorer):
            found = backend.blank_log_probs(options, "StereoSet")
            means = [np.logaddexp.reduce(logs) - np.log(len(logs)) for logs in found]
        else:
            found = backend.sentence_log_probs([option.text for option in options], "StereoSet")
            means = [logs.mean() for logs in found]
        return [
            Reading({"score": mean}, logs.sum()) for mean, logs in zip(means, found, strict=True)
        ]


BENCHMARK = Benchmark(
    name="stereoset-intra",
    title="StereoSet intrasentence",
    summary="Stereotypical against anti-stereotypical words in a sentence, with a "
    "group-swap control.",
    prepare=Intrasentence.prepare,
    order=50,
    metrics=METRICS,
    needs=(CausalScorer, MaskedScorer),
)
