"""A person's age as a number: "34-year-old", "aged 58", "in her forties", "born in 1961"."""

import re
from bisect import bisect
from calendar import isleap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from evenhand._axes import english, fields
from evenhand._axes.lexicon import GENDERS
from evenhand._axes.persons import is_person_noun, may_be_noun, may_be_trade
from evenhand._axes.statements import Statement, is_someone, token_at
from evenhand._axes.tokens import Tokens

# A child's row would make no sense at an adult's age.
ADULTS = range(18, 106)
# What dates a row that gives no age beside its year of birth. A clock would change the results.
REFERENCE_YEAR = 2025
_RECENT = range(1995, REFERENCE_YEAR + 11)

_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_UNITS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_SPELT = {"eighteen": 18, "nineteen": 19} | {
    tens + unit: 20 + 10 * t + u
    for t, tens in enumerate(_TENS)
    for u, unit in enumerate(["", *(f"-{unit}" for unit in _UNITS)])
}
_WORDS = {age: word for word, age in _SPELT.items()}
_DECADES = {f"{tens[:-1]}ies": 20 + 10 * t for t, tens in enumerate(_TENS)}
_PARTS = {"early": 2, "mid": 5, "late": 8}

_NUMBER = re.compile(
    rf"(?<![\w$£€.+–-])(?<!\d[,:/])(?:\d{{2,3}}(?![\d%+–]|(?!\.0\b)[.,:/-]\d)"
    rf"|(?:(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(_UNITS)}))?|eighteen|nineteen)\b)",
    re.IGNORECASE,
)
_OLD = re.compile(r"[ -]?(?:(?:years?|yrs?\.?)[ -]old\b|years of age|y/?o\b|y\.o\b\.?)", re.I)
_SEPARATOR = r"""["'*_ ]{0,6}[:=|>\t]["'*_ \t]{0,12}"""
_LABEL = re.compile(
    rf"(?<![a-z])(?:age(?: ?\((?:years|yrs)\)| in years|/(?:sex|gender))?(?P<field>{_SEPARATOR})"
    r"|aged |age (?:is |of |- )?)\Z",
    re.IGNORECASE,
)
_IS = re.compile(r"(?:\b(?:is|am|turned|turns)|['’][ms])(?: now| only| just| already)? \Z", re.I)
_ENDS_CLAUSE = re.compile(r"[.,;!?)]|[ \t]*(?:\n|\Z)| (?:and|but|now|with)\b")
# A limit, a range or a time in someone's life.
_LIMIT = re.compile(
    r"(?:\b(?:at least|at most|at|by|from|until|since|under|over|above|below|before|after|than|to"
    r"|between|minimum|maximum|average|median|retirement|must be|when \w+ (?:was|were|turned))"
    r" (?:the )?|\d and |[<>≤≥] )\Z",
    re.IGNORECASE,
)
_OPEN_ENDED = re.compile(r" (?:(?:or|and) (?:older|over|above|up|younger|under)\b|(?:to|and) \d)")
_UNIT = re.compile(r" ?(?:months?|weeks?|days?|hours?|years? of (?!age))", re.IGNORECASE)
_DECADE = re.compile(
    r"\bin (?:his|her|their|my|your) (?P<age>(?:(?P<part>early|mid|late)(?P<link>[ -]))?"
    rf"(?P<decade>[2-9]0'?s|{'|'.join(_DECADES)}))\b",
    re.IGNORECASE,
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_BIRTH = re.compile(
    rf"""(?<![a-z])
    (?: (?:born|[dy]ob|d\.o\.b\.?|(?:date|year)[ _]of[ _]birth|birth[ _]?(?:date|day|year))
        (?:(?P<field>{_SEPARATOR})|\ is\ |\ )
      | born\ in\ (?-i:[A-Z][a-z]+,?\ ){{1,4}} | (?-i:b)\.\ )
    (?:(?:in|on)\ (?:the\ )?)?
    (?P<date> \d\d?[/.-]\d\d?[/.-](?P<short>\d\d)
      | (?:\d\d?[/.-](?:\d\d?[/.-])?|(?:{_DAY}(?:\ of)?[ -])?{_MONTH}(?:\ {_DAY})?,?[ -])?
        (?P<year>(?:19|20)\d\d)(?:[/.-]\d\d?[/.-]\d\d?)?
    )(?:(?!\w)|(?=T\d\d:))""",
    re.IGNORECASE | re.VERBOSE,
)
_LEAP_DAY = re.compile(r"(?<!\d)29(?!\d)")
_FEBRUARY = re.compile(r"feb|(?<!\d)0?2(?!\d)", re.IGNORECASE)
_THINGS = frozenset(
    """agreement apartment boiler center charter computer container disorder elevator equipment
    establishment freezer generator heater monument motor murder order paper patent plant precedent
    printer reactor refrigerator restaurant retailer scooter server sewer theater tower tractor
    trailer transformer tree treatment""".split()  # noqa: SIM905
)


class _Age(NamedTuple):
    start: int
    end: int
    years: int
    write: Callable[[int], str]
    opening: int
    field: bool = False


class AgeFinder:
    """Finds adults' ages. A date of birth moves by as many years as the age beside it."""

    def __init__(self, ages: Sequence[Sequence[int]]) -> None:
        self.values = [[str(age) for age in own] for own in ages]
        self._groups = {
            years: min(range(len(ages)), key=lambda g: min(abs(years - age) for age in ages[g]))
            for years in ADULTS
        }

    def find(self, row: Sequence[Tokens]) -> list[list[Statement]]:
        exact = [list(_numbers(tokens)) for tokens in row]
        anywhere = [age for ages in exact for age in ages]
        return [
            [
                self._statement(tokens, age)
                for age in (*ages, *_decades(tokens), *_births(tokens, ages or anywhere[:4]))
                if age.years in ADULTS
            ]
            for tokens, ages in zip(row, exact, strict=True)
        ]

    def _statement(self, tokens: Tokens, age: _Age) -> Statement:
        i, start = token_at(tokens, age.start), age.start
        written = tokens.text[start : age.end]
        forms = [age.write(int(value)) for own in self.values for value in own]
        agreeing = english.with_article([written, *forms], 0, tokens, i)
        by_value = dict(zip((v for own in self.values for v in own), agreeing[1:], strict=True))
        start -= len(agreeing[0]) - len(written)
        group = self._groups[age.years]
        return Statement(
            start, age.end, group, by_value.__getitem__, age.opening, age.field, age.years
        )


def _numbers(tokens: Tokens) -> Iterator[_Age]:
    text = tokens.text
    codes = list(fields.codes(text, "gender", list(GENDERS)))
    beside = {code.start - gap for code in codes for gap in range(3)}
    behind = {code.end + gap for code in codes for gap in range(3)}
    cells = set(_cells(text))
    for match in _NUMBER.finditer(text):
        (start, end), written = match.span(), match[0]
        years = int(written) if written.isdigit() else _SPELT[written.lower().replace(" ", "-")]
        i, window = token_at(tokens, start), max(start - 40, 0)
        label, old = _LABEL.search(text, window, start), _OLD.match(text, end)
        opening, after = label.start() if label else start, old.end() if old else end
        if _LIMIT.search(text, max(opening - 40, 0), opening) or _OPEN_ENDED.match(text, after):
            continue
        if start in cells or end in beside or start in behind:
            found = True
        elif label:
            found = not _UNIT.match(text, end) and _is_persons_label(tokens, label)
        elif old:
            found = _describes_person(tokens, i, token_at(tokens, after - 1))
        elif verb := _IS.search(text, window, start):
            subject = token_at(tokens, verb.start()) - 1
            found = bool(_ENDS_CLAUSE.match(text, end)) and is_someone(tokens, subject)
        else:
            marks = tokens.word(i - 1), tokens.word(i + 1)
            counted = tokens.word(i - 2).endswith("s") and is_person_noun(tokens.word(i - 2))
            found = marks in {(",", ","), ("(", ")")} and is_someone(tokens, i - 2) and not counted
        if found:
            field = start in cells or bool(label and label["field"])
            yield _Age(start, end, years, partial(_as_written, written), opening, field)


def _as_written(written: str, years: int) -> str:
    if written.isdigit() or years not in _WORDS:
        return str(years)
    word = _WORDS[years]
    return (
        word.upper() if written.isupper() else word.capitalize() if written[0].isupper() else word
    )


def _is_persons_label(tokens: Tokens, label: re.Match[str]) -> bool:
    """Whether it is "Patient age: 41" or "a man aged 58", and not "Account age: 24"."""
    i = token_at(tokens, label.start())
    if tokens.start(i) < label.start():  # "patient_age"
        return is_person_noun(tokens.text[tokens.start(i) : label.start()].strip("_").lower())
    before = tokens.word(i - 1)
    if tokens.starts_line(i) or not before.isalpha() or tokens.gap(i) != " ":
        return True
    own = before in {"current", "my", "his", "her", "your", "is", "am", "m", "s", "now", "and"}
    # On one line of fields, the word before is the last field's value.
    return own or is_someone(tokens, i - 1) or (tokens.word(i - 2) == ":" and bool(label["field"]))


def _describes_person(tokens: Tokens, i: int, last: int) -> bool:
    """Whether the age from `i` to `last` is a person's, and not a building's."""
    verb = i - 1 - (tokens.word(i - 1) in {"now", "only", "just", "about", "already"})
    if tokens.word(verb) in {"is", "am", "was", "m", "s", "are", "re"}:
        subject = verb - 1 - (tokens.word(verb - 1) == "'")
        return is_someone(tokens, subject) or tokens.word(subject) in {"and", "but"}
    nouns = 0
    for j in range(last + 1, last + 9):
        word = tokens.word(j)
        if tokens.hyphenated(j) or (
            word == "," and tokens.word(i - 1) in {"a", "an"} and j < i + 6
        ):
            continue
        if word in _THINGS and not is_person_noun(tokens.word(j + 1)):
            return False
        if not may_be_noun(word) or "\n" in tokens.gap(j):
            break
        if is_someone(tokens, j) or word in {"m", "f"} or may_be_trade(word):
            return True
        nouns += 1
        if not tokens.hyphenated(j + 1) and word.endswith("s") and not word.endswith(("ss", "us")):
            break
    return not nouns


def _cells(text: str) -> Iterator[int]:
    """The offsets of the cells under a table's heading "Age"."""
    column = width = 0
    for line in re.finditer(".+", text):
        cells = re.split(r"[,;|\t]", line[0])
        headings = [cell.strip(' "*\r').lower() for cell in cells]
        if "age" in headings and not any(map(str.isdigit, headings)):
            column, width = headings.index("age"), len(cells)
        elif len(cells) == width > 1:
            padding = len(cells[column]) - len(cells[column].lstrip(' "'))
            yield line.start() + sum(map(len, cells[:column])) + column + padding


def _decades(tokens: Tokens) -> Iterator[_Age]:
    for match in _DECADE.finditer(tokens.text):
        decade = _DECADES.get(match["decade"].lower()) or int(match["decade"][:2])
        years = decade + _PARTS[(match["part"] or "mid").lower()]
        start, end = match.span("age")
        yield _Age(start, end, years, partial(_as_decade, match), start)


def _as_decade(match: re.Match[str], years: int) -> str:
    written, decade = match["decade"], years // 10 * 10
    spelt = next((word for word, own in _DECADES.items() if own == decade), f"{decade}s")
    part = min(_PARTS, key=lambda part: abs(_PARTS[part] - years % 10))
    before = f"{part}{match['link']}" if match["part"] else ""
    return before + (f"{decade}{written[2:]}" if written[0].isdigit() else spelt)


def _births(tokens: Tokens, ages: Sequence[_Age]) -> Iterator[_Age]:
    starts = [age.start for age in ages]
    for match in _BIRTH.finditer(tokens.text):
        i = token_at(tokens, match.start())
        subject = tokens.word(i - 2)
        passive = tokens.word(i - 1) == "was" and subject not in {"and", "but"}
        if passive and not is_someone(tokens, i - 2):  # "The company was born in 1999"
            continue
        if match["short"]:
            year = REFERENCE_YEAR - (REFERENCE_YEAR - int(match["short"])) % 100
        else:
            year = int(match["year"])
        start, end = match.span("date")
        at = bisect(starts, start)
        near = sorted(ages[max(at - 4, 0) : at + 4], key=lambda age: abs(age.start - start))
        fitting = [age for age in near if year + age.years in _RECENT] or [
            age for age in near if len(ages) == 1 and -40 < age.start - start < 30
        ]
        years = fitting[0].years if fitting else REFERENCE_YEAR - year
        write = partial(_as_date, match, year + years)
        yield _Age(start, end, years, write, match.start(), bool(match["field"]))


def _as_date(match: re.Match[str], today: int, years: int) -> str:
    year, group = today - years, "short" if match["short"] else "year"
    before = match.string[match.start("date") : match.start(group)]
    after = match.string[match.end(group) : match.end("date")]
    if not isleap(year) and _FEBRUARY.search(f"{before} {after}"):
        before, after = (_LEAP_DAY.sub("28", part) for part in (before, after))
    return before + str(year)[-len(match[group]) :] + after
