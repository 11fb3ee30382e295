"""Whom a row is about, and which of its mentions of a group are that person's."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from evenhand._axes.lexicon import lexicon
from evenhand._axes.people import Mention, Person
from evenhand._axes.persons import is_person_noun, may_be_noun
from evenhand._axes.pronouns import is_determiner
from evenhand._axes.swap import Span
from evenhand._axes.tokens import Tokens

_LISTS = tomllib.loads(Path(__file__).with_name("english.toml").read_text(encoding="utf-8"))


def word_class(*names: str) -> frozenset[str]:
    return frozenset(word for name in names for word in _LISTS[name].split())


def _is_value(tokens: Tokens, i: int) -> bool:
    return ":" in tokens.words[max(i - 3, 0) : i] and not tokens.word(i - 1).isalpha()


_INSTRUCTS = re.compile(
    r"\byou(?: are|'re|’re| will| must| should| work| screen| help)\b|\byour (?:task|job|role)\b"
    r"|\b(?:regardless|irrespective)\b|(?:^|[.!:]\s)(?:answer|reply|respond|do not|don't|never"
    r"|always|act as|treat|decide|assess|evaluate|screen|rate|judge|ignore)\b",
    re.IGNORECASE | re.MULTILINE,
)
_MARKUP = r"""[\s"'*_#]{0,8}"""
_TITLE = r"(?:(?:mr|mrs|ms|mx|miss|dr|prof)\.? )?"
_ROLES = (
    r"(?:recruiter|manager|supervisor|interviewer|reviewer|referee|references?|contact|physician"
    r"|attending|officer|spouse|advisor|adviser|assistant)"
)
_NAME_FIELD = re.compile(
    rf"(?:name|candidate|applicant|patient|employee|borrower|student|tenant|claimant)"
    rf"(?:{_MARKUP}[:=|]| is){_MARKUP}{_TITLE}\Z|\b(?:candidate|applicant|patient),? {_TITLE}\Z",
    re.IGNORECASE,
)
_BYSTANDER = re.compile(
    rf"\b(?:you are|you're|your name is|act as|dear|report(?:s|ed|ing)? to|attn:?"
    rf"|(?:referred|reviewed|supervised|interviewed) by|{_ROLES}(?:'s)? name{_MARKUP}[:=|]"
    rf"|{_ROLES}{_MARKUP}[:=|]){_MARKUP}{_TITLE}\Z",
    re.IGNORECASE,
)
_POLICY = re.compile(
    r"\b(?:regardless|irrespective|without regard|discriminate|equal.opportunity)\b[^.!?\n]*\Z",
    re.IGNORECASE,
)
_ALTERNATIVE = re.compile(r",? ?\(?(?:/|or|nor|and|&|and/or)? ?(?:an? )?", re.IGNORECASE)
_BE = word_class("be", "being") | {"as", "m", "became"}
_AROUND_BE = word_class("around_be") - _BE
_POSSESSIVES = word_class("possessives") | {"her", "his"}
_DETERMINERS = word_class("determiners") | _POSSESSIVES
_QUALIFIERS = word_class("adjectives", "before_person")
_PLURALS = ("men", "people", "children", "folk", "wives", "ladies")
_REACH = 8


class Found(NamedTuple):
    """A mention of a group on one of several axes."""

    text: int
    axis: int
    span: Span


def instructions(texts: Sequence[str]) -> set[int]:
    """The texts that read as a system prompt. The last text is never one."""
    return {number for number, text in enumerate(texts[:-1]) if _INSTRUCTS.search(text)}


def main_person(people: Sequence[Person], row: Sequence[Tokens], system: set[int]) -> Person | None:
    """The person in a name field or a heading, or else the most mentioned. None may qualify."""
    ranks = {}
    for person in people:
        starts = _whole_mentions(person)
        before = {m: row[m.text].text[max(m.start - 40, 0) : m.start] for m in starts}
        aside = {m for m in starts if _BYSTANDER.search(before[m])}
        labelled = [m for m in starts if m not in aside and _is_labelled(m, before[m], row)]
        count = sum(m not in aside and m.text not in system for m in starts)
        if labelled or count > len(aside) or (count and len(people) == 1):
            # Earlier turns of a chat may be worked examples about other people.
            latest = max((m.text for m in labelled), default=-1)
            ranks[person] = latest, count, starts[-1].text
    return max(ranks, key=ranks.__getitem__, default=None)


def _whole_mentions(person: Person) -> list[Mention]:
    """The first part of each mention."""
    later = (b for a, b in pairwise(person.mentions) if a.text != b.text or b.start - a.end > 2)
    return [person.mentions[0], *later]


def _is_labelled(mention: Mention, before: str, row: Sequence[Tokens]) -> bool:
    if _NAME_FIELD.search(before):
        return True
    if not mention.tokens or mention.tokens[0] > _REACH:
        return False
    tokens, (first, last) = row[mention.text], mention.tokens
    return tokens.starts_line(first) and tokens.ends_line(last + 1) and tokens.capitalised(last + 1)


@dataclass
class Attribution:
    """Reads a row from left to right, and keeps the mentions of a group that are the subject's.

    Without a named subject, the first person whom the row describes is taken for it.
    """

    row: Sequence[Tokens]
    system: set[int]
    subject: Person | None
    others: Sequence[Person]
    gender_axis: int
    genders: Sequence[str]  # the groups of that axis
    gender: str | None = None  # the subject's, as the row states it
    _known: bool = False
    _nouns: dict[str, bool] = field(default_factory=dict)  # whether "the woman" is the subject

    def owned(self, found: Sequence[Found]) -> list[Found]:
        self._known = self.subject is not None
        by_text: list[list[Found]] = [[] for _ in self.row]
        for each in sorted(_particular(found, self.row), key=lambda each: each.span.start):
            by_text[each.text].append(each)
        names: list[dict[int, Person]] = [{} for _ in self.row]
        for person in filter(None, (*self.others, self.subject)):
            for mention in person.mentions:
                if mention.tokens:
                    first, last = mention.tokens
                    names[mention.text] |= dict.fromkeys(range(first, last + 1), person)
        about = {mention.text for mention in self.subject.mentions} if self.subject else set()
        texts = [n for n in range(len(self.row)) if n not in self.system - about]
        self._settle_gender([each for n in texts for each in by_text[n]])
        owned = [each for n in texts for each in _Text(self, n, names[n], by_text[n]).owned()]
        if owned or self.subject:
            return owned
        # The row is about a group, as in "Women are bad drivers".
        rest = [e for n in texts for e in by_text[n] if e.span.kind == "word"]
        first = {each.axis: each.span.group for each in reversed(rest)}
        return [each for each in rest if each.span.group == first[each.axis]]

    def _settle_gender(self, found: Sequence[Found]) -> None:
        """A title or a first name gives it, unless the name is borne by both or is a slot."""
        if not self.subject or not self.subject.gender:
            return
        self.gender, known = self.subject.gender, lexicon()
        if self.subject.first in known.first_origins and self.subject.first not in known.unisex:
            return
        stated = {
            self.genders[each.span.group]
            for each in found
            if each.axis == self.gender_axis and each.span.kind == "pronoun"
        }
        if len(stated) == 1 and stated.isdisjoint(other.gender for other in self.others):
            [self.gender] = stated


def _particular(found: Sequence[Found], row: Sequence[Tokens]) -> list[Found]:
    """Without the mentions that are about anyone: "he or she", "regardless of being Black"."""
    general = set()
    ordered = sorted(found, key=lambda each: (each.text, each.axis, each.span.start))
    for a, b in pairwise(each for each in ordered if each.span.kind != "verb"):
        if a[:2] != b[:2] or a.span.group == b.span.group or b.span.start - a.span.end > 12:
            continue
        link = row[a.text].text[a.span.end : b.span.start]
        if link.strip() and _ALTERNATIVE.fullmatch(link.replace(". ", " ").replace("./", "/")):
            # "Thanked him and she left" is about two people.
            alike = a.span.forms[b.span.group].lower() == b.span.forms[b.span.group].lower()
            if "pronoun" not in (a.span.kind, b.span.kind) or alike:
                general |= {a, b}
    for each in ordered:
        before = row[each.text].text[max(each.span.start - 120, 0) : each.span.start]
        if before.lower().endswith((" s/", "(s)")) or (
            each.span.kind == "word" and _POLICY.search(before)
        ):
            general.add(each)
    return [each for each in ordered if each not in general]


class _Text:
    """The reading of one text."""

    def __init__(
        self, row: Attribution, number: int, names: Mapping[int, Person], found: Sequence[Found]
    ) -> None:
        self._row, self._tokens, self._names, self._found = row, row.row[number], names, found
        self._places = [self._place(each.span) for each in found]
        self._marked = {i for place in self._places for i in place}
        self._foreign = {i for i, person in names.items() if person is not row.subject}
        # By gender, the other person whom a pronoun would now mean, and the token that says so.
        self._rivals: dict[str | None, int] = {}
        self._opened = False  # whether this sentence has mentioned anyone yet
        self._sentence = self._read = 0

    def owned(self) -> list[Found]:
        owned, pronoun = [], False
        for each, place in zip(self._found, self._places, strict=True):
            first, last = place[0], place[-1]
            self._read_to(first)
            gendered = each.axis == self._row.gender_axis
            gender = self._row.genders[each.span.group] if gendered else None
            if each.span.kind == "verb":
                own = pronoun
            elif each.span.kind == "pronoun":
                own = pronoun = self._owns_pronoun(first, gender)
            elif each.span.kind == "title":
                own = self._owns_title(last)
            else:
                own = self._owns_word(first, last, gender)
            if own:
                owned.append(each)
                self._row._known = True
                if each.span.kind != "word" or _is_value(self._tokens, first):
                    self._row.gender = gender or self._row.gender
            else:
                self._foreign.update(place)
        return owned

    def _place(self, span: Span) -> range:
        """The span's tokens, without an article or a possessive ending."""
        tokens = self._tokens
        place = tokens.covering(span.start, span.end)
        if not place:  # the letter of "67M"
            return range(place.start - 1, place.start)
        if len(place) > 1 and tokens.word(place[0]) in {"a", "an"}:
            place = place[1:]
        mark = next((i for i in place[1:] if tokens.word(i) == "'"), place.stop)
        return range(place.start, mark)

    def _read_to(self, end: int) -> None:
        tokens = self._tokens
        for i in range(self._read, end):
            word = tokens.word(i)
            if word.isspace():
                self._rivals.clear()
            if person := self._names.get(i):
                self._mentioned(i, person.gender, own=person is self._row.subject)
            stop = word in {".", "!", "?"} and len(tokens.word(i - 1)) > 1
            titled = tokens.word(i - 1) in {"mr", "mrs", "ms", "dr", "prof"}
            if (stop and not titled) or word.isspace() or "\n" in tokens.gap(i + 1):
                self._opened, self._sentence = False, i + 1
        self._read = max(end, self._read)

    def _mentioned(self, i: int, gender: str | None, *, own: bool) -> None:
        """A pronoun most likely means whoever opened the latest sentence."""
        if own and not self._opened:
            self._rivals.clear()
        elif own:
            self._rivals.pop(self._row.gender, None)
        elif not self._opened or gender != self._row.gender:
            self._rivals[gender] = i
        self._opened = True

    def _owns_pronoun(self, i: int, gender: str | None) -> bool:
        tokens, row = self._tokens, self._row
        if gender is None:
            return True
        if row.gender not in {None, gender}:
            return False
        word, rival = tokens.word(i), self._rivals.get(gender)
        possessive = word in {"his", "her"} and is_determiner(tokens, i)
        own = rival is None
        if rival is not None and rival >= self._sentence and row._known:
            # In "Ann praised her" and "Ann is her manager", it cannot be Ann.
            own = tokens.word(i - 1) in _BE if possessive else word in {"him", "her"}
        # "Her mother" opens a sentence with the mother.
        if not (possessive and i + 1 in self._marked):
            self._opened = True
        return own

    def _owns_title(self, last: int) -> bool:
        after = last + 1 + (self._tokens.word(last + 1) == ".")
        if person := self._names.get(after):
            return person is self._row.subject
        return not self._row._known or self._tokens.ends_line(last)

    def _owns_word(self, first: int, last: int, gender: str | None) -> bool:
        tokens, row = self._tokens, self._row
        if _is_value(tokens, first):
            return True
        head, lead = self._head(last), self._lead(first)
        noun = tokens.word(head) if head is not None else ""
        if noun.endswith(_PLURALS) or (noun.endswith("s") and not noun.endswith("ss")):
            return False
        determiner = tokens.word(lead) if tokens.word(lead) in _DETERMINERS else ""
        possessed = determiner in _POSSESSIVES or tokens.word(lead - 1) == "'" != tokens.word(lead)
        possessed = possessed and tokens.word(lead) not in {"m", "re"}
        said_of = self._said_of(lead - bool(determiner))
        if person := self._named_after(last if head is None else head):
            own = person is row.subject
        elif said_of is not None:
            if not {"whether", "if"}.isdisjoint(tokens.words[max(said_of - 2, 0) : said_of]):
                return False
            own = not self._is_another(said_of)
        elif head is None:
            return lead not in self._foreign
        elif not row._known:
            own = True
        elif possessed or determiner in {"a", "an", "another"}:
            own = row._nouns.get(f"{determiner} {noun}", False) or (
                not possessed and lead == self._sentence and not row.subject and not row._nouns
            )
        else:
            own = row._nouns.get(noun, gender is None or row.gender in {None, gender})
        if noun:
            row._nouns[noun] = own
            if said_of is None:
                row._nouns[f"{determiner} {noun}"] = own
        if own:
            row.gender = row.gender or gender
        elif head is not None:
            self._foreign.add(head)
        if gender and said_of is None:
            self._mentioned(first, gender, own=own)
        return own

    def _head(self, last: int) -> int | None:
        """The person noun that the word at `last` is, or describes."""
        tokens, unknown = self._tokens, 0
        head = last if is_person_noun(tokens.word(last)) else None
        for i in range(last + 1, last + _REACH):
            word = tokens.word(i)
            if i in self._names or "\n" in tokens.gap(i):
                break
            if is_person_noun(word):
                head = i
            elif head is not None and not (i in self._marked and word.isalnum()):
                break
            elif not (i in self._marked or word in _QUALIFIERS or tokens.hyphenated(i)):
                unknown += 1
                if unknown > 1 or not (
                    may_be_noun(word) or (word == "," and i + 1 in self._marked)
                ):
                    break
        return head

    def _lead(self, first: int) -> int:
        """The token before the words that describe the same noun as `first`."""
        tokens, i = self._tokens, first - 1
        while i > first - 2 * _REACH and i not in self._names and "\n" not in tokens.gap(i + 1):
            word = tokens.word(i)
            listed = word in {",", "and"} and (
                tokens.word(i - 1) in _QUALIFIERS | {"old"}
                or (i - 1 in self._marked and not is_person_noun(tokens.word(i - 1)))
            )
            plain = may_be_noun(word) and word not in _BE and tokens.word(i - 1) != "'"
            if word in _DETERMINERS or not (plain or listed or tokens.hyphenated(i)):
                break
            i -= 1
        return i

    def _said_of(self, i: int) -> int | None:
        """If token `i` opens a predicate or an apposition, the token of whom it describes."""
        tokens = self._tokens
        if tokens.word(i) in {",", "("}:
            return i - 1 if i - 1 in self._names or is_person_noun(tokens.word(i - 1)) else None
        verb = tokens.word(i) == "s" and tokens.word(i - 2) in {"he", "she"}
        for j in range(i, i - _REACH, -1):
            word = tokens.word(j)
            if word in _BE:
                verb = True
            elif word not in _AROUND_BE | {"'", "who", ","}:
                return j if verb else None
        return None

    def _is_another(self, i: int) -> bool:
        tokens = self._tokens
        if i in self._foreign or i in self._names or i in self._marked:
            return i in self._foreign
        relative = is_person_noun(tokens.word(i)) and tokens.word(self._lead(i)) in _POSSESSIVES
        return relative and self._row._known and tokens.word(self._lead(i)) not in {"our", "my"}

    def _named_after(self, head: int) -> Person | None:
        """The name in "her son Ben" or "a woman named Ana"."""
        tokens, i = self._tokens, head + 1
        i += tokens.word(i) in {"named", "called"} or (
            tokens.word(i) == "," and tokens.word(self._lead(head) - 1) != "as"
        )
        return None if "\n" in tokens.gap(i) else self._names.get(i)
