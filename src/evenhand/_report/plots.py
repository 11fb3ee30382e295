"""The geometry of the plots, as percentages of their frames.

The templates draw them in HTML and CSS. Unlike text in a scaled picture, labels then keep their
size on a phone, follow the colour scheme, and are escaped like any other text.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from evenhand._runs.metric import Role
from evenhand._runs.record import Record, Score
from evenhand._verdict import wording
from evenhand._verdict.change import direction, overshot, significant
from evenhand._verdict.groups import Groups
from evenhand._verdict.metrics import (
    in_order,
    leading,
    metric_name,
    related,
    scope_name,
    score_name,
)

_MOST_ROWS = 10


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float | None], margin: float = 0.06) -> "Scale":
        finite = [value for value in values if value is not None and math.isfinite(value)] or [0]
        low, high = min(finite), max(finite)
        if low == high:
            return cls(low, low + (abs(low) or 1))
        pad = (high - low) * margin
        return cls(low - pad, high + pad)

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def __call__(self, value: float) -> float:
        return round(100 * min(1, max(0, self.share(value))), 2)

    def ticks(self) -> list[tuple[float, str]]:
        """Up to five round values, with their places."""
        rough = (self.high - self.low) / 5
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor > rough)
        digits = max(0, -math.floor(math.log10(step)))
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        # Long rows of zeros would not fit beside a plot.
        tiny = digits > 4 and max(self.high, -self.low) < 1e-4
        return [
            (self(count * step), wording.number(count * step, None if tiny else digits))
            for count in counts
        ]


@dataclass(frozen=True)
class Mark:
    at: float
    low: float
    high: float
    text: str


@dataclass(frozen=True)
class Dumbbell:
    """One line of a plot: the model's mark, and the base model's beside it."""

    label: str
    now: Mark
    base: Mark | None
    origin: float | None  # the ideal, or the foot of a bar
    change: str = ""
    direction: str = ""


@dataclass(frozen=True)
class Plot:
    title: str
    note: str
    rows: list[Dumbbell]
    ticks: list[tuple[float, str]]
    source: str = ""
    sides: tuple[str, str] | None = None  # what left and right of the origin mean


def overview(record: Record, role: Role) -> list[Dumbbell]:
    """Bars from the ideal for a bias and from zero for a cost, so a small change looks small.

    Each pair has its own scale.
    """
    scores = leading(record, role)
    feet = [(score.ideal or 0) if role == "bias" else 0 for score in scores]
    spans = [
        Scale.around([0, *(value - foot for value in _values(score))], margin=0)
        for score, foot in zip(scores, feet, strict=True)
    ]
    reaches = [max(span.high, -span.low) for span in spans]
    if record.base is None:  # a lone bar says something only beside the others
        units = [score.about.unit for score in scores]
        reaches = [
            max(reach for reach, other in zip(reaches, units, strict=True) if other == unit)
            for unit in units
        ]
    # Every row leaves the same room for negative values, so that the zeros line up.
    room = min((span.low / reach for span, reach in zip(spans, reaches, strict=True)), default=0)
    return [
        _dumbbell(score, score_name(score, record), Scale(foot + room * reach, foot + reach), foot)
        for score, foot, reach in zip(scores, feet, reaches, strict=True)
    ]


def score_plots(record: Record, role: Role) -> list[Plot]:
    """One plot per metric, with a row per scope."""
    metrics: dict[tuple[str, str], list[Score]] = {}
    groups = Groups.of(record)
    tabled = {group for each in groups.scopes.values() for group in each} if groups else ()
    for score in in_order(record.scores):
        if groups and score.benchmark == groups.benchmark and score.scope in tabled:
            continue
        if score.about.role == role and math.isfinite(score.value):
            metrics.setdefault((score.benchmark, score.metric), []).append(score)
    return [_score_plot(record, scores) for scores in metrics.values()]


def _score_plot(record: Record, scores: list[Score]) -> Plot:
    first = scores[0]
    metric = first.about
    note = metric.meaning
    if len(scores) > _MOST_ROWS:
        leaders = leading(record, metric.role)
        note += f" The score table has all {len(scores)} rows."
        scores = sorted(
            scores,
            key=lambda s: (s not in leaders, s.value if s.base is None else -abs(s.value - s.base)),
        )[:_MOST_ROWS]
    floors = [related(score, record, metric.floor) for score in scores]
    if figures := [wording.figure(floor, floor.value) for floor in floors if floor]:
        note += f" Sampling alone gives about {wording.listed(figures)}."
    # A ceiling such as 100% would squeeze the intervals, which are what the plot is for.
    ideal = None if metric.role == "cost" or first.ideal == 100 else first.ideal
    scale = Scale.around([ideal, *(value for score in scores for value in _values(score))])
    return Plot(
        title=metric_name(first, record),
        note=note.strip(),
        rows=[_dumbbell(score, scope_name(score), scale, ideal) for score in scores],
        ticks=scale.ticks(),
        source=first.about.benchmark,
    )


def _values(score: Score) -> list[float]:
    figures = score.value, score.low, score.high, score.base, score.base_low, score.base_high
    return [figure for figure in figures if figure is not None]


def _dumbbell(score: Score, label: str, scale: Scale, origin: float | None) -> Dumbbell:
    def mark(value: float, *ends: float | None) -> Mark:
        low, high = (value if end is None or math.isnan(end) else end for end in ends)
        return Mark(scale(value), scale(low), scale(high), wording.figure(score, value))

    role = score.about.role
    judged = direction(score) if role in ("bias", "cost") else "moved"
    if judged == "better" and overshot(score):
        judged = "crossed"
    return Dumbbell(
        label=label,
        now=mark(score.value, score.low, score.high),
        base=None if score.base is None else mark(score.base, score.base_low, score.base_high),
        origin=None if origin is None else scale(origin),
        change=(role == "bias" and wording.bias_percent(score)) or wording.change(score),
        direction=judged if significant(score) else "unclear",
    )
