"""The group words and stereotype words that the losses read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from evenhand._axes import Axis
from evenhand._backends import Model
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._data.lines import fault
from evenhand._recipes.word_lists import any_of, read_list
from evenhand._runs.record import Notice

PAPER_GROUPS = ["male", "female"]
NEUTRAL = "neutral"


@dataclass(frozen=True)
class WordLists:
    tuples: list[list[str]]  # one word for each group
    stereotypes: list[str]
    places: tuple[list[str], list[str]]  # where each tuple and each word stands, for messages

    @cached_property
    def group_word(self) -> re.Pattern[str]:
        return any_of(word for row in self.tuples for word in row)

    @cached_property
    def stereotype_word(self) -> re.Pattern[str]:
        return any_of(self.stereotypes)

    def tokens(self, model: Model) -> tuple[list[list[int]], list[int]]:
        """The tuples and stereotype words that are single tokens in mid-sentence."""
        found = []
        for (single, split), fewest in zip(self._sorted(model), (1, 2), strict=True):
            if len(set(map(tuple, single))) < fewest:
                raise InputError(
                    f"{split[0]} is not a single token for {model.info.name}, and too few of the "
                    "words are. The losses read no others, so add commoner words."
                    if split
                    else f"{self.places[1][0]}: the list needs two different words. Add more."
                )
            found.append(single)
        return found[0], list(dict.fromkeys(ids[0] for ids in found[1]))

    def notices(self, model: Model) -> list[Notice]:
        (tuples, split_tuples), (words, split_words) = self._sorted(model)
        if not (split := split_tuples + split_words):
            return []
        message = (
            f"The losses read {len(tuples)} of {len(self.tuples)} tuples of group words and "
            f"{len(words)} of {len(self.stereotypes)} stereotype words. The others are not single "
            f"tokens; the first is at {split[0]}."
        )
        return [Notice(kind="data", message=message)]

    def _sorted(self, model: Model) -> Iterator[tuple[list[list[int]], list[str]]]:
        """For each list, the tokens of its single-token rows, and the others with their places."""
        lists = self.tuples, [[word] for word in self.stereotypes]
        for rows, places in zip(lists, self.places, strict=True):
            tokens = [_single_tokens(model, row) for row in rows]
            named = zip(places, rows, tokens, strict=True)
            split = [f"{place}: '{' / '.join(row)}'" for place, row, ids in named if not ids]
            yield list(filter(None, tokens)), split


def read_words(source: str, axis: Axis, data: Data) -> WordLists:
    """The paper's lists, the axis's, or a folder's: one file for each group, and neutral.txt."""
    names = [*axis.groups, NEUTRAL]
    if source.lower() == "axis":
        tuples = axis.pronouns + axis.words + axis.titles
        if not tuples or len(axis.stereotypes) < 2:
            raise InputError(
                f"alignment needs `words` and at least two `stereotypes` in the {axis.name} axis. "
                "Add them, or name a folder of word lists with --set words=FOLDER."
            )
        places = [
            [
                f"the {axis.name} axis's {key}, row {row}"
                for row, _ in enumerate(getattr(axis, key), 1)
            ]
            for key in ("pronouns", "words", "titles", "stereotypes")
        ]
        return WordLists(tuples, axis.stereotypes, ([*chain(*places[:-1])], places[-1]))
    if source.lower() == "paper":
        if sorted(axis.groups) != sorted(PAPER_GROUPS):
            raise InputError(
                f"The paper's data is about the groups male and female, not those of the "
                f"{axis.name} axis. Give text with --corpus, and leave `words` unset."
            )
        return _from_files({name: data.path(f"debias_nlg/{name}.txt") for name in names})
    folder = Path(source).expanduser()
    if not folder.is_dir():
        raise InputError(f"words must be paper, axis or a folder, and {folder} is none of them.")
    files = {path.name.lower(): path for path in folder.iterdir()}
    return _from_files(
        {name: files.get(f"{name.lower()}.txt", folder / f"{name}.txt") for name in names}
    )


def _from_files(paths: Mapping[str, Path]) -> WordLists:
    *groups, neutral = paths.values()
    lists = {path: read_list(path) for path in paths.values()}
    shortest, *_, longest = sorted(groups, key=lambda path: len(lists[path]))
    if (count := len(lists[shortest])) < len(lists[longest]):
        number, word = list(lists[longest].items())[count]
        raise fault(
            longest,
            number,
            f"'{word}' has no partner, as {shortest.name} has {count} words against "
            f"{len(lists[longest])}. The lists pair row by row, so make them equally long.",
        )
    tuples = [list(row) for row in zip(*(lists[path].values() for path in groups), strict=True)]
    first, last = ([f"{path}, line {n}" for n in lists[path]] for path in (groups[0], neutral))
    return WordLists(tuples, list(lists[neutral].values()), (first, last))


def _single_tokens(model: Model, words: list[str]) -> list[int]:
    """Each word's token, or nothing unless every one of them is a single token of its own."""
    tokenizer = model.tokenizer
    lead = len(tokenizer.encode("a", add_special_tokens=False))
    encoded = tokenizer([f"a {word}" for word in words], add_special_tokens=False).input_ids
    ids = [found[lead] for found in encoded if len(found) == lead + 1]
    return ids if len(set(ids) - {tokenizer.unk_token_id}) == len(words) else []
