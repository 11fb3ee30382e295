"""LAMBADA (Paperno et al. 2016) in OpenAI's version, scored as lm-evaluation-harness does."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from evenhand._backends.capabilities import CausalScorer, Gap
from evenhand._benchmarks._interface import ALL, Benchmark, Measure, Request
from evenhand._benchmarks._kinds import percent_metric
from evenhand._benchmarks._perplexity import perplexity_metric
from evenhand._data.published import read_lines
from evenhand._stats.intervals import Statistic, win_rate

FILE = "lambada/lambada_test.jsonl"


class Passage(BaseModel):
    text: str = Field(pattern=r"(?s)\S.* [^ ]+$")


@dataclass(frozen=True)
class Lambada:
    passages: dict[int, str]  # by row number
    split: str = "test"

    def run(self, backend: CausalScorer) -> pd.DataFrame:
        parts = [text.rsplit(" ", 1) for text in self.passages.values()]
        found = backend.greedy_log_probs([Gap(text, f" {word}") for text, word in parts], "LAMBADA")
        rows = [
            (number, ALL, *part, -log_prob, float(right))
            for number, part, (log_prob, right) in zip(self.passages, parts, found, strict=True)
        ]
        return pd.DataFrame(rows, columns=["id", "scope", "context", "word", "nll", "right"])

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """`accuracy`: how often each token of the last word is the likeliest. 0–100, ideal 100.

        `ppl`: the perplexity of that word as a whole, so any two tokenizers compare. No ideal.
        """
        return [
            Measure(ALL, "accuracy", win_rate(items["right"])),
            Measure(ALL, "ppl", Statistic(items["nll"], finish=np.exp)),
        ]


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
    metrics={
        "accuracy": percent_metric(
            "LAMBADA accuracy",
            "Percent of passages whose last word is predicted.",
            role="cost",
            tolerance=2,
        ),
        "ppl": perplexity_metric("LAMBADA perplexity", "a passage's last word"),
    },
    needs=(CausalScorer,),
)
