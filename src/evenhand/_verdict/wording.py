"""Numbers, changes and names as text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath, PureWindowsPath
from typing import Literal

from evenhand._runs.record import Budget, ModelInfo, Record, Score
from evenhand._verdict.change import flipped, rise, within_noise
from evenhand._verdict.metrics import related, score_name

Tone = Literal["good", "mixed", "bad", "neutral"]
Reply = tuple[str, str, Tone]  # a headline, its detail and its tone


@dataclass(frozen=True)
class Answer:
    question: str
    headline: str
    detail: str
    tone: Tone


def number(value: float | None, digits: int | None = None, *, signed: bool = False) -> str:
    if value is None or math.isnan(value):
        return "–"
    size = abs(value)
    if size >= 1e9:
        text = f"{size:.2g}"
    elif digits is None:
        text = f"{size:,.0f}" if size >= 100 else f"{size:.3g}"
    else:
        text = f"{size:,.{digits}f}"
    if not text.strip("0."):
        return text
    return ("−" if value < 0 else "+" if signed else "") + text


def figure(score: Score, value: float | None) -> str:
    """A value on the scale of `score`."""
    return number(value, score.about.digits)


def interval(score: Score, low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return ""
    return f"{figure(score, low)} to {figure(score, high)}"


def movement(score: Score, record: Record) -> str:
    before, after = figure(score, score.base), figure(score, score.value)
    return f"{score_name(score, record)} went from {before} to {after}"


def difference(score: Score, change: float, *, extra_digits: int = 0) -> str:
    """A change from the base: in percent for a relative metric, otherwise in its own unit."""
    if score.about.relative and score.base and score.base > 0:
        return number(rise(score, change), 1 + extra_digits, signed=True) + "%"
    digits = score.about.digits
    return number(change, None if digits is None else digits + extra_digits, signed=True)


def change_interval(score: Score) -> str:
    if score.change_low is None or score.change_high is None:
        return ""
    # One more digit, because the reader must see on which side of zero each end lies.
    ends = (difference(score, end, extra_digits=1) for end in (score.change_low, score.change_high))
    return " to ".join(ends)


def change(score: Score) -> str:
    return "" if score.base is None else difference(score, score.value - score.base)


def bias_percent(score: Score) -> str | None:
    """The change in distance from the ideal, unless a percentage would mislead."""
    if score.base is None or score.ideal is None or flipped(score) or score.about.floor:
        return None
    # A share of a base that cannot be told from the ideal is a share of noise.
    low = score.base if score.base_low is None else score.base_low
    high = score.base if score.base_high is None else score.base_high
    if low <= score.ideal <= high:
        return None
    share = abs(score.value - score.ideal) / abs(score.base - score.ideal)
    return number(100 * (share - 1), 0, signed=True) + "%"


def floor_note(score: Score, record: Record) -> str | None:
    """A sentence for a score that cannot be told from its noise floor."""
    floor = related(score, record, score.about.floor)
    if floor is None or not within_noise(score, record):
        return None
    stands = "is within" if score.value <= floor.value else "cannot be told from"
    return (
        f"The {score_name(score, record)} of {figure(score, score.value)} {stands} "
        f"the noise floor of {figure(floor, floor.value)}."
    )


def p_value(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else number(p, 3)


def odds(log_odds: float) -> str:
    ratio = math.exp(min(log_odds, 700))
    return f"{number(ratio, 1 if ratio < 10 else 0)} to 1"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def listed(parts: Sequence[str], *, most: int = 6) -> str:
    if len(parts) > most:
        parts = [*parts[: most - 1], f"{len(parts) - most + 1} more"]
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def sentences(*parts: object) -> str:
    """Join the parts that are text. The others are conditions that did not hold."""
    return " ".join(part for part in parts if isinstance(part, str))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def budget_name(budget: Budget) -> str:
    if budget.measure == "retrieval":
        return f"damage budget of {number(budget.limit)} point{'s' * (budget.limit != 1)}"
    return f"damage budget of {number(budget.limit)}%"


def adapter_name(adapter: str) -> str:
    return {"lora": "LoRA", "full": "all weights"}.get(adapter, adapter)


def short_name(model: ModelInfo) -> str:
    """A hub id whole, but only the last part of a path, or the run that it lies in."""
    for path in PurePosixPath(model.name), PureWindowsPath(model.name):
        if path.is_absolute():
            return path.parent.name if path.name == "adapter" else path.name
    return model.name
