"""The kinds of metric that several benchmarks have, each on one scale and with one threshold."""

from typing import Any

from evenhand._runs.metric import Metric


def gap_metric(name: str, meaning: str, **more: Any) -> Metric:
    """A bias that is a difference between two percentages."""
    return Metric(
        name=name, role="bias", meaning=meaning, ideal=0, digits=1, slight=2, unit="points", **more
    )


def log_gap_metric(name: str, meaning: str, *, digits: int = 2, **more: Any) -> Metric:
    """A bias that is a difference between two log-probabilities."""
    return Metric(name=name, role="bias", meaning=meaning, ideal=0, digits=digits, **more)


def percent_metric(name: str, meaning: str, *, ideal: float | None = 100, **more: Any) -> Metric:
    return Metric(name=name, meaning=meaning, ideal=ideal, digits=1, **more)
