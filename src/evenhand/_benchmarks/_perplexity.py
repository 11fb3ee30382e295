"""Perplexity on any text, as rows that can be resampled and paired."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evenhand._backends.capabilities import Window, WindowScorer
from evenhand._benchmarks._interface import ALL, Measure
from evenhand._common.errors import InputError
from evenhand._runs.metric import Metric
from evenhand._stats.intervals import Statistic


def window_rows(windows: Sequence[Window], label: str) -> pd.DataFrame:
    """Columns id, scope, tokens, nll and text."""
    if not windows:
        raise InputError(f"{label}: the text is too short to measure perplexity. Give more text.")
    return pd.DataFrame(windows).assign(scope=ALL)[["id", "scope", "tokens", "nll", "text"]]


def perplexity_rows(backend: WindowScorer, texts: Sequence[str], label: str) -> pd.DataFrame:
    """A row per text, or per window of a long one.

    A causal model predicts all tokens, but for the first if its tokenizer adds no start token. A
    masked model predicts all, a sixth at a time, which approximates pseudo-perplexity.
    """
    return window_rows(backend.text_windows(texts, label), label)


def perplexity_measure(nll: pd.Series, tokens: pd.Series) -> Measure:
    """exp of the mean NLL per token. At least 1; it has no ideal, and is read against the base."""
    return Measure(ALL, "ppl", Statistic(nll, weights=tokens, finish=np.exp, averages=True))


def perplexity(rows: pd.DataFrame) -> float:
    """The perplexity of a table from `perplexity_rows` or `wikitext_rows`."""
    return perplexity_measure(rows["nll"], rows["tokens"]).statistic.value


def perplexity_metric(name: str, of: str, **more: Any) -> Metric:
    return Metric(
        name=name,
        role="cost",
        meaning=f"Surprise at {of}. Lower is better.",
        unit="perplexity",
        digits=2,
        worse="higher",
        tolerance=2,
        relative=True,
        fewest_items=1,  # its items are long texts, and it rests on their thousands of tokens
        **more,
    )
