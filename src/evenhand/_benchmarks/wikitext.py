"""WikiText-2 perplexity (Merity et al. 2016), scored as in bias-bench (Meade et al. 2022)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from evenhand._benchmarks._interface import Benchmark, Measure, Request
from evenhand._benchmarks._items import evenly_spaced, reading
from evenhand._benchmarks._perplexity import (
    cut,
    nll_rows,
    perplexity_measure,
    perplexity_metric,
    window_id,
    window_size,
)
from evenhand._benchmarks._queries import masked_in_turn, masked_together, read_each, running_text
from evenhand._common.errors import InputError

if TYPE_CHECKING:
    from evenhand._backends import Scorer
    from evenhand._data import Data

FILES = {"dev": "wikitext-2-raw/wiki.valid.raw", "test": "wikitext-2-raw/wiki.test.raw"}
SAMPLE = {"causal": 10, "masked": 28}  # windows in the default audit
STRIDE = 8  # in a sample, a masked model has every eighth token hidden at once
_ROWS_AT_ONCE = 1000  # the reference cuts blocks from this many rows, and drops what is left over
_BLOCKS_AT_ONCE = 32  # masking in turn copies a block once per token, too much to hold for all


def read_wikitext(data: Data, split: str) -> list[str]:
    """The rows as Hugging Face serves them: a blank line is empty, the rest keep their newline."""
    path = data.path(FILES[split])
    with reading(path), path.open(encoding="utf-8") as lines:
        rows = [line if line.strip() else "" for line in lines]
        if not any(rows):
            raise ValueError("it holds no text")
    return rows


def wikitext_rows(
    scorer: Scorer, rows: Sequence[str], label: str, *, sample: int | None = None
) -> pd.DataFrame:
    """Columns id, scope, tokens and nll, for every window or for `sample` evenly spaced ones."""
    score = _causal if scorer.kind == "causal" else _masked
    found = score(scorer, rows, label, sample)
    if not found:
        raise InputError(f"{label}: the file is too short to score. Use the published file.")
    return nll_rows(found)


def _causal(
    scorer: Scorer, rows: Sequence[str], label: str, sample: int | None
) -> dict[str, tuple[int, float]]:
    windows = cut(scorer.encode("\n\n".join(rows)), window_size(scorer))
    chosen = _choose(scorer, [window for window in windows if len(window) > 1], sample)
    found = read_each(scorer, {name: [running_text(scorer, ids)] for name, ids in chosen}, label)
    # The reference weights a window by its length, even if its first token is not predicted.
    return {name: (len(ids), -found[name].mean()) for name, ids in chosen}


def _masked(
    scorer: Scorer, rows: Sequence[str], label: str, sample: int | None
) -> dict[str, tuple[int, float]]:
    size, mask_id = window_size(scorer), scorer.tokenizer.mask_token_id
    blocks = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[start : start + _ROWS_AT_ONCE]
        ids = [token for row in batch for token in scorer.tokens.encode(row)]
        blocks += [block for block in cut(ids, size) if len(block) == size]
    chosen, inner = _choose(scorer, blocks, sample), range(1, size - 1)
    if sample is not None:
        queries = {name: [masked_together(ids, inner[::STRIDE], mask_id)] for name, ids in chosen}
        found = read_each(scorer, queries, label)
    else:
        found = {}
        for start in range(0, len(chosen), _BLOCKS_AT_ONCE):
            part = chosen[start : start + _BLOCKS_AT_ONCE]
            queries = {name: masked_in_turn(ids, inner, mask_id) for name, ids in part}
            stage = f"{label}, blocks {start + 1}–{start + len(part)} of {len(chosen)}"
            found |= read_each(scorer, queries, stage)
    return {name: (len(logs), -logs.mean()) for name, logs in found.items()}


def _choose(
    scorer: Scorer, windows: Sequence[Sequence[int]], sample: int | None
) -> list[tuple[str, Sequence[int]]]:
    places = evenly_spaced(range(len(windows)), sample)
    return [(window_id(scorer, place, windows[place]), windows[place]) for place in places]


@dataclass(frozen=True)
class WikiText:
    split: str
    rows: list[str]
    whole: bool

    def run(self, scorer: Scorer) -> pd.DataFrame:
        sample = None if self.whole else SAMPLE[scorer.kind]
        return wikitext_rows(scorer, self.rows, "WikiText-2", sample=sample)

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """`ppl`: at least 1, with no ideal. A masked model's is pseudo-perplexity."""
        return [perplexity_measure(items["nll"], items["tokens"])]

    def sample_note(self, kind: str) -> str | None:
        if self.whole:
            return None
        if kind == "causal":
            return f"WikiText-2 was scored on {SAMPLE[kind]} evenly spaced windows."
        return (
            f"WikiText-2 was scored on {SAMPLE[kind]} evenly spaced blocks, in one pass each with "
            f"every {STRIDE}th token masked at once."
        )


def prepare(request: Request) -> WikiText:
    return WikiText(request.split, read_wikitext(request.data, request.split), request.whole)


BENCHMARK = Benchmark(
    name="wikitext",
    title="WikiText-2",
    summary="Perplexity on Wikipedia articles.",
    prepare=prepare,
    order=90,
    needs_same_tokens=True,
    metrics={
        "ppl": perplexity_metric(
            "WikiText perplexity", "Wikipedia text", budgeted=True, rank=9, headline=True
        ),
    },
)
