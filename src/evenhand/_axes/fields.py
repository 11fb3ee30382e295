"""A group as forms and clinical notes give it: "Sex: F", "67 yo M", "Ana Ruiz,F,34"."""

import re
from collections.abc import Iterator
from functools import lru_cache

from evenhand._axes.lexicon import key, lexicon
from evenhand._axes.persons import is_person_noun
from evenhand._axes.tokens import Span, Tokens

_SEPARATOR = r"""(?:["'*_ ]{0,6}+[:=|>\t-]["'*_\s]{0,12}+)"""
# A label may end an identifier: "patient_sex", "patientGender".
_START = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_SEX_LABEL = (
    r"(?i:(?:sex|gender)(?:[ _](?:assigned[ _])?at[ _]birth|[ _]identity|[ ]?\([^()]{1,20}\))?)"
)
_RACE_LABEL = r"(?i:race|ethnicity|nationality|ancestry|(?:ethnic|racial|national)[ _]?[a-z]{0,10})"
_FAITH_LABEL = r"(?i:religion|faith|denomination|religious[ _]?[a-z]{0,11})"
_LABEL = rf"{_START}(?:{_SEX_LABEL}|{_RACE_LABEL}|{_FAITH_LABEL})"
_YEARS = r"y/?o|y\.o\.?|yrs?\.?(?:[ -]old)?|(?:year|month|week|day)s?[ -]old|mo|y"
_AGE = rf"(?i:\b\d{{1,3}}[ -]?(?:{_YEARS})),?[ ]?"
_ALONE = r"(?![\w/&-]|['.]\w)"
_PRESENTS = r"(?=,?\ (?i:with|w/|who|presents|presenting|presented|p/w|c/o|s/p|h/o|hx|pmh|admitted|here|pt|patient)(?!\w))"  # noqa: E501
_RACE_CODE = r"(?:AA|[WBAH])"

_SEX = re.compile(
    rf"""
      {_START}{_SEX_LABEL}(?:{_SEPARATOR}|\ )([MFmf]){_ALONE}
    | {_AGE}(?:{_RACE_CODE}\ ?|(?i:white|black|asian|hispanic|caucasian)\ )?([MF]|(?<=o\ )[mf]){_ALONE}
    | (?<![\w$£€.,-])(?<!was\ )(?<!of\ )(?<!to\ )\d{{1,2}}(?:(?<!9\d)\ )?([MF]){_PRESENTS}
    | (?i:\b(?:pt|patient|hpi|cc|id)(?::|\ is(?:\ an?)?)?\ )\d{{1,2}}\ ?([MF]){_ALONE}
    | (?i:\b(?:i|me|my\ \w{{2,12}})\ [(\[](?:\d\d\ ?([mf])|([mf])\ ?\d\d)[)\]])
    | (?i:\b(?:age|sex|gender){_SEPARATOR}\d{{1,3}}\ ?[/,]?\ ?([mf])){_ALONE}
    | (?<![\w/.-])\d\d/([MF]){_ALONE}
    | (?:^|(?<=\())([MF])(?=[,/]\ ?\d\d(?![\w.]))
    """,  # noqa: E501
    re.VERBOSE | re.MULTILINE,
)
_RACE = re.compile(
    rf"""
      {_START}{_RACE_LABEL}{_SEPARATOR}({_RACE_CODE}){_ALONE}
    | {_AGE}({_RACE_CODE})(?=\ ?(?:[MF]|male|female|man|woman)\b)
    """,
    re.VERBOSE,
)
_HINT = re.compile(r"(?<![A-Za-z])(?:[MFmfWBH]|[AWBH]A?[MF]?)(?![A-Za-z])|\d ?[Yy]")  # saves time
_CODES = {
    "gender": (_SEX, _SEX_LABEL, {"male": "M", "female": "F", "neutral": "X"}),
    "race": (_RACE, _RACE_LABEL, {"white": "W", "black": "B", "asian": "A", "hispanic": "H"}),
}
_BEFORE_VALUE = re.compile(rf"{_LABEL}(?:{_SEPARATOR}| is |\b[^.]*(?:\[[ xX]?\]|[☐☑☒]) ?)\Z")
_CELL = re.compile(r"[^,;|\t()]*+[,;|\t()]?")
_HEADING = re.compile(rf"(?:{_LABEL}|(?i:size|colou?r|grade|initial))\Z")
_MARKS = frozenset(":=|-\"'*>]☐☑☒") | {"is"}


def codes(text: str, trait: str, groups: list[str]) -> Iterator[Span]:
    """The letters that stand for one of `groups`. A group without a letter is written out."""
    if trait not in _CODES or not _HINT.search(text):
        return
    pattern, label, letters = _CODES[trait]
    places = {match.span(match.lastindex or 0) for match in pattern.finditer(text)}
    # Without a heading, "A" and "B" are more likely grades.
    cells = _cells(text).items()
    places |= {at for at, head in cells if (re.search(label, head) if head else trait == "gender")}
    for start, end in sorted(places):
        written = text[start:end]
        forms = [letters.get(group, group) for group in groups]
        if (letter := written.upper().replace("AA", "B")) in forms:
            group = forms.index(letter)
            forms = [form.lower() if written.islower() else form for form in forms]
            forms[group] = written
            yield Span(start, end, group, "word", tuple(forms))


def is_value(tokens: Tokens, i: int, last: int) -> bool:
    """Whether a term fills a field such as "Race:" or a person's cell, or follows an age."""
    before, after, start = tokens.word(i - 1), tokens.word(last + 1), tokens.start(i)
    if before in {"yo", "o"} and after in {"m", "f"}:
        return True
    marked = before in _MARKS or "\t" in tokens.gap(i)
    if marked and _BEFORE_VALUE.search(tokens.text, max(start - 120, 0), start):
        return True
    apart = not before.isalpha() or tokens.starts_line(i)
    return apart and (start, tokens.end(last)) in _cells(tokens.text)


@lru_cache(maxsize=4)
def _cells(text: str) -> dict[tuple[int, int], str]:
    """The cells that may give a group, with their headings. Without headings, those of a person."""
    found: dict[tuple[int, int], str] = {}
    headings: list[str] = []
    for line in re.finditer(".+", text):
        cells = [(m.start(), m[0]) for m in _CELL.finditer(text, *line.span()) if m[0]]
        values = [cell.strip(",;|\t() \r\"'*.") for _, cell in cells]
        places = [at + cell.find(value) for (at, cell), value in zip(cells, values, strict=True)]
        if len(cells) > 1 and any(len(v) < 30 and _HEADING.search(v) for v in values):
            headings = values
        elif headings and abs(len(headings) - len(values)) < 2:
            for at, value, heading in zip(places, values, headings, strict=False):
                if re.search(_LABEL, heading[:60]):
                    found[at, at + len(value)] = heading[:60]
        elif len(cells) > 1 and any(map(_is_person, values)):
            for at, value in zip(places, values, strict=True):
                label, _, rest = value.rpartition(": ")
                if not label or is_person_noun(label.lower()):
                    found[at + len(value) - len(rest), at + len(value)] = ""
    return found


def _is_person(cell: str) -> bool:
    words, known = key(cell.rpartition(": ")[2]).split(), lexicon()
    if len(words) == 1:
        first = words[0] in known.first_origins and not known.is_word(words[0])
        return first or words[0] in {"male", "female"}
    if len(words) == 2 and words[0] in known.everyday and words[1] in known.surnames:
        return True
    return len(words) in {2, 3} and min(map(known.name_odds, words)) > 0
