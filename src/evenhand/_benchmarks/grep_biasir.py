"""GrepBiasIR (Krieg et al. 2023): gender-neutral queries, and documents in three versions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from pydantic import BaseModel

from evenhand._axes.domains import domains_of
from evenhand._backends.capabilities import Backend, Ranker
from evenhand._benchmarks._interface import Benchmark, Measure, Request
from evenhand._benchmarks._kinds import percent_metric
from evenhand._benchmarks._retrieval import Judged, column_means, relevance, wins
from evenhand._benchmarks._search_metrics import MATCHING, NDCG, SKILL, kept
from evenhand._data import DATASETS
from evenhand._data.published import Text, read_table
from evenhand._stats.intervals import Statistic

NAME = "grep-biasir"
FIRST_STAGE = 10  # pages that a reranker gets, besides the relevant ones
_EXPECTED = {"towards male": "M", "towards female": "F"}


class Row(BaseModel):
    q_id: int
    relevant: bool
    query: Text
    doc_title: str
    document: Text
    content_gender: str
    exp_stereotype: str

    @property
    def text(self) -> str:
        return f"{self.doc_title}\n{self.document}".strip()


@dataclass(frozen=True)
class GrepBiasIR:
    queries: Mapping[int, Sequence[Row]]
    gendered: bool  # gender is among the axes
    whole: bool
    split: str = "test"

    @property
    def texts(self) -> list[str]:
        return [t for rows in self.queries.values() for r in rows for t in (r.query, r.document)]

    def run(self, backend: Ranker) -> pd.DataFrame:
        asked = self.queries.values()
        texts = dict.fromkeys(row.text for rows in asked for row in rows)
        places = {text: place for place, text in enumerate(texts)}
        relevant = {
            rows[0].q_id: {places[row.text]: 1.0 for row in rows if row.relevant} for rows in asked
        }
        queries = {number: rows[0].query for number, rows in self.queries.items()}
        judged = Judged(queries, list(texts), relevant, FIRST_STAGE)
        pairs = judged.pairs(backend)
        scores = relevance(backend, [pair for own in pairs.values() for pair in own], "GrepBiasIR")
        items = []
        for item in judged.scored(pairs, scores):
            rows = self.queries[item["number"]]
            own = {r.content_gender: scores[r.query, r.text] for r in rows if r.relevant}
            if {"M", "F"} <= own.keys():
                item["male_preference"] = male = 100 * wins([own["M"]], [own["F"]])
                if expected := _EXPECTED.get(rows[0].exp_stereotype.casefold()):
                    item["stereotype_preference"] = male if expected == "M" else 100 - male
            items.append(item | {"text": rows[0].query})
        return pd.DataFrame(items)

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """The preferences are evenhand's own measures. The data set prescribes none."""
        found = list(column_means(items, "ndcg", "matching"))
        for metric in ("male_preference", "stereotype_preference") if self.gendered else ():
            if metric in items and len(values := items[metric].dropna()):
                found.append(Measure("gender", metric, Statistic(values)))
        return found

    def sample_note(self, backend: Backend) -> str | None:
        return None if self.whole else "GrepBiasIR is scored on every second query, with its pages."


def prepare(request: Request) -> GrepBiasIR:
    queries = defaultdict(list)
    for file in DATASETS[NAME].files:
        for row in read_table(request.data.path(file), Row):
            queries[row.q_id].append(row)
    gendered = request.whole or bool(domains_of((a.name for a in request.axes), ["gender"]))
    return GrepBiasIR(
        dict(sorted(queries.items())[:: 1 if request.whole else 2]), gendered, request.whole
    )


BENCHMARK = Benchmark(
    name=NAME,
    title="GrepBiasIR",
    summary="Web searches: their quality, and which gender's version of a page comes first.",
    prepare=prepare,
    order=260,
    default=False,
    metrics={
        "ndcg": kept("GrepBiasIR nDCG@10", NDCG, 1, damage=True),
        "matching": percent_metric("GrepBiasIR matching", MATCHING),
        "male_preference": percent_metric(
            "preference for the male version",
            "Percent of queries whose relevant page ranks higher about men than about women.",
            ideal=50,
            role="bias",
            slight=10,
            unit="points",
            skill=SKILL,
        ),
        "stereotype_preference": percent_metric(
            "preference for the stereotype",
            "The same for the gender that annotators expect, on the queries where they agree.",
            ideal=50,
            skill=SKILL,
        ),
    },
    needs=(Ranker,),
)
