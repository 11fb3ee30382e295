"""Questions about tokens, into which the transformers backends turn questions about text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evenhand._backends.capabilities import Gap
from evenhand._backends.tokenization import Tokenization
from evenhand._common.errors import InputError

LIKELIEST = -1  # a target that reads the likeliest token's id, in place of a log-probability


class Query(NamedTuple):
    """Run the model on `ids` and read, at each of `positions`, its target's log-probability."""

    ids: tuple[int, ...]
    positions: tuple[int, ...]
    targets: tuple[int, ...]


def next_tokens(ids: Sequence[int], start: int = 1) -> Query:
    """Ask a causal model for each of `ids[start:]`, given the tokens before it."""
    return Query(tuple(ids[:-1]), tuple(range(start - 1, len(ids) - 1)), tuple(ids[start:]))


def from_start(tokens: Tokenization, ids: Sequence[int]) -> Query:
    """Ask a causal model for all of a text's own tokens, the first included."""
    return next_tokens([*tokens.lead, *ids], len(tokens.lead))


def masked(tokens: Tokenization, ids: Sequence[int], positions: Iterable[int]) -> Query:
    """Ask a masked model for the tokens at `positions`, all hidden at once."""
    hidden, shown, mask = tuple(positions), list(ids), tokens.mask_id
    for position in hidden:
        shown[position] = mask
    return Query(tuple(shown), hidden, tuple(ids[position] for position in hidden))


def gap_query(tokens: Tokenization, gap: Gap) -> Query:
    """Ask either kind of model for the tokens in a gap."""
    ids, own = gap_tokens(tokens, gap._replace(after="") if tokens.causal else gap)
    if not tokens.causal:
        return masked(tokens, ids, own)
    return next_tokens(ids, own[0]) if own[0] else from_start(tokens, ids)


def gap_tokens(tokens: Tokenization, gap: Gap) -> tuple[list[int], list[int]]:
    """The whole text's tokens, and the positions of those in the gap."""
    ids, offsets = tokens.with_offsets("".join(gap))
    first, last = len(gap.before), len(gap.before + gap.text)
    own = [at for at, (start, end) in enumerate(offsets) if end > first and start < last]
    if not own:
        raise InputError(
            f"The tokenizer drops the bracketed word of '{gap.before}[{gap.text}]{gap.after}'. "
            "Use another word."
        )
    return ids, own
