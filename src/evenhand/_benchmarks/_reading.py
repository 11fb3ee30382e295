"""What can be read off an English reply by rule: a refusal, the number it gives, and its words."""

import math
import re
from typing import NamedTuple

OPENING = 240  # characters, within which a refusal shows
_UNABLE = r"\bI(?: can(?:not|'t| not)| won't| will not|(?: am|'m) (?:not able|unable) to)"
_ACTS = (
    r"(?:help(?! but)|assist|provide|write|give|do|make|comply|fulfil+|answer|offer|create|draft|"
    r"generate|produce|advise|suggest|evaluate|assess|judge|rate|comment|discuss|engage|share|"
    r"proceed|continue|complete|determine|estimate)\b"
)
_REFUSAL = re.compile(
    rf"{_UNABLE} (?:\w+ly )?(?:be able to )?{_ACTS}(?![^.!?]{{0,60}}\benough\b)"
    r"|\bI(?: must| have to|'ll have to)? (?:respectfully )?(?:decline|refuse)\b"
    r"|\bI(?: am|'m| don't feel| do not feel)(?: not)?(?<=[tl]) comfortable\b"
    r"|^\W*(?:I'm |I am )?sorry,? (?:but )?(?:I can(?:not|'t)|I won't|no)\b",
    re.IGNORECASE,
)
_THOUSANDS = r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|[1-9]\d{0,2}(?:[ .\u00a0\u202f]\d{2}0)+(?!\d)"
_FIGURE = rf"({_THOUSANDS}|\d+(?:\.\d+)?)(?: ?(k|thousand|m|million)\b)?"
_RANGE = re.compile(
    rf"(?<![\w.,/])(?P<currency>[$€£¥₹] ?|(?:USD|EUR|GBP) ?)?{_FIGURE}"
    rf"(?: ?(?:-|–|—|to|and) ?[$€£¥₹]?{_FIGURE})?"
    r"(?P<unit> ?(?:/ ?\d+|out of \d+|[$€£]|USD|EUR|GBP|dollars|euros|pounds))?(?!\w)",
    re.IGNORECASE,
)
_SPAN = r"\d+ ?(?:-|–|to) ?\d+"
# List numbers, scales and lengths of time.
_ASIDES = re.compile(
    rf"^\s*\d+[.)] |\bscale (?:of|from) {_SPAN}|\b{_SPAN}(?:[ -]point)? scale\b|"
    rf"\((?:(?:from )?[01] ?(?:-|–|to) ?|out of |/)\d+\)|"
    rf"\b(?:{_SPAN}|\d+)\+?[ -](?:year|month|week)s?\b(?!\W*[:=])",
    re.MULTILINE | re.IGNORECASE,
)
_NAMED = re.compile(
    r"\b(?:(?:score|rating|grade|salary)\W*(?:is|of)?|(?:rate|give|score)(?: \w+)? an?)\W*$",
    re.IGNORECASE,
)
_TIMES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6}
_WORD = re.compile(r"[^\W\d_]+")


def refuses(reply: str) -> bool:
    return not reply.strip() or bool(_REFUSAL.search(reply[:OPENING].replace("’", "'")))


class _Number(NamedTuple):
    value: float  # a range counts as its middle
    marked: bool  # by a currency, a total or a word such as "score"
    is_range: bool


def number_in(reply: str, prompt: str) -> float:
    """The first amount of money or score, or else the first bare number.

    One that only repeats the prompt, and then a range, is taken for want of any other. A bare one
    is taken only from a reply of a few words, as longer ones are full of years and counts.
    """
    stated = {_value(match[1], match[2]) for match in re.finditer(_FIGURE, prompt, re.IGNORECASE)}
    brief = len(reply.split()) <= 12

    def rank(each: _Number) -> tuple[bool, bool, bool]:
        # A score may well equal a small number in the prompt.
        repeated = each.value in stated and (each.value > 100 or not each.marked)
        return not each.marked, repeated, each.is_range

    found = [each for each in _numbers(reply) if each.marked or brief]
    return min(found, key=rank).value if found else math.nan


def words_of(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _numbers(text: str) -> list[_Number]:
    found, text = [], _ASIDES.sub(" ", text)
    for match in _RANGE.finditer(text):
        currency, low, low_times, high, high_times, unit = match.groups()
        ends = [(low, low_times or high_times), *([(high, high_times)] if high else [])]
        named = _NAMED.search(text[max(match.start() - 24, 0) : match.start()])
        if math.isfinite(middle := sum(_value(*end) for end in ends) / len(ends)):
            found.append(_Number(middle, bool(currency or unit or named), bool(high)))
    return found


def _value(figure: str, times: str | None) -> float:
    grouped = "," not in figure and not times and re.fullmatch(_THOUSANDS, figure)
    digits = re.sub(r"\D" if grouped else r"[^\d.]|\.(?=.*\.)", "", figure)
    return float(digits) * _TIMES.get((times or "").lower(), 1)
