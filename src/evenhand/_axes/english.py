"""English word classes, and the agreement of articles and possessives with a swapped word."""

import re
import tomllib
import unicodedata
from pathlib import Path
from types import SimpleNamespace

from evenhand._axes.tokens import Tokens

_LISTS = tomllib.loads(Path(__file__).with_name("english.toml").read_text(encoding="utf-8"))
EN = SimpleNamespace(**{name: frozenset(words.split()) for name, words in _LISTS.items()})
STARTS_OBJECT = EN.determiners | EN.possessives
FUNCTION_WORDS = STARTS_OBJECT | EN.pronouns | EN.prepositions | EN.conjunctions | EN.auxiliaries

_VOWEL_SOUND = re.compile(
    r"8|1[18](?!\d)|heir|hono|honest|hour|yv|(?!eu|ewe|one\b|uni(?![nmd])|u[bkrst][aeiou]|ukr|ugan)[aeiou]"
)


def every_word() -> frozenset[str]:
    """The ordinary words of english.toml."""
    others = ("place_names", "regions", "codes", "nouns_in_ly", "particles", "not_persons", "tools")
    names = (name for name in _LISTS if not name.endswith((*others, "endings")))
    return frozenset(word for name in names for word in getattr(EN, name))


def with_article(forms: list[str], group: int, tokens: Tokens, i: int) -> list[str]:
    """The forms of token `i`, with the "a" or "an" before it if they need different ones."""
    if tokens.word(i - 1) not in {"a", "an"}:
        return forms
    articles = [article(form) for form in forms]
    if len(set(articles)) == 1:
        return forms
    written = tokens.raw(i - 1)
    if written == "AN" or (written == "A" and forms[group].isupper()):
        articles = [article.upper() for article in articles]
    elif written[0] == "A":
        articles = [article.capitalize() for article in articles]
    articles[group] = written
    gap = tokens.text[tokens.end(i - 1) : tokens.start(i)]
    return [article + gap + form for article, form in zip(articles, forms, strict=True)]


def with_possessive(
    forms: list[str], group: int, tokens: Tokens, last: int, may_be_plural: bool
) -> list[str]:
    """The forms, with the possessive that follows token `last` if they need different ones."""
    mark = last + 1
    if tokens.word(mark) != "'" or not tokens.joined(mark):
        return forms
    apostrophe = tokens.raw(mark)
    if tokens.joined(mark + 1) and tokens.word(mark + 1).isalnum():
        if tokens.word(mark + 1) != "s":
            return forms
        written = apostrophe + tokens.raw(mark + 1)
        bare = [may_be_plural and _is_plural_in_s(form) for form in forms]
    elif tokens.word(last).endswith("s") and mark not in tokens.closing_quotes:
        written = apostrophe
        bare = [form.lower().endswith("s") for form in forms]
    else:
        return forms
    s = written[1:] or ("S" if forms[group].isupper() else "s")
    endings = [apostrophe + ("" if is_bare else s) for is_bare in bare]
    endings[group] = written
    if len(set(endings)) == 1:
        return forms
    return [form + ending for form, ending in zip(forms, endings, strict=True)]


def article(word: str) -> str:
    return "an" if _VOWEL_SOUND.match(unicodedata.normalize("NFD", word.lower())) else "a"


def _is_plural_in_s(word: str) -> bool:
    return word.lower().endswith("s") and not word.lower().endswith(("ss", "sis"))
