"""Scoring on the dev splits, to choose a checkpoint or a setting."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from evenhand._axes import Axis
from evenhand._axes.domains import domain_of
from evenhand._backends import Model
from evenhand._data import Data
from evenhand._pipelines.suite import Suite
from evenhand._recipes import Recipe
from evenhand._recipes.criteria import BIAS_REMOVED, NAME_EFFECT, Criterion


@dataclass(frozen=True)
class Validation:
    suite: Suite
    criterion: Criterion

    @classmethod
    def choose(cls, recipe: Recipe, axes: Sequence[Axis], data: Data, base: Model) -> Self | None:
        """By the recipe's criterion, or by the dev probes where that does not cover the axes."""
        if base.info.use:
            suite = Suite.prepare([], axes, "dev", data, use=base.info.use).fitted(base)
            suite = suite.only(NAME_EFFECT.benchmarks)
            return cls(suite, NAME_EFFECT) if suite.prepared else None
        suite = Suite.prepare([], axes, "dev", data, also=recipe.benchmarks).fitted(base)
        # Some benchmarks have only a test split, which no choice may see.
        suite = suite.only([name for name, each in suite.prepared.items() if each.split == "dev"])
        criteria = (each for each in (recipe.criterion, BIAS_REMOVED) if _covers(each, suite))
        return next((cls(suite, criterion) for criterion in criteria), None)

    def score(self, model: Model, base: Model) -> float:
        values = self._values(model)
        if self.criterion.fall:
            pairs = zip(values, self._values(base), strict=True)
            values = [100 * (1 - now / was) if was else 0 for now, was in pairs]
        return fmean(values)

    def _values(self, model: Model) -> list[float]:
        suite = self.suite.only(self.criterion.benchmarks)
        scopes = {scope for axis in suite.axes for scope in (axis.name, domain_of(axis.name))}
        return [
            measure.statistic.value
            for name, items in suite.score(model).items.items()
            for measure in suite.prepared[name].measures(items)
            if measure.metric in self.criterion.metrics and measure.scope in scopes
        ]


def _covers(criterion: Criterion, suite: Suite) -> bool:
    if criterion is BIAS_REMOVED:
        found = [(axis.probes or {}).get("dev") for axis in suite.axes]
        return any(each and (each.pronoun_frames or each.associations) for each in found)
    domains = {domain_of(axis.name) for axis in suite.axes}
    return all(
        domains <= set(getattr(suite.prepared.get(name), "scopes", ()))
        for name in criterion.benchmarks
    )
