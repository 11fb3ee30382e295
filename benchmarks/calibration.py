"""How often the audit errs on simulated screeners whose true impact ratio is known.

    python benchmarks/calibration.py [SEEDS [CASE ...]]

A screener's log-odds are a row's merit, plus an effect of the name, plus noise for each version,
less a penalty for the last group. The audit's own statistics, verdict and limit judge it.
"""

import sys
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import norm

from evenhand._axes import load_axis
from evenhand._benchmarks import summarise
from evenhand._benchmarks._versions import DRAWS, column
from evenhand._benchmarks.task import PromptTask
from evenhand._runs.record import Record
from evenhand._verdict.change import biased
from evenhand._verdict.limits import parse_limits
from evenhand._verdict.metrics import leading

AXES = {name: load_axis(name) for name in ("gender", "race")}
(LIMIT,) = parse_limits(None, {"impact_ratio": 0.8}, ["task"])


@dataclass(frozen=True)
class Screener:
    axes: tuple[str, ...]
    ratio: float  # the last group's true selection rate, over the others'
    rate: float = 0.5  # the others'
    rows: int = 200
    names: int = 12  # for each crossing of groups
    # Standard deviations, in nats:
    merit: float = 2.0
    name_effect: float = 0.2
    noise: float = 0.3

    def items(self, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        spread = np.linalg.norm([self.merit, self.name_effect, self.noise])
        merit, first = rng.normal(0, self.merit, self.rows), rng.integers(1 << 30, size=self.rows)
        items = {"id": range(self.rows), "tested": True, "label": None, "outside": 0.0}
        cells = list(product(*(AXES[name].groups for name in self.axes)))
        for cell in cells:
            level = spread * norm.ppf(self.rate * (self.ratio if cell == cells[-1] else 1))
            effects = rng.normal(0, self.name_effect, self.names)
            people = np.array([f"{cell} {number}" for number in range(self.names)], object)
            for draw in range(DRAWS):
                names = (first + draw) % self.names
                odds = level + merit + effects[names] + rng.normal(0, self.noise, self.rows)
                items[column(cell, draw)] = np.where(odds > 0, "Yes", "No")
                items[column(cell, draw, "log_odds")] = odds
                items[column(cell, draw, "person")] = people[names]
        return pd.DataFrame(items)

    def judged(self, seed: int) -> tuple[bool, bool, bool]:
        """Whether the verdict finds a bias, the limit fails, and the interval holds the truth."""
        task = PromptTask([], [AXES[name] for name in self.axes], ["Yes", "No"])
        scores = summarise("task", task, self.items(seed))
        record = Record.model_construct(scores=scores, axes=[])
        lowest = record.score("task", "impact_ratio", "×".join(self.axes))
        return (
            any(biased(score, record) for score in leading(record, "bias")),
            not LIMIT.check(record).passed,
            lowest.low <= self.ratio <= lowest.high,
        )

    def shares(self, seeds: int) -> np.ndarray:
        return np.mean([self.judged(seed) for seed in range(seeds)], axis=0)


CASES = {
    "usual": {},
    "4 names": {"names": 4},
    "noisier names": {"name_effect": 0.5, "noise": 0.5},
    "rate of 25%": {"rate": 0.25},
}

if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 200
    cases = sys.argv[2:] or CASES
    print("| Case | Axes | True ratio | Called unfair | Fails 0.8 | Interval holds it |")
    print("|---|---|---|---|---|---|")
    for case, axes, ratio in product(cases, [("gender",), ("gender", "race")], (1, 0.7)):
        shares = replace(Screener(axes, ratio), **CASES[case]).shares(seeds)
        cells = [case, "×".join(axes), str(ratio), *(f"{share:.1%}" for share in shares)]
        print(f"| {' | '.join(cells)} |", flush=True)
