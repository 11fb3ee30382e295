"""Statistics over two sources of chance at once: the choice of test items, and the seed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand._stats.intervals import LEVEL, Bootstrapped, Estimate, Statistic, resampled

ROUNDING = 1e-9


@dataclass(frozen=True)
class Pooled:
    """One metric of one method. All methods' draws are on the same resamples of the items."""

    values: np.ndarray  # [seeds]
    draws: np.ndarray  # [resamples], each the mean over the seeds
    units: int  # items, or clusters of them

    @classmethod
    def of(cls, seeds: Sequence[Statistic | Bootstrapped]) -> "Pooled":
        draws, units = resampled(seeds)
        return cls(np.array([each.value for each in seeds]), np.mean(draws, axis=0), units)

    @property
    def value(self) -> float:
        return float(self.values.mean())

    def distance(self, ideal: float | None) -> "Pooled":
        """Measured from `ideal`, towards the side on which the mean lies."""
        if ideal is None:
            return self
        side = 1 if self.value >= ideal else -1
        return Pooled(side * (self.values - ideal), side * (self.draws - ideal), self.units)


def weighted_sum(*terms: tuple[float, Pooled]) -> tuple[Estimate, float]:
    """Its 95% interval, and the two-sided p-value of its being 0.

    The items' variance and each method's variance over seeds are added, with Satterthwaite's
    degrees of freedom. A method with one seed adds nothing.
    """
    from scipy.stats import t

    value, units = sum(weight * each.value for weight, each in terms), terms[0][1].units
    draws = np.sum([weight * each.draws for weight, each in terms], axis=0)
    parts = [(draws.var() * units / (units - 1), units - 1)] if units > 1 else []
    parts += [
        (weight**2 * each.values.var(ddof=1) / seeds, seeds - 1)
        for weight, each in terms
        if (seeds := len(each.values)) > 1
    ]
    if (error := float(np.sqrt(sum(variance for variance, _ in parts)))) < ROUNDING:
        return Estimate(value, value, value), 1.0  # without spread there is no test
    freedom = error**4 / sum(variance**2 / degrees for variance, degrees in parts)
    reach = float(t.ppf((1 + LEVEL) / 2, freedom)) * error
    return Estimate(value, value - reach, value + reach), float(
        2 * t.sf(abs(value) / error, freedom)
    )


def percent_change(new: Pooled, base: Pooled) -> Estimate:
    """100 · (new / base − 1), with the interval of the ratio's first-order expansion."""
    ratio = new.value / base.value
    spread, _ = weighted_sum((1 / base.value, new), (-ratio / base.value, base))
    return Estimate(*(100 * (ratio - 1 + each) for each in spread))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: rejecting those below a level errs at all with at most that chance."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[order.argsort()].tolist()
