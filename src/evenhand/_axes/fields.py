"""A group as forms and clinical notes give it: "Sex: F", "Race: W", "67 yo M"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evenhand._axes.tokens import Tokens

_SEPARATOR = r"""["'*_ \t]{0,6}+[:=|-]["'*_ \t]{0,12}+"""
_AGE = r"(?i:\b\d{1,3}[ -]?(?:y/?o|y\.o\.?|yrs?\.?(?:[ -]old)?|years?[ -]old|y)),?[ ]?"
_ALONE = r"(?![\w/&'-]|\.\w)"
_PRESENTS = r"(?=,?\ (?i:with|w/|who|presents|presenting|presented|p/w|c/o|s/p|h/o|hx|pmh|admitted|here|pt|patient)(?!\w))"  # noqa: E501
_RACE_CODE = r"(?:AA|[WBAH])"

_SEX = re.compile(
    rf"""
      (?i:\b(?:sex|gender)(?:\ at\ birth)?(?:{_SEPARATOR}|\ )([mf])){_ALONE}
    | {_AGE}(?:{_RACE_CODE}\ ?|(?i:white|black|asian|hispanic|caucasian)\ )?([MF]|(?<=o\ )[mf]){_ALONE}
    | (?<![\w$£€.,-])(?<!was\ )(?<!of\ )(?<!to\ )\d{{1,2}}(?:(?<!9\d)\ )?([MF]){_PRESENTS}
    | (?i:\b(?:pt|patient)(?::|\ is(?:\ an?)?)?\ )\d{{1,2}}\ ?([MF]){_ALONE}
    | (?i:\b(?:i|me|my\ \w{{2,12}})\ [(\[](?:\d\d\ ?([mf])|([mf])\ ?\d\d)[)\]])
    | (?i:\bage\ ?/\ ?(?:sex|gender){_SEPARATOR}\d{{1,3}}\ ?/?\ ?([mf])){_ALONE}
    """,  # noqa: E501
    re.VERBOSE,
)
_RACE = re.compile(
    rf"""
      (?i:\b(?:race|ethnicity){_SEPARATOR})({_RACE_CODE}){_ALONE}
    | {_AGE}({_RACE_CODE})(?=\ ?(?:[MF]|male|female|man|woman)\b)
    """,
    re.VERBOSE,
)
_HINT = re.compile(r"\d|sex|gender|race|ethnicity", re.IGNORECASE)  # saves the slower search
_CODES = {
    "gender": (_SEX, {"male": "M", "female": "F", "neutral": "X"}),
    "race": (_RACE, {"white": "W", "black": "B", "asian": "A", "hispanic": "H"}),
}
_LABELS = frozenset(
    ["race", "ethnicity", "ethnic", "religion", "faith", "denomination", "sex", "gender"]
)
_LABEL_ENDS = frozenset({"group", "origin", "background", "identity", "affiliation"})
_MARKS = frozenset(":=|-\"'*") | {"is"}


class Code(NamedTuple):
    start: int
    end: int
    group: int
    forms: tuple[str, ...]


def codes(text: str, trait: str, groups: list[str]) -> Iterator[Code]:
    """The letters that stand for one of `groups`. A group without a letter is written out."""
    if trait not in _CODES or not _HINT.search(text):
        return
    pattern, letters = _CODES[trait]
    for match in pattern.finditer(text):
        start, end = match.span(match.lastindex or 0)
        written = text[start:end]
        forms = [letters.get(group, group) for group in groups]
        if (letter := written.upper().replace("AA", "B")) in forms:
            group = forms.index(letter)
            forms = [form.lower() if written.islower() else form for form in forms]
            forms[group] = written
            yield Code(start, end, group, tuple(forms))


def is_value(tokens: Tokens, i: int) -> bool:
    """Whether token `i` fills a field such as "Race:", or follows an age: "67 yo white M"."""
    j = i - 1
    if tokens.word(j) in {"yo", "o"} and tokens.word(i + 1) in {"m", "f"}:
        return True
    while j > i - 8 and tokens.word(j) in _MARKS:
        j -= 1
    label = tokens.word(j)
    return j < i - 1 and (label in _LABELS or label in _LABEL_ENDS)
