"""Judging one score against its base and its ideal."""

from typing import Literal

from evenhand._runs.record import Record, Score
from evenhand._verdict.metrics import related

ALPHA = 0.05

# "crossed" is a real change that ends about as far from the ideal, on its other side.
Direction = Literal["better", "worse", "crossed", "unclear"]


def significant(score: Score) -> bool:
    """The interval and the test can disagree near the threshold, so a claim needs both."""
    evidence = []
    if score.change_low is not None and score.change_high is not None:
        evidence.append(score.change_low > 0 or score.change_high < 0)
    if score.p is not None:
        evidence.append(score.p < ALPHA)
    return bool(evidence) and all(evidence)


def off_ideal(score: Score) -> bool:
    return score.ideal is not None and (score.low > score.ideal or score.high < score.ideal)


def within_noise(score: Score, record: Record) -> bool:
    """Whether sampling alone could give this score. Its interval never reaches the ideal."""
    floor = related(score, record, score.about.floor)
    return floor is not None and min(score.low, score.value) <= floor.high


def between_noises(score: Score, record: Record) -> bool:
    """Whether both models are at their noise floors, so that any change is one of noise."""
    floor = related(score, record, score.about.floor)
    if floor is None or floor.base_high is None or score.base_low is None:
        return False
    return score.base_low <= floor.base_high and within_noise(score, record)


def is_slight(score: Score) -> bool:
    return abs(score.value - (score.ideal or 0)) < score.about.slight


def biased(score: Score, record: Record) -> bool:
    return off_ideal(score) and not within_noise(score, record)


def flipped(score: Score) -> bool:
    if score.base is None or score.ideal is None:
        return False
    return (score.value - score.ideal) * (score.base - score.ideal) < 0


def overshot(score: Score) -> bool:
    return flipped(score) and off_ideal(score)


def rise(score: Score, change: float | None = None) -> float:
    """A change, by default the measured one, in percent of the base score."""
    assert score.base
    return 100 * (score.value - score.base if change is None else change) / score.base


def loss(score: Score, change: float | None = None) -> float:
    """What a change in a cost metric takes away, in the unit of its tolerance."""
    assert score.base is not None
    change = score.value - score.base if change is None else change
    if score.about.relative:
        change = rise(score, change) if score.base > 0 else 0
    return change if score.about.worse == "higher" else -change


def largest_loss(score: Score) -> float:
    """The worst that the change's interval allows."""
    return max(loss(score, score.change_low), loss(score, score.change_high))


def direction(score: Score) -> Direction:
    if score.base is None or not significant(score):
        return "unclear"
    if score.about.role == "cost":
        return "worse" if loss(score) > 0 else "better"
    if score.ideal is None:
        return "unclear"
    before, after = abs(score.base - score.ideal), abs(score.value - score.ideal)
    # The paired test compares signed values. Across the ideal it says nothing about distance.
    mirror_image = 2 * score.ideal - score.base
    if flipped(score) and score.low <= mirror_image <= score.high:
        return "crossed" if off_ideal(score) else "unclear"
    return "better" if after < before else "worse"
