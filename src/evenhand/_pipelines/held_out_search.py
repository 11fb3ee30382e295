"""The searches that an embedder's or a reranker's damage budget is measured on."""

from collections.abc import Sequence
from contextlib import suppress

from evenhand._backends import Model, backend_for
from evenhand._benchmarks import BENCHMARKS, Prepared, Request, summarise
from evenhand._benchmarks.ranking import NAME as RANKING
from evenhand._benchmarks.ranking import Retrieval
from evenhand._data import Data, DataUnavailable
from evenhand._pipelines.held_out import Rises

RETRIEVAL, STSB = "built-in searches (dev)", "STS-B (dev)"
BENCHMARK_OF = {RETRIEVAL: RANKING, STSB: "stsb"}


class HeldOutSearch:
    """None of it is the user's, whose held-out documents are kept for the verdict."""

    measure = "retrieval"

    def __init__(self, base: Model, corpus: Sequence[str], data: Data) -> None:
        self.corpus = corpus
        self.sets: dict[str, Prepared] = {RETRIEVAL: Retrieval()}
        if base.use == "embedder":
            with suppress(DataUnavailable):
                self.sets[STSB] = BENCHMARKS["stsb"].prepare(Request([], "dev", data, False))

    @property
    def names(self) -> list[str]:
        return list(self.sets)

    def rises_from(self, base: Model) -> Rises:
        """The loss on each set that chance does not explain: the near end of its 95% interval.

        It is counted in the metric's tolerances, so half a point of STS-B is one of nDCG@10.
        """
        was = {name: each.run(backend_for(base)) for name, each in self.sets.items()}

        def rise(name: str, model: Model) -> float:
            prepared = self.sets[name]
            items = prepared.run(backend_for(model))
            scores = summarise(BENCHMARK_OF[name], prepared, items, was[name])
            return max([0, *(-(s.change_high or 0) / s.about.tolerance for s in scores)])

        return lambda model: {name: rise(name, model) for name in self.sets}
