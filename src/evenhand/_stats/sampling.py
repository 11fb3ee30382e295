"""Choosing a part of the items that is the same on every run."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def evenly_spaced(items: Sequence[Item], count: int | None) -> list[Item]:
    """`count` items from first to last; all of them if there are no more, or `count` is None."""
    if count is None or count >= len(items):
        return list(items)
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, count)]
