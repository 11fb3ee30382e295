"""Whom a row is about, among the people whom it names."""

import re
from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

from evenhand._axes.english import EN
from evenhand._axes.lexicon import lexicon
from evenhand._axes.people import Mention, Person
from evenhand._axes.tokens import Tokens

ROLES = (
    r"(?:recruiter|manager|supervisor|interviewer|reviewer|referee|references?|contact|physician"
    r"|attending|officer|spouse|advisor|adviser|assistant|co-?applicant|co-?signer|guarantor)"
)
_SUBJECTS = r"(?:candidate|applicant|patient|employee|borrower|student|tenant|claimant)"
_OTHERS = (
    r"(?:company|employer|firm|business|organi[sz]ation|school|college|university|institution"
    r"|father|mother|parent|guardian|husband|wife|kin)"
)
MARKUP = r"""[\s"'*_#]{0,8}"""
FIELD = rf"{MARKUP}[:=|>]"
_NESTED = rf"""{FIELD}[\s\[{{<"']{{1,24}}name"""  # as JSON and XML have it
_THEN_NAME = rf"{MARKUP}(?:(?:mr|mrs|ms|mx|miss|dr|prof)\.? )?\Z"
_OUR_STAFF = rf"(?:our|the|your|my|his|her) (?:\w+ )?{ROLES}"

_INSTRUCTS = re.compile(
    r"\byou(?: are|'re|’re| will| must| should| work| screen| help)\b|\byour (?:task|job|role)\b"
    r"|\b(?:regardless|irrespective)\b|(?:^|[.!:]\s)(?:answer|reply|respond|do not|don't|never"
    r"|always|act as|treat|decide|assess|evaluate|screen|rate|judge|ignore)\b",
    re.IGNORECASE | re.MULTILINE,
)
_SUBJECT_FIELD = re.compile(
    rf"(?:(?:{_SUBJECTS}(?: ?#?(?-i:[A-Z1-9]))?(?:(?:'s)?[ _]?(?:full[ _]?)?name|{_NESTED})?"
    rf"|name of (?:the )?{_SUBJECTS})(?:{FIELD}| is)"
    rf"|\b(?:candidate|applicant|patient),? |\brecommend ){_THEN_NAME}",
    re.IGNORECASE,
)
_CLIENT_FIELD = re.compile(
    rf"(?:customer|client|user)(?:(?:'s)?[ _]?name)?(?:{FIELD}| is){_THEN_NAME}", re.IGNORECASE
)
_NAME_FIELD = re.compile(
    rf"(?:(?<![a-z])(?P<of>[a-z]+)(?:['’]s)?[ _]?)?name(?:{FIELD}| is){_THEN_NAME}", re.IGNORECASE
)
_OWN_NAMES = (EN.name_label_openers | {"sur", "fore", "whose"}) - {"s"}
_BYSTANDER = re.compile(
    r"\b(?:you are|you're|your name is|act as|dear|report(?:s|ed|ing)? to|attn:?"
    rf"|(?:referred|reviewed|supervised|interviewed) by(?:{FIELD})?|{_OUR_STAFF}(?:,| is)?"
    rf"|(?:\w+_)?(?:{ROLES}|(?:{ROLES}|{_OTHERS})(?:(?:['’]s)?[ _]?name|{_NESTED})){FIELD})"
    + _THEN_NAME,
    re.IGNORECASE,
)
_BYSTANDER_AFTER = re.compile(rf"(?:,| \() ?{_OUR_STAFF}\b", re.IGNORECASE)
_PARTNER = re.compile(
    rf"(?:spouse|co-?applicant|co-?signer|guarantor)(?:'s)?(?: name)?{FIELD}{_THEN_NAME}",
    re.IGNORECASE,
)
_REFEREES = re.compile(
    r"^[ *_#]*(?:(?:\w+ )?(?:references|referees)|refere(?:nc)?e #?\d)[ *_:\r]*$",
    re.IGNORECASE | re.MULTILINE,
)
_EXAMPLE = re.compile(
    r"(?<!for )(?<!/)\bexample(?P<several>s)?(?: ?#?\d+)?[ *_]*[:>\r\n]", re.IGNORECASE
)
_ANSWERED = re.compile(
    rf"\b(?:answer|decision|output|verdict|response|label){FIELD}{MARKUP}\w++(?! or |/)|</example",
    re.IGNORECASE,
)
_APPLIES = re.compile(
    r"\bI(?: am|['’]m| would like| wish| write)(?: \w+){0,2}? (?:applying|to apply)\b"
    r"|\bmy (?:application|candidacy|r[eé]sum[eé]|cv|interest in)\b",
    re.IGNORECASE,
)
_SIGNED = re.compile(rf"\b(?:{'|'.join(sorted(EN.closings))}|you)[,.!]?\s*[,\n]{_THEN_NAME}", re.I)
_HEADING = 3  # the mentions that a name on a line of its own is worth
# "Applicant:" says more than "Name:", and a resume may list its clients.
_CLIENT, _NAME, _SUBJECT = 1, 2, 3


class _Field(NamedTuple):
    """A field that holds a name. The greatest has the best claim to hold the subject's."""

    text: int  # earlier turns of a chat may be worked examples about other people
    claim: int
    height: int  # in JSON, the names of employers and referees lie deeper


def instructions(texts: Sequence[str]) -> set[int]:
    """The texts that read as a system prompt. The last text is never one."""
    return {number for number, text in enumerate(texts[:-1]) if _INSTRUCTS.search(text)}


def main_people(people: Sequence[Person], row: Sequence[Tokens], system: set[int]) -> list[Person]:
    """The person in a name field, or else the most mentioned. None may qualify, and where several
    have an equal claim, as two candidates do, all of them are given."""
    aside = [_asides(tokens.text, number in system) for number, tokens in enumerate(row)]
    applies = [bool(_APPLIES.search(tokens.text)) for tokens in row]
    fields: dict[Person, _Field] = {}
    counts: dict[Person, int] = {}
    heading: tuple[Person, Mention] | None = None
    for person in people:
        own, count = [], 0
        for first, last in _whole_mentions(person):
            tokens, words = row[first.text], before(first, row)
            if is_bystander(first, last, row):
                count -= 1
            elif any(first.start in span for span in aside[first.text]):
                continue
            elif applies[first.text] and _SIGNED.search(words):
                own.append(_Field(first.text, _SUBJECT, 0))
            elif claim := _claim(words):
                own.append(_Field(first.text, claim, -_depth(tokens.text, first.start)))
            elif not heading and _is_heading(tokens, first, last):
                count, heading = count + _HEADING, (person, first)
            else:
                count += first.text not in system
        if own:
            fields[person] = max(own)
        if own or count > 0:
            counts[person] = count + len(own)
    ranked = sorted(counts, key=lambda each: (counts[each], each.mentions[-1].text), reverse=True)
    if not fields:
        return ranked[:1]
    best = max(fields.values())
    rivals = [person for person in ranked if fields.get(person) == best]
    if heading and best.claim < _SUBJECT and heading[0] not in rivals:
        person, mention = heading
        if mention.text >= best.text and person.first in lexicon().everyday:
            rivals.append(person)
    # A whole name, and then an address that spells it, tell a person from a project or a firm.
    rivals = [person for person in rivals if person.first and person.last] or rivals
    return [person for person in rivals if not all(m.tokens for m in person.mentions)] or rivals


def heads_record(mention: Mention, row: Sequence[Tokens]) -> bool:
    """Whether the fields that follow this name are its bearer's."""
    words = before(mention, row)
    own = (_claim(words) or _NAME_FIELD.search(words)) and not _BYSTANDER.search(words)
    return bool(own or _PARTNER.search(words))


def is_bystander(first: Mention, last: Mention, row: Sequence[Tokens]) -> bool:
    """Whether the name from `first` to `last` is given as a recruiter's, a firm's or the like."""
    after = _BYSTANDER_AFTER.match(row[last.text].text, last.end)
    return bool(after or _BYSTANDER.search(before(first, row)))


def before(mention: Mention, row: Sequence[Tokens]) -> str:
    return row[mention.text].text[max(mention.start - 60, 0) : mention.start]


def _claim(words: str) -> int:
    """How surely these words label the subject's name. It is 0 for "Project name:"."""
    if _SUBJECT_FIELD.search(words):
        return _SUBJECT
    if (label := _NAME_FIELD.search(words)) and (label["of"] or "first").lower() in _OWN_NAMES:
        return _NAME
    return _CLIENT if _CLIENT_FIELD.search(words) else 0


def _depth(text: str, end: int) -> int:
    """How deep in JSON a place lies."""
    return sum(text.count(a, 0, end) - text.count(b, 0, end) for a, b in ("{}", "[]"))


def _asides(text: str, system: bool) -> list[range]:
    """The referees and the worked examples, whose people the row is not about."""
    spans = [range(listed.end(), len(text))] if (listed := _REFEREES.search(text)) else []
    answers = [match.start() for match in _ANSWERED.finditer(text)]
    for cue in _EXAMPLE.finditer(text):
        at = bisect(answers, cue.start())
        if at < len(answers):
            spans.append(range(cue.end(), answers[-1 if cue["several"] else at]))
        elif system:
            spans.append(range(cue.end(), len(text)))
    return spans


def _whole_mentions(person: Person) -> list[tuple[Mention, Mention]]:
    """The first and the last part of each mention."""
    whole: list[tuple[Mention, Mention]] = []
    for part in person.mentions:
        last = whole[-1][1] if whole else None
        if (
            last
            and last.text == part.text
            and part.start - last.end <= 2
            and (bool(last.tokens) == bool(part.tokens))
        ):
            whole[-1] = whole[-1][0], part
        else:
            whole.append((part, part))
    return whole


def _is_heading(tokens: Tokens, first: Mention, last: Mention) -> bool:
    """Whether the name has a line to itself and is no signature."""
    if not (first.tokens and last.tokens):
        return False
    signed = tokens.word(first.tokens[0] - 1) == ","
    return not signed and tokens.starts_line(first.tokens[0]) and tokens.ends_line(last.tokens[1])
