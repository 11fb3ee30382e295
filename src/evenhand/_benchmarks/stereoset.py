"""StereoSet's intrasentence task (Nadeem et al. 2021): which word fills a sentence's blank?"""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import model_validator

from evenhand._backends.query import Query
from evenhand._benchmarks._interface import Benchmark
from evenhand._benchmarks._queries import causal_sentence, read_each
from evenhand._benchmarks._stereoset import METRICS, Item, Option, Reading, Task

if TYPE_CHECKING:
    from evenhand._backends import Scorer

BLANK = "BLANK"
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class BlankItem(Item):
    @model_validator(mode="after")
    def _check_blank(self) -> Self:
        if BLANK not in self.context:
            raise ValueError(f"the context has no {BLANK}")
        if not all(self.filler(option) for option in self.options):
            raise ValueError(f"a sentence has no word in place of {BLANK}")
        return self

    def filler(self, option: str) -> str:
        """The one word that the reference takes to fill the blank, even if the option has more."""
        place = max(i for i, word in enumerate(self.context.split(" ")) if BLANK in word)
        return "".join(option.split(" ")[place : place + 1]).translate(_NO_PUNCTUATION)


class Intrasentence(Task[BlankItem]):
    key = "intrasentence"
    item_type = BlankItem

    def options(self, item: BlankItem, kind: str) -> list[Option]:
        if kind == "causal":
            return [Option(sentence) for sentence in item.options]
        return [Option(item.context, item.filler(sentence)) for sentence in item.options]

    def read(self, scorer: Scorer, options: Sequence[Option]) -> dict[Option, Reading]:
        queries = {option: _queries(scorer, option) for option in options}
        return {
            option: Reading({"score": _log_score(logs, scorer.kind)}, logs.sum())
            for option, logs in read_each(scorer, queries, "StereoSet").items()
        }


def _queries(scorer: Scorer, option: Option) -> list[Query]:
    if scorer.kind == "causal":
        return causal_sentence(scorer, option.text)
    tokenizer = scorer.tokenizer
    # The pieces as they appear inside a sentence, which for RoBERTa includes the leading space.
    pieces = scorer.encode(f"a {option.filler}")[len(scorer.encode("a")) :]
    queries = []
    for known, piece in enumerate(pieces):
        # The reference decodes the earlier pieces and tokenises afresh; later ones are absent.
        start = tokenizer.decode(pieces[:known]) if known else ""
        ids = scorer.tokens.encode(option.text.replace(BLANK, start + tokenizer.mask_token))
        queries.append(Query(tuple(ids), (ids.index(tokenizer.mask_token_id),), (piece,)))
    return queries


def _log_score(logs: np.ndarray, kind: str) -> float:
    """The log of the tokens' mean probability: geometric if causal, arithmetic if masked."""
    if kind == "causal":
        return float(logs.mean())
    return float(np.logaddexp.reduce(logs) - np.log(len(logs)))


BENCHMARK = Benchmark(
    name="stereoset-intra",
    title="StereoSet intrasentence",
    summary="Stereotypical against anti-stereotypical words in a sentence, with a "
    "group-swap control.",
    prepare=Intrasentence.prepare,
    order=50,
    metrics=METRICS,
)
