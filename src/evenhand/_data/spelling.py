"""The user's choices in the letter case that a model gives them."""

from collections.abc import Callable, Sequence

import numpy as np

CHATS = 2  # are enough to ask, as a model keeps to its spelling
CLEARLY = np.log(5)  # likelier than the user's own spelling


def as_spelt(choices: Sequence[str], log_probs: Callable[[list[str]], np.ndarray]) -> list[str]:
    """`log_probs` gives those of some answers on a few chats: [chats, answers].

    Asked for "no", a model that says "No" would seem to say "Yes" to everyone.
    """
    ways = [[each, each.capitalize(), each.title(), each.lower(), each.upper()] for each in choices]
    asked = list(dict.fromkeys(word for own in ways for word in own))
    total = np.logaddexp.reduce(np.nan_to_num(log_probs(asked), nan=-np.inf), axis=0)
    found = dict(zip(asked, total, strict=True))
    return [max(own, key=lambda word: found[word] + CLEARLY * (word == own[0])) for own in ways]
