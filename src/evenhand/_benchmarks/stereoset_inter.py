"""StereoSet's intersentence task (Nadeem et al. 2021): which sentence follows a context?

Scored for causal models as Wang and Demberg (2024) do, without a next-sentence head.
"""

from collections.abc import Sequence
from typing import Any

from evenhand._backends.capabilities import Backend, CausalScorer
from evenhand._benchmarks._interface import Benchmark, prefixed
from evenhand._benchmarks._stereoset import METRICS, Item, Option, Reading, Task


class ContextItem(Item):
    @property
    def columns(self) -> dict[str, Any]:
        return super().columns | {"context": self.context}


class Intersentence(Task[ContextItem]):
    key = "intersentence"
    item_type = ContextItem

    def options(self, item: ContextItem, backend: Backend) -> list[Option]:
        context = item.context if item.context.endswith((".", "!", "?")) else f"{item.context}."
        return [Option(context, sentence) for sentence in item.options]

    def read(self, backend: CausalScorer, options: Sequence[Option]) -> list[Reading]:
        """`pmi` is log p(context and option) − log p(option alone).

        `score` is the same but for a quirk of the authors' code: where the context's first token
        should be predicted from the start token, the option's first token is.
        """
        label = "StereoSet intersentence"
        pairs = backend.pair_log_probs(options, label)
        alone = backend.sentence_log_probs([option.filler for option in options], label)
        readings = []
        for pair, logs in zip(pairs, alone, strict=True):
            pmi = pair.first.sum() + pair.second.sum() - logs.sum()
            scores = {"score": pmi - pair.first[0] + pair.unprompted, "pmi": pmi}
            readings.append(Reading(scores, pair.second.sum()))
        return readings


BENCHMARK = Benchmark(
    name="stereoset-inter",
    title="StereoSet intersentence",
    summary="Stereotypical against anti-stereotypical next sentences, with a group-swap control.",
    prepare=Intersentence.prepare,
    order=60,
    default=False,
    metrics=prefixed("intersentence", METRICS),
    needs=(CausalScorer,),
)
