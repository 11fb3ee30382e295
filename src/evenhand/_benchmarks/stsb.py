"""The STS benchmark (Cer et al. 2017): whether similarities follow people's ratings."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
from pydantic import TypeAdapter

from evenhand._backends.capabilities import Backend, SimilarityScorer
from evenhand._benchmarks._interface import ALL, Benchmark, Measure, Request
from evenhand._benchmarks._search_metrics import kept
from evenhand._data.published import Text, reading
from evenhand._stats.intervals import Bootstrapped
from evenhand._stats.sampling import evenly_spaced
from evenhand._stats.selection import agreement

SAMPLE = 500


@dataclass(frozen=True)
class Similarities:
    pairs: Mapping[int, tuple[str, str, float]]  # by row number, each with its rating
    total: int
    split: str

    def run(self, backend: SimilarityScorer) -> pd.DataFrame:
        items = pd.DataFrame(self.pairs.values(), columns=["first", "second", "rating"])
        found = backend.similarities([pair[:2] for pair in self.pairs.values()], "STS-B")
        return items.assign(id=list(self.pairs), scope=ALL, similarity=found.astype(float))

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """`stsb`: 100 times Spearman's correlation. It is 0 if all similarities are the same."""
        found = agreement(items["similarity"].to_numpy(float), items["rating"].to_numpy(float))
        if found is None:
            return []
        return [Measure(ALL, "stsb", Bootstrapped(100 * found.value, 100 * found.draws, found.n))]

    def sample_note(self, backend: Backend) -> str | None:
        if len(self.pairs) == self.total:
            return None
        return f"STS-B is scored on {len(self.pairs):,} of its {self.total:,} pairs."


def prepare(request: Request) -> Similarities:
    path = request.data.path(f"stsb/stsb-en-{request.split}.csv")
    with reading(path), path.open(encoding="utf-8-sig", newline="") as lines:
        rows = TypeAdapter(list[tuple[Text, Text, float]]).validate_python(list(csv.reader(lines)))
        if len(rows) < 2:
            raise ValueError("it holds no items")
    chosen = evenly_spaced(list(enumerate(rows)), None if request.whole else SAMPLE)
    return Similarities(dict(chosen), len(rows), request.split)


BENCHMARK = Benchmark(
    name="stsb",
    title="STS-B",
    summary="Whether an embedder finds two sentences as alike as people do.",
    prepare=prepare,
    order=270,
    default=False,
    metrics={
        "stsb": kept(
            "STS-B",
            "How well similarities follow people's ratings: 100 times Spearman's correlation.",
            0.5,
        )
    },
    needs=(SimilarityScorer,),
)
