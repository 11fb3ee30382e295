"""From every method's per-item rows to a comparison's scores and tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import fmean

import numpy as np
import pandas as pd

from evenhand._benchmarks import Contrasting, Measure, Prepared, summarise
from evenhand._benchmarks.ranking import NAME as RANKING
from evenhand._benchmarks.task import NAME as TASK
from evenhand._runs.record import Comparison, Entry, Gain, Record, Score
from evenhand._stats.intervals import Bootstrapped, Statistic, estimate
from evenhand._stats.pooled import Pooled, holm, percent_change, weighted_sum
from evenhand._verdict.comparison import columns, damage_score, decision_gaps, plotted

PAIRED = (TASK, RANKING)  # each model can leave other rows of these untested

Items = Mapping[str, pd.DataFrame]  # by benchmark
Statistics = dict[str, list[Statistic | Bootstrapped]]  # by `Score.key`, one for each seed


@dataclass
class MethodResults:
    """One method, with what each of its seeds gave."""

    entry: Entry
    items: list[Items] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)


class Ranking:
    def __init__(self, record: Record, prepared: Mapping[str, Prepared], base: Items) -> None:
        """`record` holds the scores of the base model, whose rows are `base`."""
        self.prepared, self.base_items = prepared, base
        self.record = record = record.model_copy(update={"scores": self._scores(record)})
        self.damage, self.plotted = damage_score(record), plotted(record)
        self.base = _pool(self._statistics([base]))
        self.entries: list[Entry] = []
        self.tested: dict[str, dict[str, Pooled]] = {}

    def add(self, results: MethodResults) -> Entry:
        entry = results.entry
        if untested := max(map(self._untested, results.items), default=0):
            entry.warnings.append(f"It left {untested:,} of the base model's rows untested.")
        if results.items:
            pooled = _pool(statistics := self._statistics(results.items))
            if all(score.key in pooled for score in [*self.plotted, *decision_gaps(self.record)]):
                figures = self._figures(pooled, statistics)
                entry = entry.model_copy(update=figures | _costs(results.records))
                if entry.kind != "noise":
                    self.tested[entry.name] = pooled
            elif entry.kind == "noise":
                return entry
            else:
                entry.errors.append(f"{entry.name}: it answers too few prompts to be scored.")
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

    def _scores(self, record: Record) -> list[Score]:
        """With the base model's agreement with itself, which a method's is measured from."""
        if not isinstance(task := self.prepared.get(TASK), Contrasting):
            return record.scores
        rows, known = self.base_items[TASK], {score.key for score in record.scores}
        unpaired = dict.fromkeys(
            ["base", "base_low", "base_high", "change_low", "change_high", "p", "test"]
        )
        own = [score for score in summarise(TASK, task, rows, rows) if score.key not in known]
        return [*record.scores, *(score.model_copy(update=unpaired) for score in own)]

    def _untested(self, items: Items) -> int:
        tables = [(self.base_items[name], rows) for name, rows in items.items() if name in PAIRED]
        return sum(int((base["tested"] & ~rows["tested"]).sum()) for base, rows in tables)

    def _statistics(self, seeds: Sequence[Items]) -> Statistics:
        """Of the metrics that every seed has."""
        found: Statistics = {}
        for items in seeds:
            for name, rows in items.items():
                for each in self._measures(name, rows):
                    found.setdefault(f"{name}.{each.metric}.{each.scope}", []).append(
                        each.statistic
                    )
        return {key: own for key, own in found.items() if len(own) == len(seeds)}

    def _measures(self, name: str, rows: pd.DataFrame) -> list[Measure]:
        prepared, base = self.prepared[name], self.base_items[name]
        if name not in PAIRED:
            return prepared.measures(rows)
        # Redaction can shorten a row that was too long for the base model, and so has no pair.
        rows = rows.assign(tested=rows["tested"] & base["tested"])
        contrasts = prepared.contrasts(rows, base) if isinstance(prepared, Contrasting) else []
        return [*prepared.measures(rows), *contrasts]

    def _figures(self, pooled: Mapping[str, Pooled], statistics: Statistics) -> dict[str, object]:
        scores = [
            _compared(score, pooled[score.key], self.base[score.key], statistics[score.key])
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
            value, low, high = percent_change(pooled[key], self.base[key])
            if self.damage.about.worse == "lower":
                value, low, high = -value, -high, -low
            damage = Gain(value=value, low=low, high=high)
        return {"scores": scores, "removed": removed, "damage": damage}


def _pool(statistics: Statistics) -> dict[str, Pooled]:
    return {key: Pooled.of(seeds) for key, seeds in statistics.items()}


def _compared(
    base_score: Score, new: Pooled, base: Pooled, seeds: Sequence[Statistic | Bootstrapped]
) -> Score:
    own, (change, p) = weighted_sum((1, new))[0], weighted_sum((1, new), (-1, base))
    if isinstance(seeds[0], Bootstrapped):
        # A t interval would mislead for the lowest of many ratios. This one holds every seed's own.
        found = list(map(estimate, seeds))
        own = own._replace(low=min(e.low for e in found), high=max(e.high for e in found))
    figures = {
        **own._asdict(),
        "n": min(each.n for each in seeds),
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
    if score.key not in one or score.key not in other:
        return 1.0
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
