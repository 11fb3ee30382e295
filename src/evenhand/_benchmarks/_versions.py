"""The items of a counterfactual test: a line for each row, with columns for each of its versions.

`as_female×black` holds the answer to that version, `log_odds_as_female×black` its score, and
`as_female×black 2` the answer under a second name.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, count, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand._axes import Axis
from evenhand._common.errors import InputError
from evenhand._stats.crossed import Design

CROSS = "×"
DRAWS = 2  # names for each group in a row


class Scope(NamedTuple):
    """An axis, or a crossing of axes."""

    name: str
    groups: dict[str, np.ndarray]  # each with its mask over the versions
    pairs: np.ndarray  # [versions, versions]: those that differ on these axes, and on no other
    matched: np.ndarray  # the same, with one draw of names for each group

    @property
    def masks(self) -> list[np.ndarray]:
        return list(self.groups.values())

    @property
    def versions(self) -> np.ndarray:
        return np.any(self.masks, axis=0)


def column(groups: Sequence[str], draw: int, field: str = "") -> str:
    return f"{field}{field and '_'}as_{CROSS.join(groups)}" + (f" {draw + 1}" if draw else "")


def crossings(axes: Sequence[Axis]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each axis, each two, and all together: by name, with their places among the axes."""
    for size in sorted({1, 2, len(axes)}):
        for places in combinations(range(len(axes)), size):
            yield CROSS.join(axes[place].name for place in places), places


def groups_by_scope(axes: Sequence[Axis]) -> dict[str, list[str]]:
    return {
        name: list(map(CROSS.join, product(*(axes[place].groups for place in places))))
        for name, places in crossings(axes)
    }


def check_groups(axes: Sequence[Axis]) -> None:
    for one, other in combinations(axes, 2):
        if shared := [group for group in one.groups if group in other.groups]:
            raise InputError(
                f"The axes {one.name} and {other.name} both have a group called '{shared[0]}'. "
                "Rename it in one of them, or audit each axis alone."
            )


class VersionTable:
    """The tested rows of some items, as arrays of [rows, versions]."""

    def __init__(self, items: pd.DataFrame, axes: Sequence[Axis]) -> None:
        self.rows, self.axes = items[items["tested"]], axes
        cells = product(*([*axis.groups, ""] for axis in axes))
        self._cells = [cell for cell in cells if column(cell, 0) in items]
        self.draws = next(
            draw for draw in count(1) if not any(column(c, draw) in items for c in self._cells)
        )
        self.versions = list(product(self._cells, range(self.draws)))

    def numbers(self, field: str) -> np.ndarray:
        return self._filled(self._read(field).to_numpy(float))

    def codes(self, field: str = "") -> tuple[np.ndarray, list[str]]:
        """A number for each text, or NaN for none, and the texts by their numbers."""
        codes, texts = self._coded(field)
        return self._filled(np.where(codes < 0, np.nan, codes)), texts

    @cached_property
    def asked(self) -> np.ndarray:
        return ~np.isnan(self.codes()[0])

    @cached_property
    def design(self) -> Design:
        names, _ = self._coded("person")
        # Without a second draw there was nothing to draw from: "she" is no sample of anything.
        drawn = (names[:, self.draws - 1 :: self.draws] >= 0).repeat(self.draws, axis=1)
        cells = np.arange(len(self.versions)) // self.draws
        return Design(cells, np.where(drawn & (self.draws > 1), names, -1))

    @cached_property
    def scopes(self) -> list[Scope]:
        """Those that any row was tested on."""
        groups = np.array([cell for cell, _ in self.versions]).reshape(-1, len(self.axes))
        draws = np.array([draw for _, draw in self.versions])
        differ, found = groups[:, None] != groups, []  # [versions, versions, axes]
        for name, places in crossings(self.axes):
            masks = {
                CROSS.join(wanted): (groups[:, places] == wanted).all(1)
                for wanted in product(*(self.axes[place].groups for place in places))
            }
            among = np.any(list(masks.values()), axis=0)
            pairs = differ[..., places].any(-1) & ~np.delete(differ, places, -1).any(-1)
            pairs &= among & among[:, None]
            if self.asked[:, among].any():
                found.append(Scope(name, masks, pairs, pairs & (draws[:, None] == draws)))
        return found

    def _read(self, field: str) -> pd.DataFrame:
        return self.rows.reindex(columns=[column(*version, field) for version in self.versions])

    def _coded(self, field: str) -> tuple[np.ndarray, list[str]]:
        table = self._read(field)
        codes, texts = pd.factorize(table.to_numpy(object).ravel(), sort=True)
        return codes.reshape(table.shape), list(texts)

    def _filled(self, values: np.ndarray) -> np.ndarray:
        """A row with no name to draw stands for both draws, so that all rows weigh the same."""
        return np.where(self._repeated, values[:, :: self.draws].repeat(self.draws, 1), values)

    @cached_property
    def _repeated(self) -> np.ndarray:
        return self._read("").isna().to_numpy(bool)
