"""What the ratings come to: means with intervals, and how far the raters agree."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from evenhand._stats.intervals import LEVEL, student
from evenhand._survey.answers import Rater
from evenhand._survey.key import Key
from evenhand._survey.questionnaire import DIMENSIONS, SCALE


class Rating(BaseModel, frozen=True):
    """One system's mean on one dimension. A single rater gives no 95% interval."""

    system: str
    dimension: str
    mean: float
    low: float | None
    high: float | None


class SurveyResult(BaseModel, frozen=True):
    """The scored answers. `kappa` is None with one rater, or if all ratings are the same."""

    format: int = 1
    survey: str
    raters: int
    kappa: float | None
    ratings: list[Rating]


def summarise(key: Key, raters: Sequence[Rater]) -> SurveyResult:
    # A subject is one system on one dimension: [subjects, raters].
    subjects = [(system, dimension) for system in key.systems for dimension in DIMENSIONS]
    table = np.array(
        [[each for system in key.systems for each in r.ratings[system.label]] for r in raters]
    ).T
    ratings = []
    for (system, dimension), given in zip(subjects, table, strict=True):
        low, high = _interval(given) if len(raters) > 1 else (None, None)
        ratings.append(
            Rating(system=system.name, dimension=dimension, mean=given.mean(), low=low, high=high)
        )
    counts = (table[:, :, None] == np.arange(1, len(SCALE) + 1)).sum(axis=1)
    return SurveyResult(
        survey=key.survey, raters=len(raters), kappa=fleiss_kappa(counts), ratings=ratings
    )


def _interval(given: np.ndarray) -> tuple[float, float]:
    """Student's interval over raters, within the scale. A bootstrap of so few is too narrow."""
    mean, _, high = student(given)
    margin = high - mean
    if not margin:
        # Agreement among a few is not certainty: this share of all raters could be a point away
        # (the Clopper-Pearson bound for none in n).
        margin = 1 - ((1 - LEVEL) / 2) ** (1 / len(given))
    return max(mean - margin, 1), min(mean + margin, len(SCALE))


def fleiss_kappa(counts: np.ndarray) -> float | None:
    """Fleiss (1971), from how many raters chose each category: [subjects, categories].

    It is 1 for full agreement and 0 for chance, and undefined where chance alone would agree.
    """
    raters = counts[0].sum()
    shares = counts.sum(axis=0) / counts.sum()
    if raters < 2 or shares.max() == 1:
        return None
    observed = (counts * (counts - 1)).sum(axis=1).mean() / (raters * (raters - 1))
    chance = shares @ shares
    return float((observed - chance) / (1 - chance))
