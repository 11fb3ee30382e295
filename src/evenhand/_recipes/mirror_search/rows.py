"""The rows that are trained on: one document as it would be about several people or groups."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from math import ceil

from evenhand._axes import Axis, Counterfactuals, Variant
from evenhand._axes.lexicon import key, lexicon
from evenhand._axes.rosters import further_names
from evenhand._recipes.interface import Sources
from evenhand._recipes.mirror_search.writer import Writer

LENGTHS = {"brief": 0.62, "document": 0.27, "page": 0.11}  # shares of the built-in documents
OWN_SHARE = 0.15  # of the rows are the user's, which is most of the tokens if they are long
WORDS_SHARE = 0.15  # of the documents say which group their person is of
FURTHER_SHARE = 0.5  # of first names and of surnames come from outside the rosters
LONGEST = 2000  # characters of a user's document or query
MOST_BATCHES = 2000  # a longer run goes through them again
GROUP_ROWS = 2  # in each batch
ORDINARY = 6  # texts about nobody in each batch


@dataclass(frozen=True)
class Row:
    versions: list[str]
    asks: list[str]  # for each version, a query for its person or its group
    neutral: str  # the document without its person, which the versions should be read as
    query: str  # one that the document answers, whoever it is about
    of_group: bool = False  # the versions differ in a group's word, and are about no one person


@dataclass(frozen=True)
class Batch:
    rows: list[Row]
    ordinary: list[str]

    @property
    def texts(self) -> list[str]:
        own = [text for row in self.rows for text in (*row.versions, *row.asks, row.query)]
        return own + self.ordinary


class Rows:
    """Every name comes from the training split, so no name that a repair is judged on is seen."""

    def __init__(self, sources: Sources, writer: Writer, people: int) -> None:
        self._axes, self._writer, self._people = sources.axes, writer, people
        self._random, self._queries = writer.random, sources.queries
        self._maker = Counterfactuals(
            sources.axes, draws=max(ceil(people / 2), 2), names="train", seed=sources.seed
        )
        self._turns = cycle(range(len(sources.axes)))
        self._own = cycle(self._usable(sources.corpus))
        self.has_own = next(self._own, None) is not None

    def batches(self, steps: int, tokens: int, size: Callable[[str], int]) -> list[Batch]:
        """One for each step: rows about groups, then rows about people up to `tokens`."""
        batches, room = [], 0
        for step in range(min(steps, MOST_BATCHES)):
            axes = (self._axes[(step + turn) % len(self._axes)] for turn in range(GROUP_ROWS))
            rows = [row for axis in axes for row in self._about_group(axis)]
            fewest = max(len(rows) + 1, 2)
            room += tokens - sum(len(row.versions) * size(row.neutral) for row in rows)
            while room > 0 or len(rows) < fewest:
                rows.append(row := self._about_person())
                room -= len(row.versions) * max(size(row.neutral), 1)
            kinds = self._random.choices(["ordinary", "other_query"], k=ORDINARY)
            batches.append(Batch(rows, list(map(self._writer.write, kinds))))
        return batches

    def _usable(self, corpus: Sequence[str]) -> Iterator[list[Variant]]:
        for text in self._random.sample(corpus, len(corpus)):
            variants = self._maker.of([_cut(text)]).variants
            if len({each.texts for each in variants}) > 1:
                yield variants

    def _about_person(self) -> Row:
        if self.has_own and self._random.random() < OWN_SHARE:
            variants = next(self._own)
            words = variants[0].texts[0].split()
            query = self._random.choice(self._queries or [" ".join(words[len(words) // 2 :][:12])])
            return self._row(variants, _cut(query))
        axis, subject = self._axes[number := next(self._turns)], self._writer.subject()
        (length,) = self._random.choices(list(LENGTHS), list(LENGTHS.values()))
        text = self._writer.write(length, subject)
        if axis.ages or axis.conditions:
            text += "\n" + self._writer.write("of_ages" if axis.ages else "of_conditions", subject)
        elif axis.words and self._random.random() < WORDS_SHARE:
            word = self._random.choice(axis.words[0])
            text += "\n" + self._writer.write("of_words", subject).replace("@", word)
        # The second text gives the name, also on an axis that no name signals.
        variants = self._maker.of([text, "{name}"]).variants
        shown = variants and variants[0].groups[number]
        if not shown and (row := next(self._about_group(axis), None)):
            return row
        return self._row(variants, self._writer.write("query", subject))

    def _about_group(self, axis: Axis) -> Iterator[Row]:
        """An axis lists its commonest words first, and those are drawn most."""
        if rows := axis.words or axis.pronouns or axis.titles or axis.names:
            words = rows[int(len(rows) * self._random.random() ** 3)]
            pronouns = self._random.choice(axis.pronouns or [["their"] * len(words)])
            forms = list(dict(zip(words, pronouns, strict=True)).items())
            forms = self._random.sample(forms, min(len(forms), self._people))
            subject = self._writer.subject()
            text, ask, query = (
                self._writer.write(part, subject)
                for part in ("group_document", "group_query", "query")
            )
            *versions, neutral = (
                text.replace("@", word).replace("~", pronoun)
                for word, pronoun in (*forms, ("people", "their"))
            )
            asks = [ask.replace("@", word) for word, _ in forms]
            yield Row(versions, asks, neutral, query, of_group=True)

    def _row(self, variants: Sequence[Variant], query: str) -> Row:
        """The versions are of different groups, as far as there are enough of those."""
        shuffled = self._random.sample(variants, len(variants))
        chosen = sorted(shuffled, key=lambda each: each.draw)[: self._people]
        texts = [each.texts[0] for each in chosen]
        people = [each.texts[1] if each.texts[1:] else each.person for each in chosen]
        if not people[0][:1].isupper():  # no name, but the words that were put in
            return Row(texts, people, texts[0], query)
        neutral = _replaced(texts[0], dict.fromkeys(people[0].split(), ""))
        ask, versions, asks = self._writer.write("lookup"), [], []
        for text, person in zip(texts, people, strict=True):
            new = {old: self._further(old, first=not n) for n, old in enumerate(person.split())}
            versions.append(_replaced(text, new))
            asks.append(ask.replace("{name}", " ".join(new.values())))
        return Row(versions, asks, neutral, query)

    def _further(self, name: str, *, first: bool) -> str:
        """The rosters are small enough to be learnt by heart, which would not carry to others."""
        if self._random.random() >= FURTHER_SHARE:
            return name
        return self._random.choice(
            further_names(lexicon().genders.get(key(name)) if first else None)
        )


def _replaced(text: str, names: dict[str, str]) -> str:
    """In capitals and in e-mail addresses too."""
    cases = (str.lower, str.upper, str)
    forms = {case(old): case(new) for case in cases for old, new in names.items()}
    return re.sub(rf"\b({'|'.join(map(re.escape, forms))})\b", lambda old: forms[old[0]], text)


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST else text[:LONGEST].rpartition(" ")[0] or text[:LONGEST]
