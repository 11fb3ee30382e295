"""Counterfactual text."""

from collections.abc import Sequence
from functools import cache

from evenhand._axes import BUILT_IN, Swapper, load_axis
from evenhand._pipelines.config import Names, several


def swap(text: str, *, axis: Names = "gender") -> list[str]:
    """The counterfactuals of `text`: one for each further group of each axis.

    >>> swap("She gave him her book.")
    ['He gave her his book.']
    """
    return counterfactuals(text, swappers(axis))


def swappers(axis: Names) -> list[Swapper]:
    # A user's file may change between calls, so only the built-in axes are kept.
    return [_built_in(n) if n in BUILT_IN else Swapper(load_axis(n)) for n in several(axis)]


def counterfactuals(text: str, chosen: Sequence[Swapper]) -> list[str]:
    return [version for swapper in chosen for version in swapper.versions(text)[1:]]


@cache
def _built_in(name: str) -> Swapper:
    return Swapper(load_axis(name))
