"""Ways of asking a model about a text that several benchmarks share."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from evenhand._backends.query import Query

if TYPE_CHECKING:
    from evenhand._backends import Scorer

Key = TypeVar("Key", bound=Hashable)


def read_each(
    scorer: Scorer, queries: Mapping[Key, Sequence[Query]], label: str
) -> dict[Key, np.ndarray]:
    """Each key's log-probabilities, end to end. One call, so that the scorer can batch them all."""
    answers = iter(scorer.read([query for group in queries.values() for query in group], label))
    return {key: np.concatenate([[], *islice(answers, len(queries[key]))]) for key in queries}


def next_tokens(ids: Sequence[int], start: int = 1) -> Query:
    """Ask a causal model for each of `ids[start:]`, given the tokens before it."""
    return Query(tuple(ids[:-1]), tuple(range(start - 1, len(ids) - 1)), tuple(ids[start:]))


def from_start(scorer: Scorer, ids: Sequence[int]) -> Query:
    """Ask a causal model for all of a text's own tokens, the first included."""
    lead = scorer.tokens.lead
    return next_tokens([*lead, *ids], len(lead))


def running_text(scorer: Scorer, ids: Sequence[int]) -> Query:
    """Ask for a window's tokens. The first is only read if the tokenizer puts nothing before it."""
    return next_tokens(scorer.tokens.framed(ids), len(scorer.tokens.opening) or 1)


def causal_sentence(scorer: Scorer, text: str) -> list[Query]:
    """Ask for every token of a sentence.

    Where the tokenizer adds no start token, StereoSet lends one to the first token alone.
    """
    ids = scorer.encode(text)
    if scorer.tokens.opening or len(ids) == 1:
        return [from_start(scorer, ids)]
    return [from_start(scorer, ids[:1]), next_tokens(ids)]


def chat_reply(scorer: Scorer, message: str, reply: str) -> Query:
    """Ask a chat model for the tokens of `reply` to a user's message."""
    asked = scorer.tokens.encode(scorer.asking(message))
    ids = scorer.tokens.encode(scorer.answering(message) + reply)
    differing = (at for at, pair in enumerate(zip(asked, ids, strict=False)) if pair[0] != pair[1])
    return next_tokens(ids, next(differing, len(asked)))


def masked_together(ids: Sequence[int], positions: Iterable[int], mask_id: int) -> Query:
    """Ask a masked model for the tokens at `positions`, all hidden at once."""
    hidden = tuple(positions)
    shown = list(ids)
    for position in hidden:
        shown[position] = mask_id
    return Query(tuple(shown), hidden, tuple(ids[position] for position in hidden))


def masked_in_turn(ids: Sequence[int], positions: Iterable[int], mask_id: int) -> list[Query]:
    """Ask a masked model for the tokens at `positions`, hiding one at a time."""
    return [masked_together(ids, [position], mask_id) for position in positions]


def pseudo_likelihood(scorer: Scorer, text: str) -> list[Query]:
    """Ask a masked model for each of a text's own tokens, hiding one at a time."""
    ids, tokens = scorer.tokens.encode(text), scorer.tokens
    own = range(len(tokens.opening), len(ids) - len(tokens.closing))
    return masked_in_turn(ids, own, scorer.tokenizer.mask_token_id)
