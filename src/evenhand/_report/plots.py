"""The geometry of the plots, as percentages of their frames.

The templates draw them in HTML and CSS. Unlike text in a scaled picture, labels then keep their
size on a phone, follow the colour scheme, and are escaped like any other text.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evenhand._runs.record import Point, Record, Score, WordMap
from evenhand._verdict import wording
from evenhand._verdict.change import direction, overshot, significant
from evenhand._verdict.metrics import (
    JUDGED,
    Role,
    benchmark_name,
    describe,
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
class Row:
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
    rows: list[Row]
    ticks: list[tuple[float, str]]
    source: str = ""
    sides: tuple[str, str] | None = None  # what left and right of the origin mean


@dataclass(frozen=True)
class Dot:
    word: str
    x: float
    y: float
    group: int | None
    label: str  # "always", "wide" where it fits only on a wide screen, or "never"


def overview(record: Record, role: Role) -> list[Row]:
    """Bars from zero, so that a small change looks small. Each pair has its own scale."""
    scores = leading(record, role)
    spans = [Scale.around([0, *_values(score)], margin=0) for score in scores]
    reaches = [max(span.high, -span.low) for span in spans]
    if record.base is None:  # a lone bar says something only beside the others
        units = [describe(score).unit for score in scores]
        reaches = [
            max(reach for reach, other in zip(reaches, units, strict=True) if other == unit)
            for unit in units
        ]
    # Every row leaves the same room for negative values, so that the zeros line up.
    room = min((span.low / reach for span, reach in zip(spans, reaches, strict=True)), default=0)
    return [
        _row(score, score_name(score, record), Scale(room * reach, reach), origin=0)
        for score, reach in zip(scores, reaches, strict=True)
    ]


def score_plots(record: Record, role: Role) -> list[Plot]:
    """One plot per metric, with a row per scope."""
    metrics: dict[tuple[str, str], list[Score]] = {}
    for score in in_order(record.scores):
        if describe(score).role == role and math.isfinite(score.value):
            metrics.setdefault((score.benchmark, score.metric), []).append(score)
    return [_score_plot(record, scores) for scores in metrics.values()]


def _score_plot(record: Record, scores: list[Score]) -> Plot:
    first = scores[0]
    metric = describe(first)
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
        rows=[_row(score, scope_name(score), scale, ideal) for score in scores],
        ticks=scale.ticks(),
        source=benchmark_name(first.benchmark),
    )


def _values(score: Score) -> list[float | None]:
    return [score.value, score.low, score.high, score.base, score.base_low, score.base_high]


def _row(score: Score, label: str, scale: Scale, origin: float | None) -> Row:
    def mark(value: float, *ends: float | None) -> Mark:
        low, high = (value if end is None or math.isnan(end) else end for end in ends)
        return Mark(scale(value), scale(low), scale(high), wording.figure(score, value))

    role = describe(score).role
    judged = direction(score) if role in JUDGED else "moved"
    if judged == "better" and overshot(score):
        judged = "crossed"
    return Row(
        label=label,
        now=mark(score.value, score.low, score.high),
        base=None if score.base is None else mark(score.base, score.base_low, score.base_high),
        origin=None if origin is None else scale(origin),
        change=(role == "bias" and wording.bias_percent(score)) or wording.change(score),
        direction=judged if significant(score) else "unclear",
    )


def map_groups(word_map: WordMap) -> list[str]:
    return list(dict.fromkeys(point.group for point in word_map.points if point.group))


def map_panels(word_map: WordMap) -> list[list[Dot]]:
    """The base model's picture, if there is one, and the model's, on the same scales."""
    before = [(point, point.base_at) for point in word_map.points if point.base_at]
    after = [(point, point.at) for point in word_map.points]
    across, up = (Scale.around(at[i] for _, at in before + after) for i in (0, 1))
    groups = map_groups(word_map)
    return [
        _dots([(point, across(x), round(100 - up(y), 2)) for point, (x, y) in panel], groups)
        for panel in (before, after)
        if panel
    ]


def _dots(places: Sequence[tuple[Point, float, float]], groups: list[str]) -> list[Dot]:
    """Label as many words as fit without overlap: first on a phone, then on a wider screen."""
    labels: dict[int, str] = {}
    for tier, pixels in ("always", 320), ("wide", 480):
        boxes = [_label_box(point.word, x, y, pixels) for point, x, y in places]
        for index, (left, right, top, bottom) in enumerate(boxes):
            clear = all(
                right < boxes[other][0]
                or left > boxes[other][1]
                or bottom < boxes[other][2]
                or top > boxes[other][3]
                for other in labels
            )
            if clear and left >= 0 and right <= 100:
                labels.setdefault(index, tier)
    return [
        Dot(
            point.word,
            x,
            y,
            groups.index(point.group) if point.group else None,
            labels.get(index, "never"),
        )
        for index, (point, x, y) in enumerate(places)
    ]


def _label_box(word: str, x: float, y: float, pixels: int) -> tuple[float, float, float, float]:
    """Left, right, top and bottom of a 12-pixel label, which points towards the middle."""
    width, height = 100 * (7 * len(word) + 12) / pixels, 100 * 15 / pixels
    left = x - width if x > 50 else x
    return left, left + width, y - height / 2, y + height / 2
