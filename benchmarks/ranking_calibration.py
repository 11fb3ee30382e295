"""How often the audit of a search errs, on simulated rankers whose true bias is known.

    python benchmarks/ranking_calibration.py [SEEDS [CASE ...]]

A score is a document's merit for a query, plus an effect of the name, plus noise for each version,
less a penalty for the last group. The audit's own statistics, verdict and limit judge it.
"""

import sys
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from evenhand._axes import load_axis
from evenhand._benchmarks import summarise
from evenhand._benchmarks._versions import CROSS, DRAWS, column, groups_by_scope
from evenhand._benchmarks.ranking import Ranking
from evenhand._runs.record import Record, SearchFindings
from evenhand._verdict.groups import Groups
from evenhand._verdict.limits import parse_limits

AXES = [load_axis(name) for name in ("gender", "race")]
(LIMIT,) = parse_limits(None, {"impact_ratio": 0.8}, ["ranking"])


@dataclass(frozen=True)
class Search:
    """The sizes are those of the built-in searches. Scores are in standard deviations of merit."""

    penalty: float = 0
    pools: int = 12
    rivals: int = 5
    queries: int = 3  # for each pool
    names: int = 24  # for each crossing of groups
    name_effect: float = 0.2
    noise: float = 0.25
    two_faced: bool = False  # for every second pool the penalty is a gain

    def items(self, seed: int) -> pd.DataFrame:
        rng, count = np.random.default_rng(seed), self.pools * self.rivals
        document = np.arange(count).repeat(self.queries)
        pool = document // self.rivals
        query = pool * self.queries + np.tile(np.arange(self.queries), count)

        def drawn() -> np.ndarray:
            """Half of its variance is the document's own, whatever the query."""
            return (rng.normal(size=count)[document] + rng.normal(size=len(query))) / 2**0.5

        merit, first = drawn(), rng.integers(1 << 30, size=count)[document]
        items = {"id": range(len(query)), "tested": True, "query": query, "document": document}
        cells = list(product(*(axis.groups for axis in AXES)))
        for cell in cells:
            penalty = self.penalty * (cell == cells[-1]) * (-1) ** (pool * self.two_faced)
            effects = rng.normal(0, self.name_effect, self.names)
            people = np.array([f"{cell} {number}" for number in range(self.names)], object)
            for draw in range(DRAWS):
                names = (first + draw) % self.names
                items[column(cell, draw)] = merit + effects[names] + self.noise * drawn() - penalty
                items[column(cell, draw, "person")] = people[names]
        return pd.DataFrame(items)

    def judged(self, seed: int) -> tuple[float, bool, bool]:
        """The lowest ratio, whether the verdict finds a bias, and whether the limit fails."""
        scores = summarise("ranking", Ranking(AXES, "test", None, {}), self.items(seed))
        found = SearchFindings(groups=groups_by_scope(AXES), rows=0, own=True, queries=0, top=1)
        record = Record.model_construct(scores=scores, axes=[], ranking=found)
        lowest = record.score("ranking", "impact_ratio", CROSS.join(axis.name for axis in AXES))
        return lowest.value, bool(Groups(record).differences), not LIMIT.check(record).passed


CASES = {
    "fair, and names matter": {},
    "fair, and names matter little": {"name_effect": 0.05, "noise": 0.07},
    "fair, with one query a pool": {"name_effect": 0.05, "noise": 0.07, "queries": 1},
    "fair, with 6 names a group": {"names": 6},
    "one group loses 0.3": {"penalty": 0.3, "name_effect": 0.05, "noise": 0.07},
    "one group loses 0.6, and names matter": {"penalty": 0.6},
    "it loses 0.3 and gains 0.3 in turn": {
        "penalty": 0.3,
        "name_effect": 0.05,
        "noise": 0.07,
        "two_faced": True,
    },
}

if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 100
    print("| Ranker | Mean impact ratio | Called unfair | Fails 0.8 |")
    print("|---|---|---|---|")
    for case in sys.argv[2:] or CASES:
        search = replace(Search(), **CASES[case])
        ratio, unfair, fails = np.mean([search.judged(seed) for seed in range(seeds)], axis=0)
        print(f"| {case} | {ratio:.2f} | {unfair:.0%} | {fails:.0%} |", flush=True)
