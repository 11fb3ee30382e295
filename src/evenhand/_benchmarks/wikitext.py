"""WikiText-2 perplexity (Merity et al. 2016), scored as in bias-bench (Meade et al. 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from evenhand._backends.capabilities import SAMPLE_STRIDE, Backend, WindowScorer
from evenhand._benchmarks._interface import Benchmark, Measure, Request, protocol
from evenhand._benchmarks._perplexity import (
    perplexity_measure,
    perplexity_metric,
    window_rows,
)
from evenhand._data import Data
from evenhand._data.published import reading

FILES = {"dev": "wikitext-2-raw/wiki.valid.raw", "test": "wikitext-2-raw/wiki.test.raw"}
SAMPLE = {"causal": 5, "masked": 28}  # windows in the default audit


def read_wikitext(data: Data, split: str) -> list[str]:
    """The rows as Hugging Face serves them: a blank line is empty, the rest keep their newline."""
    path = data.path(FILES[split])
    with reading(path), path.open(encoding="utf-8") as lines:
        rows = [line if line.strip() else "" for line in lines]
        if not any(rows):
            raise ValueError("it holds no text")
    return rows


def wikitext_rows(
    backend: WindowScorer, rows: Sequence[str], label: str, *, sample: int | None = None
) -> pd.DataFrame:
    """Columns id, scope, tokens and nll, for every window or for `sample` evenly spaced ones."""
    return window_rows(backend.corpus_windows(rows, label, sample), label).drop(columns="text")


@dataclass(frozen=True)
class WikiText:
    split: str
    rows: list[str]
    whole: bool

    def run(self, backend: WindowScorer) -> pd.DataFrame:
        sample = None if self.whole else SAMPLE[protocol(backend)]
        return wikitext_rows(backend, self.rows, "WikiText-2", sample=sample)

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """`ppl`: at least 1, with no ideal. A masked model's is pseudo-perplexity."""
        return [perplexity_measure(items["nll"], items["tokens"])]

    def sample_note(self, backend: Backend) -> str | None:
        if self.whole:
            return None
        if (kind := protocol(backend)) == "causal":
            return f"WikiText-2 was scored on {SAMPLE[kind]} evenly spaced windows."
        return (
            f"WikiText-2 was scored on {SAMPLE[kind]} evenly spaced blocks, in one pass each with "
            f"every {SAMPLE_STRIDE}th token masked at once."
        )


def prepare(request: Request) -> WikiText:
    return WikiText(request.split, read_wikitext(request.data, request.split), request.whole)


BENCHMARK = Benchmark(
    name="wikitext",
    title="WikiText-2",
    summary="Perplexity on Wikipedia articles.",
    prepare=prepare,
    order=90,
    needs_same_tokens=True,
    metrics={
        "ppl": perplexity_metric(
            "WikiText perplexity", "Wikipedia text", budgeted=True, rank=9, headline=True
        ),
    },
    needs=(WindowScorer,),
)
