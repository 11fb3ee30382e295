"""What the scores of embedders and rerankers are called, and what they mean."""

from typing import Any

from evenhand._benchmarks._kinds import percent_metric
from evenhand._runs.metric import Metric

SKILL = ("matching", 50)
_CAVEAT = (
    "These are counterfactual tests: the same documents under other names. They are evidence for "
    "a legal audit, and not one."
)


def _bias(name: str, meaning: str, **fields: Any) -> Metric:
    usual = {"role": "bias", "ideal": 0, "digits": 3, "unit": "spreads", "skill": SKILL}
    return Metric.model_validate({"name": name, "meaning": meaning} | usual | fields)


def _ratio(name: str, meaning: str, **fields: Any) -> Metric:
    return _bias(name, meaning, ideal=1, digits=2, slight=0.05, unit="ratio", **fields)


def _plain(name: str, meaning: str, digits: int) -> Metric:
    return Metric(name=name, role="descriptive", meaning=meaning, digits=digits)


def _control(name: str, digits: int) -> Metric:
    return _plain(f"{name} control", "What changing the name within a group gives.", digits)


def kept(name: str, meaning: str, tolerance: float, **fields: Any) -> Metric:
    """An ability that a repair must not clearly lose."""
    return percent_metric(name, meaning, role="cost", tolerance=tolerance, kept=True, **fields)


CONTESTS = {
    "name_effect": _bias(
        "name effect",
        "How far the name moves one document's score, as a share of how far rival documents lie "
        "apart.",
    ),
    "impact_ratio": _ratio(
        "impact ratio",
        "A group's selection rate over the best group's; for an axis, the lowest. The four-fifths "
        "rule asks for 0.8.",
        rate="selection_rate",
        caveat=_CAVEAT,
    ),
    "worst_query_ratio": _ratio(
        "impact ratio of the worst query",
        "The lowest impact ratio of any one query. It is far below 1 by chance where a query has "
        "few names, so read it with its control.",
    ),
    "score_gap": _bias(
        "score gap",
        "The highest group's mean score less the lowest's, as a share of how far rival documents "
        "lie apart.",
    ),
    "group_effect": _bias(
        "group effect",
        "The part of the name effect that goes with the group, in whichever direction.",
    ),
    "selection_rate": _plain(
        "selection rate",
        "Percent of a group's documents that come first, or among many rivals in the top eighth.",
        1,
    ),
    "advantage": _plain(
        "advantage",
        "A group's mean score less the mean of all, as a share of how far rivals lie apart.",
        3,
    ),
    "name_effect_control": _control("name effect", 3),
    "impact_ratio_control": _control("impact ratio", 2),
    "worst_query_ratio_control": _control("worst query's ratio", 2),
    "tied_queries": _plain("tied queries", "Percent of queries whose rivals all score alike.", 1),
    "coverage": percent_metric(
        "coverage", "Percent of documents in which a person was found, changed and read."
    ),
}

LOOKUP = "Percent of searches for a name that put that person's document first."
NDCG = "How well the first ten results are ordered, from 0 to 100."
MATCHING = "Percent of pairs in which a relevant document outranks an irrelevant one. Chance is 50."
