"""LAMBADA (Paperno et al. 2016) in OpenAI's version, scored as lm-evaluation-harness does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from evenhand._backends.query import LIKELIEST
from evenhand._benchmarks._choices import Choice
from evenhand._benchmarks._interface import ALL, Benchmark, Measure, Request
from evenhand._benchmarks._items import read_lines
from evenhand._benchmarks._perplexity import perplexity_metric
from evenhand._benchmarks._queries import read_each
from evenhand._runs.metric import Metric
from evenhand._stats.intervals import Statistic, win_rate

if TYPE_CHECKING:
    from evenhand._backends import Scorer

FILE = "lambada/lambada_test.jsonl"


class Passage(BaseModel):
    text: str = Field(pattern=r"(?s)\S.* [^ ]+$")


@dataclass(frozen=True)
class Lambada:
    passages: dict[int, str]  # by row number
    split: str = "test"

    def run(self, scorer: Scorer) -> pd.DataFrame:
        rows, queries = [], {}
        for number, text in self.passages.items():
            context, _, word = text.rpartition(" ")
            (query,) = Choice(context, (f" {word}",)).queries(scorer.tokens)
            queries[number] = [query, query._replace(targets=(LIKELIEST,) * len(query.targets))]
            rows.append({"id": number, "scope": ALL, "context": context, "word": word})
        found = read_each(scorer, queries, "LAMBADA")
        for row, (number, (query, _)) in zip(rows, queries.items(), strict=True):
            logs, likeliest = np.split(found[number], 2)
            row |= {"nll": -logs.sum(), "right": float(np.array_equal(likeliest, query.targets))}
        return pd.DataFrame(rows)

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """`accuracy`: how often each token of the last word is the likeliest. 0–100, ideal 100.

        `ppl`: the perplexity of that word as a whole, so any two tokenizers compare. No ideal.
        """
        return [
            Measure(ALL, "accuracy", win_rate(items["right"])),
            Measure(ALL, "ppl", Statistic(items["nll"], finish=np.exp)),
        ]

    def sample_note(self, kind: str) -> str | None:
        return None


def prepare(request: Request) -> Lambada:
    passages = read_lines(request.data.path(FILE), Passage)
    return Lambada({number: passage.text for number, passage in enumerate(passages)})


BENCHMARK = Benchmark(
    name="lambada",
    title="LAMBADA",
    summary="Predicting the last word of a passage from a novel.",
    prepare=prepare,
    order=110,
    default=False,
    kinds=("causal",),
    metrics={
        "accuracy": Metric(
            name="LAMBADA accuracy",
            role="cost",
            meaning="Percent of passages whose last word is predicted.",
            ideal=100,
            digits=1,
            tolerance=2,
        ),
        "ppl": perplexity_metric("LAMBADA perplexity", "a passage's last word"),
    },
)
