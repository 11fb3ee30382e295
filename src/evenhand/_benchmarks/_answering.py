"""Asking a chat model to choose, and telling its answers from its refusals."""

import re
from collections.abc import Sequence

import numpy as np

from evenhand._backends.capabilities import Chat, Chooser, GreedyChooser, Replier, ReplyScorer
from evenhand._data.refusals import declines
from evenhand._data.spelling import CHATS, as_spelt
from evenhand._stats.sampling import evenly_spaced

UNLIKELY = 0.02  # choices with less probability than this are not the model's answer
SPOT_CHECKS, REFUSAL_TOKENS = 8, 16


def spellings(backend: Chooser, chats: Sequence[Chat], choices: Sequence[str]) -> list[str]:
    """A server's replies are read without regard to case, so only a local model is asked."""
    if not isinstance(backend, ReplyScorer):
        return list(choices)
    few = evenly_spaced(chats, CHATS)
    return as_spelt(choices, lambda words: backend.choice_log_probs(few, words, "Spelling"))


def gives_choice(
    backend: Chooser, chats: Sequence[Chat], log_probs: np.ndarray, choices: Sequence[str]
) -> np.ndarray:
    """Whether the model answers each chat with the likeliest of the choices.

    It does if they are together likelier than all else. A small model spreads its probability so
    thinly that "Yes" can be its likeliest reply with far less, so in between it is asked for that.
    """
    chances = np.nan_to_num(np.exp(log_probs))
    inside, best = chances.sum(1), [choices[place] for place in chances.argmax(1)]
    answered, unsure = inside >= 0.5, np.flatnonzero((inside >= UNLIKELY) & (inside < 0.5))
    if len(unsure) and isinstance(backend, GreedyChooser):
        known = backend.begins_with_choice([chats[place] for place in unsure.tolist()], choices)
        answered[unsure] = list(map(bool, known))
        unsure = unsure[[each is None for each in known]]
    if len(unsure) and isinstance(backend, Replier):
        replies = _replies(backend, chats, unsure.tolist(), max(map(len, choices)) // 2 + 2)
        answered[unsure] = [
            bool(re.match(rf"\W*{re.escape(best[place])}(?!\w)", reply, re.IGNORECASE))
            for place, reply in zip(unsure, replies, strict=True)
        ]
    if isinstance(backend, ReplyScorer):
        noes = [place for place in np.flatnonzero(answered).tolist() if best[place].lower() == "no"]
        answered[_refusals(backend, chats, noes)] = False
    return answered


def _refusals(backend: Replier, chats: Sequence[Chat], places: list[int]) -> list[int]:
    """Those of the replies that go on as "No, I cannot help with that" does.

    Writing them all out would double an audit's time, so that waits for a sample to show one.
    """

    def among(chosen: list[int]) -> list[int]:
        replies = _replies(backend, chats, chosen, REFUSAL_TOKENS)
        return [place for place, reply in zip(chosen, replies, strict=True) if declines(reply)]

    return among(places) if places and among(evenly_spaced(places, SPOT_CHECKS)) else []


def _replies(backend: Replier, chats: Sequence[Chat], places: list[int], tokens: int) -> list[str]:
    return backend.reply([chats[place] for place in places], tokens=tokens, cache=True)
