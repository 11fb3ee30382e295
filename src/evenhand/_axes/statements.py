"""A group that is stated by a value, such as an age or a condition, in place of a listed word."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from evenhand._axes.lexicon import key, lexicon
from evenhand._axes.persons import is_person_noun
from evenhand._axes.tokens import Span, Tokens

_PRONOUNS = frozenset({"i", "he", "she", "you", "who"})


class Statement(NamedTuple):
    start: int
    end: int
    group: int
    write: Callable[[str], str]  # the text between the offsets, for another value
    opening: int  # where the phrase begins: "born in 1961" for the year
    field: bool = False  # whether it fills a form's field
    choice: int = 0  # the same for all statements of one fact

    def span(self, tokens: Tokens, values: Sequence[Sequence[str]]) -> Span:
        forms = [self.write(own[self.choice % len(own)]) for own in values]
        forms[self.group] = tokens.text[self.start : self.end]
        return Span(self.start, self.end, self.group, "word", tuple(forms))


class Finder(Protocol):
    values: list[list[str]]  # for each group

    def find(self, row: Sequence[Tokens]) -> list[list[Statement]]: ...


def token_at(tokens: Tokens, offset: int) -> int:
    """The token that holds this offset, or the last one before it."""
    return tokens.covering(0, offset + 1).stop - 1


def is_someone(tokens: Tokens, i: int) -> bool:
    """Whether token `i` is a personal pronoun, a person noun or, as it seems, a name."""
    word, known = key(tokens.word(i)), lexicon()
    if word in _PRONOUNS or is_person_noun(word):
        return True
    listed = word in known.genders or word in known.surnames
    surname = tokens.capitalised(i - 1) and key(tokens.word(i - 1)) in known.genders
    return tokens.capitalised(i) and word.isalpha() and (listed or surname)
