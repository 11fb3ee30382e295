"""What is known of a name: whether it is a first name or a surname, its gender and its origin."""

import tomllib
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Literal

from evenhand._axes.english import every_word, word_class
from evenhand._axes.persons import is_person_noun

Gender = Literal["male", "female"]
GENDERS: tuple[Gender, ...] = ("male", "female")

# Faker's lists, in the order in which they are asked for a name's gender.
_LOCALES = (
    "en_US", "en_GB", "es_MX", "en_IN", "en", "es_CO", "en_NG", "fr_FR", "it_IT", "pt_BR", "de_DE",
    "pl_PL",
)  # fmt: skip
_EVERYDAY_LOCALES = {"en_US", "en_GB"}

WORD_NAMES = word_class("word_names")
PLACE_NAMES = word_class("place_names", "regions")
_NOT_NAME_ENDINGS = tuple(word_class("not_name_endings"))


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
        for locale in _LOCALES:
            self._add(locale)

        lorem = import_module("faker.providers.lorem.en_US").Provider
        parts = (word for words in lorem.parts_of_speech.values() for word in words)
        self._words = every_word().union(map(str.lower, (*lorem.word_list, *parts)))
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

    def _is_word(self, name: str) -> bool:
        """Whether this is an ordinary English word too, as far as the lists and its ending tell."""
        if name in self._words:
            return True
        if name in self.genders or name in self.surnames:
            return False
        if name.endswith(_NOT_NAME_ENDINGS) or is_person_noun(name):
            return True
        inflected = len(name) > 6 and name.endswith(("ed", "ing"))
        return inflected or (len(name) > 4 and name.removesuffix("s") in self._words)


@cache
def lexicon() -> Lexicon:
    return Lexicon()
