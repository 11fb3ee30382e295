"""Perplexity on any text, as rows that can be resampled and paired."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evenhand._benchmarks._interface import ALL, Measure
from evenhand._benchmarks._queries import masked_together, read_each, running_text
from evenhand._common.errors import InputError
from evenhand._runs.metric import Metric
from evenhand._stats.intervals import Statistic

if TYPE_CHECKING:
    from evenhand._backends import Scorer

PASSES = 6  # a masked model reads each text this often, with a different sixth of it hidden


def window_size(scorer: Scorer) -> int:
    """How many tokens are read at once, as in bias-bench: 992 for GPT-2 and 512 for BERT.

    A prefix shortens the windows only where they no longer fit beside it.
    """
    if scorer.kind == "masked":
        return min(scorer.context, 512)
    full = min(scorer.full_context, 1024)
    # The last token is only predicted, which leaves room for one start token.
    return min(max(full - 32, full // 2), scorer.context - len(scorer.tokens.opening[1:]))


def cut(ids: Sequence[int], size: int) -> list[Sequence[int]]:
    return [ids[start : start + size] for start in range(0, len(ids), size)]


def window_id(scorer: Scorer, place: object, ids: Sequence[int]) -> str:
    """An id that two models share only if they are asked about the same tokens in the same way."""
    checksum = zlib.crc32(np.asarray(ids, dtype="<i8").tobytes())
    return f"{scorer.kind}-{place}-{checksum:08x}"


def nll_rows(rows: Mapping[str, tuple[int, float]]) -> pd.DataFrame:
    """The table for each window's id, weight in tokens and mean negative log-likelihood."""
    cells = [(name, ALL, tokens, nll) for name, (tokens, nll) in rows.items()]
    return pd.DataFrame(cells, columns=["id", "scope", "tokens", "nll"])


def perplexity_rows(scorer: Scorer, texts: Iterable[str], label: str) -> pd.DataFrame:
    """Columns id, scope, tokens, nll and text: a row per text, or per window of a long one.

    A causal model predicts all tokens, but for the first if its tokenizer adds no start token. A
    masked model predicts all, a sixth at a time, which approximates pseudo-perplexity.
    """
    masked = scorer.kind == "masked"
    before, after = (scorer.tokens.opening, scorer.tokens.closing) if masked else ((), ())
    size = window_size(scorer) - len(before) - len(after)
    queries, shown = {}, {}
    for number, text in enumerate(texts):
        windows = cut(scorer.encode(text), size)
        for part, window in enumerate(windows):
            name = window_id(scorer, f"{number}.{part}", window)
            if masked:
                ids = scorer.tokens.framed(window)
                positions = range(len(before), len(before) + len(window))
                queries[name] = [
                    masked_together(ids, positions[first::PASSES], scorer.tokenizer.mask_token_id)
                    for first in range(min(PASSES, len(window)))
                ]
            elif (query := running_text(scorer, window)).targets:
                queries[name] = [query]
            shown[name] = text if len(windows) == 1 else scorer.tokenizer.decode(window)
    if not queries:
        raise InputError(f"{label}: the text is too short to measure perplexity. Give more text.")
    found = read_each(scorer, queries, label)
    rows = nll_rows({name: (len(logs), -logs.mean()) for name, logs in found.items()})
    return rows.assign(text=rows["id"].map(shown))


def perplexity_measure(nll: pd.Series, tokens: pd.Series) -> Measure:
    """exp of the mean NLL per token. At least 1; it has no ideal, and is read against the base."""
    return Measure(ALL, "ppl", Statistic(nll, weights=tokens, finish=np.exp))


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
