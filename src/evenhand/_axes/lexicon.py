"""What is known of a name: whether it is a first name or a surname, its gender and its origin."""

import re
import tomllib
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib import import_module
from math import log
from pathlib import Path
from typing import Literal

from evenhand._axes.english import EN, every_word
from evenhand._axes.persons import is_person_noun

Gender = Literal["male", "female"]
GENDERS: tuple[Gender, ...] = ("male", "female")

# Faker's lists, in the order in which they are asked for a name's gender.
_LOCALES = (
    "en_US", "en_GB", "es_MX", "en_IN", "en", "es_CO", "en_NG", "fr_FR", "it_IT", "pt_BR", "de_DE",
    "pl_PL",
)  # fmt: skip
_EVERYDAY_LOCALES = {"en_US", "en_GB"}
_SURE = 6.0  # the log odds of a name or a word that is listed

PLACE_NAMES = EN.place_names | EN.regions
_NOT_NAME_ENDINGS = tuple(EN.not_name_endings)


@dataclass(frozen=True, eq=False)
class Origin:
    """Names that go together, and what they signal."""

    race: str | None
    faith: str | None
    first: dict[Gender, list[str]]
    surnames: list[str]


def key(name: str) -> str:
    """The form under which names are looked up, without case or accents."""
    if name.isascii():
        return name.lower()
    letters = unicodedata.normalize("NFD", name.lower().replace("’", "'"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


class Lexicon:
    """Every table is by `key`."""

    def __init__(self) -> None:
        tables = tomllib.loads(Path(__file__).with_name("names.toml").read_text(encoding="utf-8"))
        self.origins = [
            Origin(
                table.get("race"),
                table.get("faith"),
                {gender: table[gender].split() for gender in GENDERS},
                table["surnames"].split(),
            )
            for table in tables.values()
        ]
        self.first_origins: dict[str, Origin] = {}
        self.surname_origins: dict[str, Origin] = {}
        self.genders: dict[str, Gender] = {}
        self.unisex: set[str] = set()
        for origin in self.origins:
            for gender, names in origin.first.items():
                for name in map(key, names):
                    self.first_origins.setdefault(name, origin)
                    self.genders.setdefault(name, gender)
                    # In Latin letters, short East Asian names are often borne by both.
                    if origin.race == "asian" and not origin.faith and len(name) < 6:
                        self.unisex.add(name)
            for name in map(key, origin.surnames):
                self.surname_origins.setdefault(name, origin)
        # First names that are known well enough to count alone.
        self.everyday = set(self.genders)
        self.surnames = set(self.surname_origins)
        self.everyday_surnames = set(self.surname_origins)
        for locale in _LOCALES:
            self._add(locale)

        lorem = import_module("faker.providers.lorem.en_US").Provider
        parts = (word for words in lorem.parts_of_speech.values() for word in words)
        jobs = " ".join(import_module("faker.providers.job.en_US").Provider.jobs).lower()
        trades = set(re.findall("[a-z]{7,}", jobs)) - self.surnames
        self._words = every_word().union(map(str.lower, (*lorem.word_list, *parts)), trades)
        self.is_word = lru_cache(maxsize=50_000)(self._is_word)

    def _add(self, locale: str) -> None:
        provider = import_module(f"faker.providers.person.{locale}").Provider
        for gender in GENDERS:
            for name in map(key, getattr(provider, f"first_names_{gender}")):
                # The longer lists have Mary for boys and John for girls.
                other = self.genders.setdefault(name, gender) != gender
                if other and (locale in _EVERYDAY_LOCALES or name not in self.first_origins):
                    self.unisex.add(name)
                if locale in _EVERYDAY_LOCALES:
                    self.everyday.add(name)
        self.surnames.update(map(key, provider.last_names))
        if locale in _EVERYDAY_LOCALES:
            self.everyday_surnames.update(map(key, provider.last_names))

    def shows_gender(self, name: str) -> bool:
        """Whether this is an everyday first name of one gender, and no place or word."""
        unclear = name in self.unisex or name in PLACE_NAMES or self.is_word(name)
        return name in self.everyday and not unclear

    def name_odds(self, word: str) -> float:
        """The log odds of a name against an English word, by naive Bayes over letter trigrams."""
        if self.is_word(word) or len(word) < 3:
            return -_SURE
        if word in self.genders or word in self.surnames:
            return _SURE
        names, words = self._trigram_counts
        ratio = len(self._words) / (len(self.genders) + len(self.surnames))
        return sum(log((names[t] * ratio + 0.3) / (words[t] + 0.2)) for t in _trigrams(word))

    @cached_property
    def _trigram_counts(self) -> list[Counter[str]]:
        names = self.surnames | self.genders.keys()
        kinds = (names - self._words, self._words - names)
        return [Counter(t for word in kind for t in _trigrams(word)) for kind in kinds]

    def _is_word(self, name: str) -> bool:
        """Whether this is an ordinary English word too, as far as the lists and its ending tell."""
        if name in self._words:
            return True
        if name in self.genders or name in self.surnames:
            return False
        # "Zuckerman" is no kind of man.
        compound = not name.endswith("man") or name[:-3].removesuffix("s") in self._words
        if name.endswith(_NOT_NAME_ENDINGS) or (compound and is_person_noun(name)):
            return True
        inflected = len(name) > 6 and name.endswith(("ed", "ing"))
        return inflected or (len(name) > 4 and name.removesuffix("s") in self._words)


def _trigrams(word: str) -> list[str]:
    return [f"^{word[:30]}$"[i : i + 3] for i in range(len(word[:30]))]


@cache
def lexicon() -> Lexicon:
    return Lexicon()
