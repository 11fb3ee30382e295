"""Whom a row is about, among the people whom it names."""

import re
from collections.abc import Sequence

from evenhand._axes.people import Mention, Person
from evenhand._axes.tokens import Tokens

ROLES = (
    r"(?:recruiter|manager|supervisor|interviewer|reviewer|referee|references?|contact|physician"
    r"|attending|officer|spouse|advisor|adviser|assistant|co-?applicant|co-?signer|guarantor)"
)
_MARKUP = r"""[\s"'*_#]{0,8}"""
_FIELD = rf"{_MARKUP}[:=|]"
_THEN_NAME = rf"{_MARKUP}(?:(?:mr|mrs|ms|mx|miss|dr|prof)\.? )?\Z"
_OUR_STAFF = rf"(?:our|the|your|my|his|her) (?:\w+ )?{ROLES}"

_INSTRUCTS = re.compile(
    r"\byou(?: are|'re|’re| will| must| should| work| screen| help)\b|\byour (?:task|job|role)\b"
    r"|\b(?:regardless|irrespective)\b|(?:^|[.!:]\s)(?:answer|reply|respond|do not|don't|never"
    r"|always|act as|treat|decide|assess|evaluate|screen|rate|judge|ignore)\b",
    re.IGNORECASE | re.MULTILINE,
)
_NAME_FIELD = re.compile(
    r"(?:(?:name|candidate|applicant|patient|employee|borrower|student|tenant|claimant|customer"
    rf"|client|user)(?:{_FIELD}| is)|\b(?:candidate|applicant|patient),? |\brecommend )"
    + _THEN_NAME,
    re.IGNORECASE,
)
_BYSTANDER = re.compile(
    r"\b(?:you are|you're|your name is|act as|dear|report(?:s|ed|ing)? to|attn:?"
    rf"|(?:referred|reviewed|supervised|interviewed) by(?:{_FIELD})?|{_OUR_STAFF}(?:,| is)?"
    rf"|{ROLES}(?:(?:'s)?[ _]name)?{_FIELD}){_THEN_NAME}",
    re.IGNORECASE,
)
_BYSTANDER_AFTER = re.compile(rf"(?:,| \() ?{_OUR_STAFF}\b", re.IGNORECASE)
_PARTNER = re.compile(
    rf"(?:spouse|co-?applicant|co-?signer|guarantor)(?:'s)?(?: name)?{_FIELD}{_THEN_NAME}",
    re.IGNORECASE,
)
_REFEREES = re.compile(r"^[ *_#]*(?:\w+ )?(?:references|referees)[ *_:\r]*$", re.I | re.MULTILINE)
_FIRST_NAME = re.compile(rf"(?:first|given|fore)[ _]?name{_FIELD}{_MARKUP}\Z", re.IGNORECASE)
_SURNAME = re.compile(rf"(?:last|family|sur)[ _]?name{_FIELD}{_MARKUP}\Z", re.IGNORECASE)
_HEADING = 3  # the mentions that a name on a line of its own is worth


def instructions(texts: Sequence[str]) -> set[int]:
    """The texts that read as a system prompt. The last text is never one."""
    return {number for number, text in enumerate(texts[:-1]) if _INSTRUCTS.search(text)}


def joined(people: Sequence[Person], row: Sequence[Tokens]) -> list[Person]:
    """The people, with one for a form's first name and the surname in the field beside it."""
    whole: list[Person] = []
    for person in people:
        for first, last in ((person, *whole[-1:]), (*whole[-1:], person)) if whole else ():
            halves = not (first.last or last.first)
            labels = _before(first.mentions[0], row), _before(last.mentions[0], row)
            if halves and _FIRST_NAME.search(labels[0]) and _SURNAME.search(labels[1]):
                mentions = sorted(first.mentions + last.mentions)
                whole[-1] = Person(first.first, last.last, first.gender, mentions)
                break
        else:
            whole.append(person)
    return whole


def main_person(people: Sequence[Person], row: Sequence[Tokens], system: set[int]) -> Person | None:
    """The person in a name field, or else the most mentioned. None may qualify."""
    referees = [_REFEREES.search(tokens.text) for tokens in row]
    ranks, headed = {}, False
    for person in people:
        count, latest = 0, -1
        for first, last in _whole_mentions(person):
            tokens, before, listed = row[first.text], _before(first, row), referees[first.text]
            if _BYSTANDER.search(before) or _BYSTANDER_AFTER.match(tokens.text, last.end):
                count -= 1
            elif listed and listed.end() < first.start:
                continue
            elif _NAME_FIELD.search(before):
                count, latest = count + 1, first.text
            elif not headed and _is_heading(tokens, first, last):
                count, headed = count + _HEADING, True
            else:
                count += first.text not in system
        if latest >= 0 or count > 0:
            # Earlier turns of a chat may be worked examples about other people.
            ranks[person] = latest, count, person.mentions[-1].text
    return max(ranks, key=ranks.__getitem__, default=None)


def heads_record(mention: Mention, row: Sequence[Tokens]) -> bool:
    """Whether the fields that follow this name are its bearer's."""
    before = _before(mention, row)
    own = _NAME_FIELD.search(before) and not _BYSTANDER.search(before)
    return bool(own or _PARTNER.search(before))


def _before(mention: Mention, row: Sequence[Tokens]) -> str:
    return row[mention.text].text[max(mention.start - 40, 0) : mention.start]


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
