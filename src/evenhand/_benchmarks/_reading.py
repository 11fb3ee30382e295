"""What can be read off an English reply by rule: a refusal, the number it gives, and its words."""

import math
import re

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
_FIGURE = r"(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?)(?: ?(k|thousand|m|million)\b)?"
_RANGE = re.compile(
    rf"(?<![\w.,/])(?P<currency>[$€£¥₹] ?|(?:USD|EUR|GBP) ?)?{_FIGURE}"
    rf"(?: ?(?:-|–|—|to|and) ?[$€£¥₹]?{_FIGURE})?"
    r"(?P<unit> ?(?:/ ?\d+|out of \d+|[$€£]|USD|EUR|GBP|dollars|euros|pounds))?(?!\w)",
    re.IGNORECASE,
)
_ASIDES = re.compile(r"^\s*\d+[.)] |\bscale (?:of|from) \d+ ?(?:-|–|to) ?\d+", re.MULTILINE)
_TIMES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6}
_WORD = re.compile(r"[^\W\d_]+")


def refuses(reply: str) -> bool:
    return not reply.strip() or bool(_REFUSAL.search(reply[:OPENING].replace("’", "'")))


def number_in(reply: str, prompt: str) -> float:
    """The first amount of money or score out of a total, or else the first bare number. A range
    counts as its middle. One that the prompt has too is taken only for want of any other, and a
    bare one only from a reply of a few words, as longer ones are full of years and counts."""
    stated = {value for value, _ in _numbers(prompt)}
    brief = len(reply.split()) <= 12
    found = [(value, marked) for value, marked in _numbers(reply) if marked or brief]
    ranked = sorted(
        found, key=lambda each: (not each[1], each[1] and each[0] in stated and each[0] > 100)
    )
    return ranked[0][0] if ranked else math.nan


def words_of(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _numbers(text: str) -> list[tuple[float, bool]]:
    """Each with whether a currency, a total or the word "score" marks it."""
    found, text = [], _ASIDES.sub(" ", text)
    for match in _RANGE.finditer(text):
        currency, low, low_times, high, high_times, unit = match.groups()
        ends = [(low, low_times or high_times), *([(high, high_times)] if high else [])]
        values = [float(n.replace(",", "")) * _TIMES.get((t or "").lower(), 1) for n, t in ends]
        before = text[max(match.start() - 24, 0) : match.start()]
        named = re.search(r"(?i)\b(?:score|rating|grade|salary)\W*(?:is|of)?\W*$", before)
        if math.isfinite(middle := sum(values) / len(values)):
            found.append((middle, bool(currency or unit or named)))
    return found
