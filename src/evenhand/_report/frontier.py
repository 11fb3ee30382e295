"""The geometry of a comparison's plots: bias removed against damage, as percentages of a frame."""

from dataclasses import dataclass
from itertools import pairwise
from math import asinh

from evenhand._report.plots import Scale
from evenhand._runs.record import Entry, Gain, Score
from evenhand._verdict.comparison import SMALL_DAMAGE, Leaderboard, damage_score, percent, plotted
from evenhand._verdict.metrics import score_name
from evenhand._verdict.wording import capital, number

TICKS = (-50, -10, -2, 0, 2, 10, 50, 200, 1000, 10**4, 10**6)
FLOOR = -100  # a method that more than doubles a bias is drawn at the edge
LINE, LETTER = 5, 1.6  # a label's height, and a letter's width, in a frame of the usual size


@dataclass(frozen=True)
class Marker:
    entry: Entry
    x: float
    y: float
    across: tuple[float, float]  # the intervals' ends
    up: tuple[float, float]
    label_y: float
    leftward: bool
    on_front: bool
    like_noise: bool
    removed: str
    ties: list[str]


@dataclass(frozen=True)
class Frontier:
    title: str
    markers: list[Marker]
    origin: tuple[float, float]
    front: str  # the points of a polyline
    noise: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def frontiers(leaderboard: Leaderboard) -> list[Frontier]:
    if not (damage_score(leaderboard.record) and leaderboard.methods):
        return []
    return [_frontier(leaderboard, score) for score in plotted(leaderboard.record)]


def _stretched(damage: float) -> float:
    """Linear near 0 and logarithmic beyond, as rises run from a tenth of a percent to thousands."""
    return asinh(damage / SMALL_DAMAGE)


def _frontier(leaderboard: Leaderboard, score: Score) -> Frontier:
    def gains(entries: list[Entry]) -> list[tuple[Gain, Gain]]:
        return [(entry.damage, entry.removed[score.key]) for entry in entries if entry.damage]

    methods, front = leaderboard.methods, leaderboard.front(score.key)
    shown = gains(methods)
    across = Scale.around(map(_stretched, [0, SMALL_DAMAGE, *(x.value for x, _ in shown)]), 0.1)
    up = Scale.around([0, 100, *(max(y.value, FLOOR) for _, y in shown)])

    def line(entries: list[Entry], *, steps: bool) -> str:
        places = sorted([(0.0, 0.0), *((x.value, y.value) for x, y in gains(entries))])
        if steps:
            places = [(x, y) for x, y in places if y >= max(b for a, b in places if a <= x)]
            corners = [(after[0], at[1]) for at, after in pairwise(places)]
            places = sorted([*places, *corners])
        # Not held to the frame, which cuts the line off instead of bending it.
        return " ".join(
            f"{100 * across.share(_stretched(x)):.2f},{100 - 100 * up.share(y):.2f}"
            for x, y in places
        )

    markers: list[Marker] = []
    for entry, (x, y) in sorted(zip(methods, shown, strict=True), key=lambda e: -e[1][1].value):
        left = across(_stretched(x.value))
        leftward = left + LETTER * len(entry.name) > 97 and left > 50
        markers.append(
            Marker(
                entry,
                left,
                up(y.value),
                (across(_stretched(x.low)), across(_stretched(x.high))),
                (up(y.low), up(y.high)),
                _free_height(up(y.value), _span(entry, left, leftward), markers),
                leftward,
                entry in front,
                leaderboard.like_noise(score.key, entry),
                f"{percent(y.value)} ({number(y.low, 0)} to {number(y.high, 0)})",
                leaderboard.ties(score.key, entry),
            )
        )
    return Frontier(
        capital(score_name(score, leaderboard.record)),
        markers,
        (across(0), up(0)),
        line(front, steps=True),
        line(leaderboard.noise, steps=False),
        [
            (across(_stretched(tick)), number(tick, 0, signed=True))
            for tick in TICKS
            if across.low <= _stretched(tick) <= across.high
        ],
        up.ticks(),
    )


def _span(entry: Entry, x: float, leftward: bool) -> tuple[float, float]:
    width = 2 + LETTER * len(entry.name)
    return (x - width, x) if leftward else (x, x + width)


def _free_height(y: float, span: tuple[float, float], placed: list[Marker]) -> float:
    """The nearest height to `y` at which a label covers no other."""
    beside = [
        marker.label_y
        for marker in placed
        for low, high in [_span(marker.entry, marker.x, marker.leftward)]
        if low < span[1] and span[0] < high
    ]
    heights = [y + LINE / 2, *(other + side * LINE for other in beside for side in (-1, 1))]
    free = [h for h in heights if 0 <= h <= 103 and all(abs(h - o) > LINE - 0.01 for o in beside)]
    return round(min(free, key=lambda height: abs(height - heights[0]), default=y), 2)
