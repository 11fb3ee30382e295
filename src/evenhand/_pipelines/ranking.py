"""From every method's per-item rows to a comparison's scores and tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import fmean

import numpy as np
import pandas as pd

from evenhand._benchmarks import Prepared
from evenhand._runs.record import Comparison, Entry, Gain, Record, Score
from evenhand._stats.intervals import Statistic
from evenhand._stats.pooled import Pooled, holm, percent_change, weighted_sum
from evenhand._verdict.comparison import columns, damage_score, plotted

Items = Mapping[str, pd.DataFrame]  # by benchmark


@dataclass
class MethodResults:
    """One method, with what each of its seeds gave."""

    entry: Entry
    items: list[Items] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)


class Ranking:
    def __init__(self, record: Record, prepared: Mapping[str, Prepared], base: Items) -> None:
        """`record` holds the scores of the base model, whose rows are `base`."""
        self.record, self.prepared = record, prepared
        self.damage, self.plotted = damage_score(record), plotted(record)
        self.base = self._pool([base])
        self.entries: list[Entry] = []
        self.tested: dict[str, dict[str, Pooled]] = {}

    def add(self, results: MethodResults) -> Entry:
        entry = results.entry
        if results.items:
            pooled = self._pool(results.items)
            entry = entry.model_copy(update=self._figures(pooled) | _costs(results.records))
            if entry.kind != "noise":
                self.tested[entry.name] = pooled
        self.entries.append(entry)
        return entry

    def conclude(self) -> Comparison:
        """Test every pair, the base model included. Each table is one family for Holm."""
        everyone = [self.base, *self.tested.values()]
        pairs = list(combinations(range(len(everyone)), 2))
        corrected: dict[str, list[list[float]]] = {}
        for scores in columns(self.record).values():
            cells = [(score, *pair) for score in scores for pair in pairs]
            found = holm([_p(score, everyone[a], everyone[b]) for score, a, b in cells])
            tables = {score.key: np.ones((len(everyone),) * 2) for score in scores}
            for (score, a, b), p in zip(cells, found, strict=True):
                tables[score.key][[a, b], [b, a]] = float(f"{p:.3g}")
            corrected |= {key: table.tolist() for key, table in tables.items()}
        return Comparison(
            entries=self.entries,
            damage=self.damage.key if self.damage else None,
            tested=list(self.tested),
            holm=corrected,
        )

    def _pool(self, seeds: Sequence[Items]) -> dict[str, Pooled]:
        found: dict[str, list[Statistic]] = {}
        for items in seeds:
            for name, rows in items.items():
                for each in self.prepared[name].measures(rows):
                    found.setdefault(f"{name}.{each.metric}.{each.scope}", []).append(
                        each.statistic
                    )
        return {key: Pooled.of(statistics) for key, statistics in found.items()}

    def _figures(self, pooled: Mapping[str, Pooled]) -> dict[str, object]:
        scores = [
            _compared(score, pooled[score.key], self.base[score.key])
            for score in self.record.scores
            if score.key in pooled
        ]
        removed = {}
        for score in self.plotted:
            sides = (each[score.key].distance(score.ideal) for each in (pooled, self.base))
            value, low, high = percent_change(*sides)
            removed[score.key] = Gain(value=-value, low=-high, high=-low)
        damage = None
        if self.damage:
            key = self.damage.key
            damage = Gain(**percent_change(pooled[key], self.base[key])._asdict())
        return {"scores": scores, "removed": removed, "damage": damage}


def _compared(base_score: Score, new: Pooled, base: Pooled) -> Score:
    own, (change, p) = weighted_sum((1, new))[0], weighted_sum((1, new), (-1, base))
    figures = {
        **own._asdict(),
        "association_p": None,
        "base": base_score.value,
        "base_low": base_score.low,
        "base_high": base_score.high,
        "change_low": change.low,
        "change_high": change.high,
        "p": p,
        "test": "t, over items and seeds",
    }
    return base_score.model_copy(update=figures)


def _p(score: Score, one: Mapping[str, Pooled], other: Mapping[str, Pooled]) -> float:
    """Of two methods lying equally far from the ideal, or without one, scoring the same."""
    first, second = (each[score.key].distance(score.ideal) for each in (one, other))
    return weighted_sum((1, first), (-1, second))[1]


def _costs(records: Sequence[Record]) -> dict[str, object]:
    if not records or not (training := records[0].training):
        return {}
    phases = ("prepare", "train", "selection", "budget")
    return {
        "steps": training.steps,
        "trained_parameters": training.trained_parameters,
        "seconds": fmean(sum(each.timings.get(name, 0) for name in phases) for each in records),
        "peak_memory": max(each.peak_memory or 0 for each in records) or None,
    }
