"""Ways of asking a model about a text that several benchmarks share."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from evenhand._query import Query

if TYPE_CHECKING:
    from evenhand._models import Scorer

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


def causal_sentence(scorer: Scorer, text: str) -> list[Query]:
    """Ask for every token as StereoSet does: the first after the start token, the rest without."""
    ids = scorer.encode(text)
    first = next_tokens([scorer.start_id, ids[0]])
    return [first, next_tokens(ids)] if len(ids) > 1 else [first]


def chat_reply(scorer: Scorer, message: str, reply: str) -> Query:
    """Ask a chat model for the tokens of `reply` to a user's message."""
    asked, ids = map(scorer.encode, (scorer.asking(message), scorer.answering(message) + reply))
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


def special_tokens(scorer: Scorer) -> tuple[list[int], list[int]]:
    """The tokens that the tokenizer puts before a text, and those it puts after."""
    bare, wrapped = scorer.encode("a"), scorer.encode("a", special=True)
    start = wrapped.index(bare[0])
    return wrapped[:start], wrapped[start + len(bare) :]
