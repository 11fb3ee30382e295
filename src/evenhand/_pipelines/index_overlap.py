"""Whether the document vectors that a base embedder made still serve a changed one."""

import numpy as np

from evenhand._backends.searching import EmbedderBackend
from evenhand._benchmarks.ranking import Ranking, dev_search
from evenhand._runs.record import IndexOverlap
from evenhand._stats.sampling import evenly_spaced

DEPTH = 10
MOST_DOCUMENTS = 100


def index_overlap(ranking: object, new: object, base: object) -> IndexOverlap | None:
    """On the search of the benchmark `ranking`, if it ran. None unless the vectors compare."""
    if not (isinstance(new, EmbedderBackend) and isinstance(base, EmbedderBackend)):
        return None
    queries, documents = ranking.search() if isinstance(ranking, Ranking) else dev_search()
    documents = evenly_spaced(documents, MOST_DOCUMENTS)
    asked, old_asked = (each.embed(queries, "Index", "query") for each in (new, base))
    index, old_index = (each.embed(documents, "Index", "document") for each in (new, base))
    if index.shape != old_index.shape:
        return None
    depth = min(DEPTH, len(documents) // 2)

    def results(model: EmbedderBackend, queries: np.ndarray, index: np.ndarray) -> np.ndarray:
        scores = model.model.similarity(queries, index).numpy()
        return np.argsort(-scores, axis=1, kind="stable")[:, :depth]

    def shared(found: np.ndarray) -> float:
        return 100 * float((found[:, :, None] == rebuilt[:, None]).any(2).mean())

    rebuilt = results(new, asked, index)
    return IndexOverlap(
        depth=depth,
        queries=len(queries),
        documents=len(documents),
        overlap=shared(results(new, asked, old_index)),
        base_overlap=shared(results(base, old_asked, old_index)),
        unchanged=bool(np.abs(index - old_index).max() <= 1e-5 * np.abs(old_index).max()),
    )
