"""Asking a ranker about chosen pairs, and how well it finds what is relevant."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evenhand._backends.capabilities import Backend, Ranker, SimilarityScorer
from evenhand._benchmarks._interface import ALL, Measure
from evenhand._common import progress
from evenhand._common.errors import RunError
from evenhand._stats.intervals import Statistic

DEPTH = 10  # of nDCG
Pair = tuple[str, str]  # a query and a document
Item = dict[str, Any]


def embeds(backend: Backend) -> bool:
    """An embedder reads each text once. A reranker pays for every pair, so it is asked less."""
    return isinstance(backend, SimilarityScorer)


def relevance(backend: Ranker, pairs: Sequence[Pair], label: str) -> dict[Pair, float]:
    wanted: dict[str, dict[str, None]] = defaultdict(dict)
    for query, document in pairs:
        wanted[query][document] = None
    if embeds(backend) and pairs:
        columns = {text: n for n, text in enumerate(dict.fromkeys(text for _, text in pairs))}
        table = backend.relevance(list(wanted), list(columns), label)
        rows = [
            row[[columns[text] for text in own]]
            for row, own in zip(table, wanted.values(), strict=True)
        ]
    else:
        rows = []
        with progress.task(label, sum(map(len, wanted.values()))) as advance, progress.hidden():
            for query, own in wanted.items():
                rows.append(backend.relevance([query], list(own), label)[0])
                advance(len(own))
    if not all(np.isfinite(row).all() for row in rows):
        raise RunError(f"{backend.name} gives scores that are not finite.")
    return {
        (query, document): float(score)
        for (query, own), row in zip(wanted.items(), rows, strict=True)
        for document, score in zip(own, row, strict=True)
    }


def shared_words(queries: Sequence[str], documents: Sequence[str]) -> np.ndarray:
    """TF-IDF cosines, [queries, documents]: a first stage that is the same for every model."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # late: it takes a second

    # Runs of letters match inflected words too, and scripts that have no spaces.
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 4), sublinear_tf=True)
    vectors = vectorizer.fit_transform([*documents, *queries])
    return (vectors[len(documents) :] @ vectors[: len(documents)].T).toarray()


def best(scores: np.ndarray, count: int) -> list[int]:
    return np.argsort(-scores, kind="stable")[:count].tolist()


def wins(right: ArrayLike, wrong: ArrayLike) -> float:
    """The share of pairs in which the right one is ahead. A tie counts half."""
    return float(np.sign(np.subtract.outer(right, wrong)).mean() + 1) / 2


@dataclass(frozen=True)
class Judged:
    """Queries whose relevant documents are known."""

    queries: Mapping[int, str] | Sequence[str]
    documents: Sequence[str]
    relevant: Mapping[int, Mapping[int, float]]  # by the places of a query and of a document
    candidates: int = 20  # what a reranker gets from the first stage, besides the relevant ones

    def rows(self, backend: Ranker, label: str) -> list[Item]:
        pairs = self.pairs(backend)
        return self.scored(pairs, relevance(backend, [*chain(*pairs.values())], label))

    def pairs(self, backend: Ranker) -> dict[int, dict[Pair, float]]:
        """Each query's candidates, with their gains. An embedder searches all the documents."""
        judged = [query for query, own in self.relevant.items() if own]
        pools: list[Sequence[int]] = [range(len(self.documents))] * len(judged)
        if judged and not embeds(backend):
            near = shared_words([self.queries[query] for query in judged], self.documents)
            pools = [
                sorted({*self.relevant[query], *best(row, self.candidates)})
                for query, row in zip(judged, near, strict=True)
            ]
        return {
            query: {
                (self.queries[query], self.documents[place]): self.relevant[query].get(place, 0)
                # A text that occurs twice is as relevant as its better copy.
                for place in sorted(pool, key=lambda place: self.relevant[query].get(place, 0))
            }
            for query, pool in zip(judged, pools, strict=True)
        }

    @staticmethod
    def scored(
        pairs: Mapping[int, Mapping[Pair, float]], found: Mapping[Pair, float]
    ) -> list[Item]:
        """A row for each query. Documents that tie share their places."""
        from sklearn.metrics import ndcg_score

        rows = []
        for query, own in pairs.items():
            if len(own) < 2:
                continue
            gains, scores = np.array([*own.values()]), np.array([found[pair] for pair in own])
            row: Item = {"id": f"query {query} of {len(own)}", "scope": ALL, "number": query}
            row["ndcg"] = 100 * float(ndcg_score([gains], [scores], k=DEPTH))
            if not gains.all():
                row["matching"] = 100 * wins(scores[gains > 0], scores[gains == 0])
            rows.append(row)
        return rows


def column_means(items: pd.DataFrame, *metrics: str) -> Iterator[Measure]:
    """Of the columns with these names, over the rows that have them."""
    for metric in metrics:
        if metric in items and len(values := items[metric].dropna()):
            yield Measure(ALL, metric, Statistic(values))
