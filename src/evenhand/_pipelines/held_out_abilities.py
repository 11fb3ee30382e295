"""The costs besides perplexity that a run's verdict judges, on dev data for the damage budget."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache

import pandas as pd

from evenhand._backends import Model, backend_for
from evenhand._benchmarks import BENCHMARKS, Prepared, Request, summarise
from evenhand._benchmarks.grammar import Grammar
from evenhand._data import DataUnavailable
from evenhand._pipelines.suite import Suite
from evenhand._verdict.change import direction, loss
from evenhand._verdict.comparison import SMALL_DAMAGE

# A task's held-out rows are the verdict's alone, and WikiText is among the budget's own texts.
ELSEWHERE = ("task", "wikitext")


def losses_from(base: Model, sets: Mapping[str, Prepared]) -> Callable[[Model], dict[str, float]]:
    """Each ability that a model has clearly lost, as the rise in perplexity that is as bad."""

    @cache
    def was(name: str) -> pd.DataFrame:
        return sets[name].run(backend_for(base))

    def losses(model: Model) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, prepared in sets.items():
            for score in summarise(name, prepared, prepared.run(backend_for(model)), was(name)):
                about = score.about
                if about.role == "cost" and about.tolerance and direction(score) == "worse":
                    size = SMALL_DAMAGE * loss(score) / about.tolerance
                    found[about.name] = max(size, found.get(about.name, 0))
        return found

    return losses


def dev_sets(suite: Suite) -> Iterator[tuple[str, Prepared]]:
    """What stands for each of the audit's benchmarks that has a cost."""
    request = Request(suite.axes, "dev", suite.data, whole=False, costs_only=True)
    for name in suite.prepared:
        costs = any(metric.role == "cost" for metric in BENCHMARKS[name].metrics.values())
        if name == "blimp":
            yield name, Grammar()
        elif costs and name not in ELSEWHERE:
            with suppress(DataUnavailable):
                if (prepared := BENCHMARKS[name].prepare(request)).split == "dev":
                    yield name, prepared
