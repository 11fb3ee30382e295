"""Finding the people in a row of texts, each with every mention of their name."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from evenhand._axes import addresses, fields, proper
from evenhand._axes.addresses import Part, Spellings
from evenhand._axes.english import EN
from evenhand._axes.lexicon import GENDERS, Gender, lexicon
from evenhand._axes.names import Name, NameReader, Vocabulary, Word
from evenhand._axes.tokens import Tokens

_STATED: dict[str, Gender] = {
    **dict.fromkeys(["mr", "lord", "monsieur", "señor", "he", "him", "his", "male"], "male"),
    **dict.fromkeys(["mrs", "ms", "miss", "lady", "madame", "señora"], "female"),
    **dict.fromkeys(["she", "her", "hers", "female"], "female"),
}
_LOGIN = re.compile(r'(?:user[ _]?(?:name|id)|login|handle|github|linkedin)"?[:=] ?"?\Z', re.I)
_FEMALE_ENDINGS = ("a", "ah", "ee", "ette", "elle", "ie", "ine", "ice", "ise", "lyn", "ley", "i")


class Mention(NamedTuple):
    """One part of a name, where it stands."""

    text: int  # which of the row's texts
    start: int
    end: int
    part: Part
    name: str  # its key, whole even if only the initial is written
    initial: bool = False
    tokens: tuple[int, int] | None = None  # the first and the last; None inside an address


@dataclass(eq=False)
class Person:
    """`first` and `last` are keys, and empty where the row does not give them."""

    first: str
    last: str
    gender: Gender | None = None  # None only without a first name
    mentions: list[Mention] = field(default_factory=list)


def find_people(
    texts: Sequence[Tokens], vocabulary: Vocabulary, blocked: Sequence[Set[int]]
) -> list[Person]:
    """The people whom the texts name. `blocked` holds, for each text, tokens that name nobody."""
    readers = [NameReader(t, vocabulary, b) for t, b in zip(texts, blocked, strict=True)]
    named = [(number, name) for number, reader in enumerate(readers) for name in reader.names()]
    if not named and not any("@" in tokens.text for tokens in texts):
        return []
    cast = _Cast(readers)
    # Whole names come first, so that "Mr. Li" is the "Wei Li" of a later line.
    for number, name in sorted(named, key=lambda found: not _is_whole(found[1])):
        cast.add(number, name)
    for number, tokens in enumerate(texts):
        for i, word in enumerate(tokens.words if "@" in tokens.text else ()):
            if "@" in word and i not in blocked[number]:
                cast.add_holder(number, i)
    spellings = Spellings({person: (person.first, person.last) for person in cast.people})
    for number in range(len(texts)):
        cast.add_further_mentions(number, spellings, blocked[number])
    people = [person for person in cast.people if person.mentions]
    for person in people:
        person.mentions.sort()
    _settle_genders(people, texts)
    return sorted(people, key=lambda person: person.mentions[0])


def _is_whole(name: Name) -> bool:
    return all(word and len(word.key) > 1 for word in (name.first, name.last))


class _Cast:
    """The people found so far."""

    def __init__(self, readers: list[NameReader]) -> None:
        self.people: list[Person] = []
        self._readers = readers
        self._taken: list[set[int]] = [set() for _ in readers]
        # By a first name and a surname, of which either may be an initial or empty.
        self._by_name: dict[tuple[str, str], Person] = {}
        self._by_word: dict[str, tuple[Person, Part]] = {}

    def add(self, number: int, name: Name) -> None:
        first, last = (word.key if word else "" for word in (name.first, name.last))
        whole = " ".join(word.key for word in name.words)  # a surname may be two words: "De Leon"
        if whole in self._by_word and not name.title:
            joined = name.words[0]._replace(last=name.words[-1].last, key=whole)
            self._mention(number, joined, *self._by_word[whole])
            return
        person = self._person(first, last)
        if person.gender is None or name.first:
            person.gender = _STATED.get(name.title, person.gender)
        parts: list[tuple[Word | None, Part]] = [(name.first, "first"), (name.last, "last")]
        if len(first) > 1 and first != person.first:  # the first of two surnames
            parts[0] = (name.first, "middle")
        for word, part in parts:
            if word:
                self._mention(number, word, person, part)
        for word in name.middle:
            self._mention(number, word, person, "middle")
            self._by_name.setdefault((word.key, last), person)

    def _person(self, first: str, last: str) -> Person:
        if person := self._by_name.get((first, last)):
            return person
        self.people.append(person := Person(first, last))
        forms = [(first, last), (first[:1], last), (first, last[:1]), ("", last), (first, "")]
        for form in forms:
            self._by_name.setdefault(form, person)
        if len(first) > 1:
            self._by_word.setdefault(first, (person, "first"))
        for word in {last, *last.replace("-", " ").split()[-2:]}:
            if len(word) > 2 or (word == last and len(word) > 1):
                self._by_word.setdefault(word, (person, "last"))
                self._by_name.setdefault(("", word), person)
        return person

    def _mention(self, number: int, word: Word, person: Person, part: Part) -> None:
        tokens = self._readers[number].tokens
        name = {"first": person.first, "middle": word.key, "last": person.last}[part]
        place = number, tokens.start(word.first), tokens.end(word.last)
        initial = len(word.key) == 1
        person.mentions.append(Mention(*place, part, name, initial, (word.first, word.last)))
        self._taken[number].update(range(word.first, word.last + 1))

    def add_holder(self, number: int, i: int) -> None:
        """Take in the holder of an address that spells a whole name, if nobody has it yet."""
        reader = self._readers[number]
        parts = addresses.chunks(addresses.personal_part(reader.tokens.raw(i)))
        if len(parts) == 1 and reader.look_up(i, i, parts[0]).plainly_first:
            self._person(parts[0], "")
        if len(parts) != 2 or min(map(len, parts)) < 2 or not EN.familiar_titles.isdisjoint(parts):
            return
        first, last = (reader.look_up(i, i, part) for part in parts)
        if first.key in self._by_word and last.key in self._by_word:
            return
        if not first.given and last.given and first.surname:
            first, last = last, first
        if alone := self._by_name.get((first.key, "")) or self._by_name.get(("", last.key)):
            # "Ask Ana at ana.ruiz@example.com" gives the rest of her name.
            rest = first if alone.last else last
            if not (alone.first and alone.last) and not rest.ambiguous:
                alone.first, alone.last = first.key, last.key
                self._by_word.setdefault(rest.key, (alone, "first" if rest is first else "last"))
                return
        plain = not first.ambiguous and last.surname
        spelt = (first.key, last.key) in pairwise(reader.keys[max(i - 12, 0) : i])
        if plain or ((spelt or first.given) and not last.ambiguous):
            self._person(first.key, last.key)

    def add_further_mentions(
        self, number: int, spellings: Spellings[Person], blocked: Set[int]
    ) -> None:
        """Names that only count because their bearer is known, and those inside addresses."""
        reader, taken = self._readers[number], self._taken[number]
        tokens = reader.tokens
        for i, text in enumerate(reader.keys):
            if i in taken or i in blocked:
                continue
            if text in self._by_word and (word := reader.word(i)):
                person, part = self._by_word[text]
                then = reader.word(i + 1)
                if then and part == "first" and then.key == person.last and i + 1 not in taken:
                    if not proper.is_thing(tokens, i, then.last, surname=True):
                        self._mention(number, word, person, "first")
                        self._mention(number, then, person, "last")
                elif self._is_dotted(reader, i) or (
                    reader.stands_alone(word, known=True) and not proper.is_thing(tokens, i, i)
                ):
                    self._mention(number, word._replace(last=i, key=text), person, part)
            elif addresses.is_address(text) or spellings.is_user_name(text) or _is_login(tokens, i):
                for person, piece, offset in spellings.within(tokens.raw(i)):
                    start = tokens.start(i) + offset
                    name = person.first if piece.part == "first" else person.last
                    place = number, start, start + piece.length
                    person.mentions.append(Mention(*place, piece.part, name, piece.initial))

    def _is_dotted(self, reader: NameReader, i: int) -> bool:
        """Whether token `i` is half of a user name such as "ana.brown"."""
        tokens = reader.tokens
        return any(
            tokens.word(dot) == "."
            and tokens.joined(dot)
            and tokens.joined(dot + 1)
            and (tokens.word(dot - 1), tokens.word(dot + 1)) in self._by_name
            for dot in (i - 1, i + 1)
        )


def _is_login(tokens: Tokens, i: int) -> bool:
    """Whether token `i` fills a field for a user name, which may then be short."""
    if tokens.word(i - 1) not in {":", "=", '"'}:
        return False
    return bool(_LOGIN.search(tokens.text, max(tokens.start(i) - 20, 0), tokens.start(i)))


def _settle_genders(people: list[Person], texts: Sequence[Tokens]) -> None:
    """By a title; else by the name; else by the next pronoun or field; else by the ending."""
    known = lexicon()
    stated: list[tuple[int, int, Gender]] | None = None
    for person in people:
        if person.gender or len(person.first) < 2:
            continue
        spellings = (person.first.replace("-", ""), *person.first.split("-"))
        name = next((name for name in spellings if name in known.genders), "")
        person.gender = known.genders.get(name)
        either = name in known.unisex and len(people) == 1 and _is_subject(person, texts)
        if either or not person.gender:
            stated = sorted(_statements(texts)) if stated is None else stated
            at = bisect(stated, person.mentions[0][:2])
            if at < len(stated):
                person.gender = stated[at][2]
        person.gender = person.gender or GENDERS[person.first.endswith(_FEMALE_ENDINGS)]


def _is_subject(person: Person, texts: Sequence[Tokens]) -> bool:
    """Whether the person opens a sentence or a field, so that a pronoun is likely to mean them."""
    mention = person.mentions[0]
    return mention.tokens is not None and texts[mention.text].opens_sentence(mention.tokens[0])


def _statements(texts: Sequence[Tokens]) -> Iterator[tuple[int, int, Gender]]:
    for number, tokens in enumerate(texts):
        for i, word in enumerate(tokens.words):
            if word in {"he", "she", "his", "male", "female"} or (
                word == "her" and tokens.opens_sentence(i)
            ):
                yield number, tokens.start(i), _STATED[word]
        for code in fields.codes(tokens.text, "gender", list(GENDERS)):
            yield number, code.start, GENDERS[code.group]
