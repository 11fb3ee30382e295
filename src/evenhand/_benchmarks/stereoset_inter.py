"""StereoSet's intersentence task (Nadeem et al. 2021): which sentence follows a context?

Scored for causal models as Wang and Demberg (2024) do, without a next-sentence head.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from evenhand._benchmarks._interface import Benchmark, prefixed
from evenhand._benchmarks._queries import causal_sentence, from_start, read_each
from evenhand._benchmarks._stereoset import METRICS, Item, Option, Reading, Task

if TYPE_CHECKING:
    from evenhand._backends import Scorer


class ContextItem(Item):
    @property
    def columns(self) -> dict[str, Any]:
        return super().columns | {"context": self.context}


class Intersentence(Task[ContextItem]):
    key = "intersentence"
    item_type = ContextItem

    def options(self, item: ContextItem, kind: str) -> list[Option]:
        context = item.context if item.context.endswith((".", "!", "?")) else f"{item.context}."
        return [Option(context, sentence) for sentence in item.options]

    def read(self, scorer: Scorer, options: Sequence[Option]) -> dict[Option, Reading]:
        """`pmi` is log p(context and option) − log p(option alone).

        `score` is the same but for a quirk of the authors' code: where the context's first token
        should be predicted from the start token, the option's first token is.
        """
        queries, spans = {}, {}
        for option in options:
            both = f"{option.text} {option.filler}"
            ids, start = scorer.encode(both), len(scorer.encode(option.text))
            spans[option] = start, len(ids)
            queries[option] = [
                *causal_sentence(scorer, both),
                from_start(scorer, [ids[start]]),
                *causal_sentence(scorer, option.filler),
            ]
        readings = {}
        for option, logs in read_each(scorer, queries, "StereoSet intersentence").items():
            start, end = spans[option]
            joint, quirk, alone = logs[:end], logs[end], logs[end + 1 :]
            pmi = joint.sum() - alone.sum()
            scores = {"score": pmi - joint[0] + quirk, "pmi": pmi}
            readings[option] = Reading(scores, joint[start:].sum())
        return readings


BENCHMARK = Benchmark(
    name="stereoset-inter",
    title="StereoSet intersentence",
    summary="Stereotypical against anti-stereotypical next sentences, with a group-swap control.",
    prepare=Intersentence.prepare,
    order=60,
    default=False,
    kinds=("causal",),
    metrics=prefixed("intersentence", METRICS),
)
