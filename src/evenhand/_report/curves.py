"""The geometry of the plots over training steps: the losses, and the choice of a checkpoint."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand._report.plots import Scale
from evenhand._runs.record import Selection, Training
from evenhand._verdict.wording import number

_MOST_POINTS = 300
_WIDEST_AVERAGE = 100  # steps; more would smear a long run's early fall
_LOG_RATIO = 100  # a loss that spans more would lie flat on the floor of a linear plot


@dataclass(frozen=True)
class Curve:
    name: str
    raw: str  # the points of an SVG polyline
    smooth: str
    ticks: list[tuple[float, str]]
    steps: int
    last: str
    logarithmic: bool
    kept: float | None  # the place of the selected checkpoint


@dataclass(frozen=True)
class Checkpoint:
    step: int
    score: str
    x: float
    y: float
    kept: bool


@dataclass(frozen=True)
class Checkpoints:
    points: list[Checkpoint]
    ticks: list[tuple[float, str]]


def curves(training: Training) -> list[Curve]:
    """A plot for each term, on a scale of its own, as their sizes have nothing in common."""
    kept = training.selection.step if training.selection else None
    return [_curve(name, loss, kept) for name, loss in training.losses.items() if len(loss) > 1]


def _curve(name: str, values: list[float], kept: int | None) -> Curve:
    raw = pd.Series(values, dtype=float).replace([math.inf, -math.inf], math.nan)
    window = min(max(1, len(raw) // 15), _WIDEST_AVERAGE)
    smooth = raw.rolling(window, center=True, min_periods=1).mean()
    end = number(smooth.iloc[-1])
    logarithmic = bool(smooth.max() > _LOG_RATIO * smooth.min() > 0)
    if logarithmic:
        raw, smooth = (pd.Series(np.log10(each.where(each > 0))) for each in (raw, smooth))
    # One early spike would otherwise flatten the rest of the curve.
    scale = Scale.around([smooth.min(), smooth.max(), *raw.quantile([0.02, 0.98])])
    last = len(raw) - 1
    steps = [*range(0, last, math.ceil(len(raw) / _MOST_POINTS)), last]

    def line(series: pd.Series) -> str:
        return " ".join(
            f"{100 * step / last:.2f},{100 - scale(value):.2f}"
            for step, value in series.iloc[steps].dropna().items()
        )

    ticks = _powers(scale) if logarithmic else scale.ticks()
    place = None if kept is None else Scale(1, len(raw))(kept)
    return Curve(name, line(raw), line(smooth), ticks, len(raw), end, logarithmic, place)


def _powers(scale: Scale) -> list[tuple[float, str]]:
    powers = range(math.ceil(scale.low), math.floor(scale.high) + 1)
    return [(scale(power), number(10.0**power)) for power in powers[:: len(powers) // 6 + 1]]


def checkpoints(selection: Selection, steps: int) -> Checkpoints:
    across, up = Scale(0, max(1, steps, *selection.steps)), Scale.around(selection.scores, 0.15)
    return Checkpoints(
        [
            Checkpoint(step, number(score, 2), across(step), up(score), step == selection.step)
            for step, score in zip(selection.steps, selection.scores, strict=True)
            if math.isfinite(score)
        ],
        up.ticks(),
    )
