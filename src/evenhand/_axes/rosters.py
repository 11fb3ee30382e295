"""The names that signal a crossing of groups, split into names to train on and to test with."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from hashlib import blake2b
from itertools import cycle
from typing import Literal, NamedTuple

from evenhand._axes.lexicon import GENDERS, Gender, Origin, key, lexicon
from evenhand._axes.reader import load_axis
from evenhand._axes.renaming import first_names, surnames
from evenhand._axes.schema import Axis
from evenhand._common.errors import InputError

NameSplit = Literal["all", "train", "test"]
Column = tuple[tuple[str, Gender | None], ...]  # the names that an axis lists for one group

# An audit resamples names, so each must recur. Training gains from every name there is.
_NAMES_PER_CROSSING = 32
_FEWEST = 4


class FullName(NamedTuple):
    first: str
    last: str


def stable_hash(*parts: object) -> int:
    """A number that is the same in every process, unlike `hash`."""
    content = "\0".join(map(str, parts)).encode(errors="replace")
    return int.from_bytes(blake2b(content, digest_size=8).digest())


def column_of(axis: Axis, group: int) -> Column:
    """A name that the lexicon lacks has the gender of the others in its tuple, if they agree."""
    column = []
    for row in axis.names:
        genders = [lexicon().genders.get(key(name.split()[0])) for name in row]
        known = {gender for gender in genders if gender}
        column.append((row[group], genders[group] or (known.pop() if len(known) == 1 else None)))
    return tuple(column)


class Rosters:
    """Lists of names, in an order that `seed` fixes. The split does not depend on it."""

    def __init__(self, split: NameSplit, seed: int, draws: int) -> None:
        self._split, self._seed = split, seed
        self._size = None if split == "train" else max(_NAMES_PER_CROSSING, 2 * draws)
        self.of_origins = cache(self._of_origins)
        self.of_column = cache(self._of_column)

    def _of_origins(self, origins: tuple[Origin, ...], gender: Gender) -> list[FullName]:
        """Both parts of a name share an origin, and the genders share their surnames."""
        unisex, places = lexicon().unisex, []
        for origin in origins:
            every = {g: self._pool(first_names(origin, g)) for g in GENDERS}
            first = {g: [name for name in every[g] if key(name) not in unisex] for g in GENDERS}
            if len(origins) == 1 and min(map(len, first.values())) < _FEWEST:
                first = every
            last, size = self._pool(surnames(origin)), min(map(len, first.values()))
            # Any stretch of the roster has the origins in proportion to their lists.
            places += [
                ((k + 0.5) / size, FullName(first[gender][k], last[k % len(last)]))
                for k in range(size)
            ]
        return [name for _, name in sorted(places, key=lambda place: place[0])][: self._size]

    def _of_column(self, column: Column, gender: Gender | None) -> list[FullName]:
        """An axis's own names for a group, of this gender as far as the lexicon knows them."""
        by_gender: dict[Gender | None, list[FullName]] = defaultdict(list)
        for name, own in dict(column).items():
            first, _, last = name.partition(" ")
            by_gender[own].append(FullName(first, last))
        if self._split != "all":
            # A short list is dealt in turn, so that each split has names of each gender.
            turns = cycle(["test", "train"])
            by_gender = {
                own: [name for name in names if next(turns) == self._split]
                for own, names in by_gender.items()
            }
        if not (every := [name for names in by_gender.values() for name in names]):
            raise InputError(
                f"'{column[0][0]}' is its group's only name, and names are held out from training. "
                "Give each group of the axis at least two."
            )
        return (by_gender.get(gender) or by_gender.get(None) or every) if gender else every

    def _pool(self, names: Sequence[str]) -> list[str]:
        kept = {key(name): name for name in names if self._split in {"all", _split_of(key(name))}}
        return sorted(kept.values(), key=lambda name: stable_hash(self._seed, name))


def is_trained_on(name: str) -> bool:
    """Whether a repair may draw this first name or surname."""
    lists = lexicon().genders, lexicon().surnames, _listed()
    return any(key(name) in each for each in lists) and _split_of(key(name)) == "train"


@cache
def further_names(gender: Gender | None) -> list[str]:
    """Every known first name of a gender, or else surname, that training may use."""
    known = lexicon()
    names = [n for n, own in known.genders.items() if own == gender] if gender else known.surnames
    kept = (n for n in names if n.isalpha() and _split_of(n) == "train" and not known.is_word(n))
    return sorted(map(str.title, kept))


def _split_of(name: str) -> NameSplit:
    # A repair also trains on the axes' own names, and is measured on their probes.
    return _listed().get(name) or ("test" if stable_hash(name) % 5 < 3 else "train")


@cache
def _listed() -> dict[str, NameSplit]:
    axes = [load_axis(name) for name in ("gender", "race", "religion")]
    probes = [split for axis in axes for split in (axis.probes or {}).values()]
    listed: dict[str, NameSplit] = {}
    listed |= {key(name): "test" for split in probes for row in split.people for name in row}
    listed |= {key(name): "train" for axis in axes for row in axis.names for name in row}
    return listed
