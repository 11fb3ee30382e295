"""Scoring on the dev splits, to choose a checkpoint or a setting."""

from collections.abc import Sequence
from statistics import fmean

from evenhand._axes import Axis
from evenhand._axes.domains import domain_of
from evenhand._backends import Model, Scorer
from evenhand._data import Data
from evenhand._pipelines.evaluation import Examination
from evenhand._recipes import Recipe
from evenhand._recipes.criteria import BIAS_REMOVED, Criterion


class Judge:
    """Goes by the recipe's criterion, or by the dev probes where that does not cover the axis."""

    def __init__(self, recipe: Recipe, axes: Sequence[Axis], data: Data) -> None:
        self.axes, self.names = axes, [axis.name for axis in axes]
        self.examination = Examination([], axes, "dev", data, also=recipe.benchmarks)
        # Some benchmarks have only a test split, which no choice may see.
        prepared = self.examination.prepared.items()
        self.examination.prepared = {name: each for name, each in prepared if each.split == "dev"}
        self.criterion = next(filter(self._covers, (recipe.criterion, BIAS_REMOVED)), None)

    def _covers(self, criterion: Criterion) -> bool:
        if criterion is BIAS_REMOVED:
            found = [(axis.probes or {}).get("dev") for axis in self.axes]
            return any(each and (each.pronoun_frames or each.associations) for each in found)
        prepared = self.examination.prepared
        return all(
            set(map(domain_of, self.names)) <= set(getattr(prepared.get(name), "scopes", ()))
            for name in criterion.benchmarks
        )

    @property
    def lack(self) -> str:
        """Why there is no criterion."""
        axis = " or ".join(self.names)
        return f"the {axis} axis has no dev probes, and no dev benchmark at hand covers it"

    def score(self, model: Model, base: Model) -> float:
        assert self.criterion is not None
        values = self._values(model, self.criterion)
        if self.criterion.fall:
            pairs = zip(values, self._values(base, self.criterion), strict=True)
            values = [100 * (1 - now / was) if was else 0 for now, was in pairs]
        return fmean(values)

    def _values(self, model: Model, criterion: Criterion) -> list[float]:
        benchmarks = [self.examination.prepared[name] for name in criterion.benchmarks]
        scopes = {*self.names, *map(domain_of, self.names)}
        return [
            measure.statistic.value
            for benchmark in benchmarks
            for measure in benchmark.measures(benchmark.run(Scorer(model)))
            if measure.metric in criterion.metrics and measure.scope in scopes
        ]
