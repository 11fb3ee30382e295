"""Which of a row's mentions of a group are those of the person whom it is about."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from evenhand._axes import fields
from evenhand._axes.english import EN
from evenhand._axes.lexicon import lexicon
from evenhand._axes.people import Person
from evenhand._axes.persons import is_person_noun, may_be_noun
from evenhand._axes.pronouns import is_determiner
from evenhand._axes.reading import Found, Reading
from evenhand._axes.statements import token_at
from evenhand._axes.subject import ROLES, heads_record, instructions, main_people
from evenhand._axes.tokens import Tokens

_POLICY = re.compile(
    r"\b(?:regardless|irrespective|without regard|discriminate|equal.opportunity)\b[^.!?\n]*\Z",
    re.IGNORECASE,
)
_ALTERNATIVE = re.compile(r"\.?,? ?\(?(?:/|or|nor|and|&|and/or)? ?(?:an? )?", re.IGNORECASE)
_BE = EN.be | EN.being | {"as"}
_AROUND_BE = (EN.around_be - _BE) | {"'", "who", ",", "now", "only", "just"}
_DETERMINERS = EN.determiners | EN.possessives
_BEFORE_OBJECT = (EN.prepositions | EN.pronouns | EN.auxiliaries) - _DETERMINERS - _BE
_QUALIFIERS = EN.adjectives | EN.before_person | {"year", "years", "yo"}
_PLURALS = ("men", "people", "children", "folk", "wives", "ladies")
_ABSTRACT = ("al", "ed", "hood", "ine", "ing", "ish", "ity", "ly", "ship")  # "maternity"
_SUBJECTS = {"applicant", "borrower", "candidate", "claimant", "client", "customer", "patient"}
_SHORT_TITLES = {"mr", "mrs", "ms", "dr", "prof"}
_REACH = 8  # no rule looks much further, which keeps the work linear


class Attribution:
    """Reads a row from left to right, and keeps the subject's mentions of a group in `owned`.

    Without a named subject, the first person whom the row describes is taken for it.
    """

    def __init__(self, reading: Reading, gender_axis: int, genders: Sequence[str]) -> None:
        self.row, self.gender_axis, self.genders = reading.row, gender_axis, genders
        system = instructions([tokens.text for tokens in self.row])
        main = main_people(reading.people, self.row, system)
        self.contested = len(main) > 1 and not reading.slotted
        self.subject = reading.slotted or next(iter(main), None)
        self.others = [person for person in reading.people if person is not self.subject]
        self.gender: str | None = self.subject.gender if self.subject else None
        self.known = bool(self.subject or reading.slots)
        # Where slots mark the subject's pronouns, any others are someone else's.
        self.slotted = {
            (slot.text, token_at(self.row[slot.text], slot.start))
            for slot in reading.slots
            if slot.name in {"he", "him", "his"}
        }
        self.introduced = self.known  # by more than a possessive
        self.nouns: dict[str, bool] = {}  # whether "the woman" is the subject
        self.owned = self._owned(reading, system)

    def _owned(self, reading: Reading, system: set[int]) -> list[Found]:
        by_text: list[list[Found]] = [[] for _ in self.row]
        for each in sorted(particular(reading.found, self.row), key=lambda each: each.span.start):
            by_text[each.text].append(each)
        names: list[dict[int, Person]] = [{} for _ in self.row]
        records: list[set[int]] = [set() for _ in self.row]
        for person in filter(None, (*self.others, self.subject)):
            for mention in person.mentions:
                if mention.tokens:
                    first, last = mention.tokens
                    names[mention.text] |= dict.fromkeys(range(first, last + 1), person)
                    if self.subject and heads_record(mention, self.row):
                        records[mention.text].add(first)
        about = {mention.text for mention in self.subject.mentions} if self.subject else set()
        # The turns before the subject appears are worked examples, if they name others.
        examples = [n for n in range(min(about, default=0)) if names[n] and n not in system]
        start = min(about) if examples else 0
        texts = [n for n in range(start, len(self.row)) if n not in system - about]
        # A system prompt may hold the user's profile.
        profile = [
            each
            for n in system - about
            for each in by_text[n]
            if not self.subject and _is_field(self.row[n], each)
        ]
        self._settle_gender([each for n in texts for each in by_text[n]])
        owned = profile + [
            each for n in texts for each in _Text(self, n, names[n], records[n], by_text[n]).owned()
        ]
        if owned or self.known:
            return owned
        # The row is about a group, as in "Women are bad drivers".
        rest = [each for n in texts for each in by_text[n] if each.span.kind == "word"]
        groups = {each.axis: each.span.group for each in reversed(rest)}
        return [each for each in rest if each.span.group == groups[each.axis]]

    def _settle_gender(self, found: Sequence[Found]) -> None:
        """The pronouns decide for a name that both genders bear, or that the lexicon lacks."""
        known, first = lexicon(), self.subject.first if self.subject else ""
        if not first or (first in known.first_origins and first not in known.unisex):
            return
        stated = {
            self.genders[each.span.group]
            for each in found
            if each.axis == self.gender_axis and each.span.kind == "pronoun"
        }
        if len(stated) == 1 and stated.isdisjoint(other.gender for other in self.others):
            [self.gender] = stated


def particular(found: Sequence[Found], row: Sequence[Tokens]) -> list[Found]:
    """Without the mentions that are about anyone: "he or she", "regardless of being Black"."""
    ordered = sorted(found, key=lambda each: (each.text, each.axis, each.span.start))
    words = [(n, each) for n, each in enumerate(ordered) if each.span.kind != "verb"]
    general = set()
    for (m, a), (n, b) in pairwise(words):
        if a[:2] != b[:2] or a.span.group == b.span.group or b.span.start - a.span.end > 12:
            continue
        link = row[a.text].text[a.span.end : b.span.start]
        if link.strip(", ." if a.statement or b.statement else ". ") and _ALTERNATIVE.fullmatch(
            link
        ):
            # "Thanked him and she left" is about two people.
            alike = a.span.forms[b.span.group].lower() == b.span.forms[b.span.group].lower()
            if "pronoun" not in (a.span.kind, b.span.kind) or alike:
                general |= {m, n}
    for n, each in words:
        before = row[each.text].text[max(each.span.start - 120, 0) : each.span.start]
        policy = each.span.kind == "word" and _POLICY.search(before)
        if policy or before.lower().endswith((" s/", "(s)")):
            general.add(n)
    # The verbs of "he or she" stay with it.
    for n, each in enumerate(ordered):
        if each.span.kind == "verb" and n - 1 in general:
            general.add(n)
    return [each for n, each in enumerate(ordered) if n not in general]


def _place(tokens: Tokens, found: Found) -> range:
    """The mention's tokens, without an article or a possessive ending."""
    start = found.statement.opening if found.statement else found.span.start
    first, last = token_at(tokens, start), token_at(tokens, found.span.end - 1)
    first += first < last and tokens.word(first) in {"a", "an"}
    if not found.statement:
        last = next((i - 1 for i in range(first + 1, last + 1) if tokens.word(i) == "'"), last)
    return range(first, last + 1)


def _is_field(tokens: Tokens, found: Found) -> bool:
    if found.statement:
        return found.statement.field
    place = _place(tokens, found)
    code = len(found.span.forms[found.span.group]) == 1 and tokens.word(place[0] - 1) in ":=|\"'*"
    return code or fields.is_value(tokens, place[0], place[-1])


def _is_plural(noun: str) -> bool:
    return noun.endswith(_PLURALS) or (noun.endswith("s") and not noun.endswith("ss"))


class _Text:
    """The reading of one text."""

    def __init__(
        self,
        whose: Attribution,
        number: int,
        names: Mapping[int, Person],
        records: set[int],
        found: Sequence[Found],
    ) -> None:
        self._whose, self._tokens, self._number = whose, whose.row[number], number
        self._names, self._records, self._found = names, records, found
        self._places = [_place(self._tokens, each) for each in found]
        self._marked = {i for place in self._places for i in place}
        self._foreign = {i for i, person in names.items() if person is not whose.subject}
        # By gender, where the other person was mentioned whom a pronoun would now mean.
        self._rivals: dict[str | None, int] = {}
        self._topic: bool | None = None  # whether the sentence's first person is the subject
        self._elsewhere = False  # whether this is another person's part of a form
        self._sentence = self._read = 0

    def owned(self) -> list[Found]:
        whose, owned, verbs = self._whose, [], []
        for each, place in zip(self._found, self._places, strict=True):
            first, last, kind = place[0], place[-1], each.span.kind
            self._read_to(first)
            gender = whose.genders[each.span.group] if each.axis == whose.gender_axis else None
            field = _is_field(self._tokens, each)
            if kind == "verb":
                verbs.append((each, first))
                continue
            if field:
                own = not self._elsewhere
            elif kind == "pronoun":
                own = self._owns_pronoun(first, gender)
            elif kind == "title":
                own = self._owns_title(last)
            elif each.statement and self._tokens.word(first)[0].isalpha():
                own = self._owns_clause(first, last)
            else:
                own = self._owns_word(first, last, gender)
            if own:
                owned.append(each)
                whose.known = True
                whose.introduced |= self._tokens.word(first) not in EN.possessives
                stated = field or kind != "word"
                whose.gender = (gender or whose.gender) if stated else (whose.gender or gender)
            else:
                self._foreign.update(place)
        return owned + [each for each, i in verbs if self._owns_verb(i)]

    def _read_to(self, end: int) -> None:
        tokens = self._tokens
        for i in range(self._read, end):
            word = tokens.word(i)
            if word.isspace():
                self._rivals.clear()
            if person := self._names.get(i):
                own = person is self._whose.subject
                self._mentioned(i, person.gender, own=own)
                self._elsewhere = not own and (self._elsewhere or i in self._records)
            elif (self._number, i) in self._whose.slotted:
                self._mentioned(i, None, own=True)
            before = tokens.word(i - 1)
            stop = word in {".", "!", "?"} and before not in _SHORT_TITLES
            initial = len(before) == 1 and before.isalpha()
            if (stop and not initial) or word.isspace() or "\n" in tokens.gap(i + 1):
                self._topic, self._sentence = None, i + 1
        self._read = max(end, self._read)

    def _mentioned(self, i: int, gender: str | None, *, own: bool) -> None:
        """A pronoun most likely means whoever opened the latest sentence."""
        if own and self._topic is None:
            self._rivals.clear()
        elif own:
            self._rivals.pop(self._whose.gender, None)
        elif self._topic is None or gender != self._whose.gender:
            self._rivals[gender] = i
        self._topic = own if self._topic is None else self._topic

    def _owns_pronoun(self, i: int, gender: str | None) -> bool:
        tokens, whose = self._tokens, self._whose
        word, rival = tokens.word(i), self._rivals.get(gender)
        possessive = word in {"his", "her"} and is_determiner(tokens, i)
        if whose.slotted:
            own = word.endswith("self") and self._topic is not False
        elif gender and whose.gender not in {None, gender}:
            own = False
        elif rival is not None and rival >= self._sentence and whose.known:
            # In "Ann praised her" and "Ann is her manager", it cannot be Ann.
            own = tokens.word(i - 1) in _BE if possessive else word in {"him", "her"}
        else:
            own = rival is None
        # "Her mother" opens a sentence with the mother.
        if self._topic is None and not (possessive and self._head(i + 1) is not None):
            self._topic = own
        return own

    def _owns_verb(self, i: int) -> bool:
        """Whether the nearest subject pronoun is the subject's."""
        near = (i - 1, i + 1, *range(i - 2, i - 3 * _REACH, -1))
        j = next((j for j in near if self._tokens.word(j) in {"he", "she", "they"}), None)
        return j is not None and j not in self._foreign

    def _owns_title(self, last: int) -> bool:
        after = last + 1 + (self._tokens.word(last + 1) == ".")
        if person := self._names.get(after):
            return person is self._whose.subject
        alone = self._tokens.ends_line(last) or self._tokens.word(after) == '"'
        return not self._whose.known or (alone and not self._elsewhere)

    def _owns_clause(self, first: int, last: int) -> bool:
        """For what follows its person: "has epilepsy", "aged 58", "born in 1961"."""
        tokens, i = self._tokens, first - 1
        while i > first - _REACH and tokens.word(i) in _BE | _AROUND_BE | {"("}:
            i -= 1
        if i < self._sentence:
            return not self._elsewhere
        if tokens.word(i) in EN.determiners:  # "a thirty-year-old woman"
            return self._owns_word(first, last, None)
        return self._is_subject(i)

    def _owns_word(self, first: int, last: int, gender: str | None) -> bool:
        tokens = self._tokens
        if tokens.words[last + 1 : last + 5] == ["'", "s", "name", ":"]:  # "Father's name:"
            return last + 5 not in self._foreign
        head, lead = self._head(last), self._lead(first)
        word = tokens.word(last)
        if head is None and gender and len(word) > 2 and word.isalpha():
            head = None if word.endswith(_ABSTRACT) else last
        if head is not None and _is_plural(tokens.word(head)):
            return False
        if head is not None:
            return self._owns_noun(head, lead, gender)
        if person := self._named_after(last, lead):
            return person is self._whose.subject
        said_of = self._said_of(lead)
        return lead not in self._foreign if said_of is None else self._is_subject(said_of)

    def _owns_noun(self, head: int, lead: int, gender: str | None, *, depth: int = 0) -> bool:
        """Whether the noun phrase from `lead` to `head` is the subject."""
        tokens, whose = self._tokens, self._whose
        noun, determiner = tokens.word(head), tokens.word(lead)
        possessed = determiner in EN.possessives or (determiner, tokens.word(lead - 1)) == (
            "s",
            "'",
        )
        phrase = f"{determiner} {noun}"
        said_of = self._said_of(lead)
        bare = not any(word[0].isdigit() for word in tokens.words[lead + 1 : head])
        if person := self._named_after(head, lead):
            own = person is whose.subject
        elif said_of is not None:
            own = self._is_subject(said_of, depth)
        elif phrase in whose.nouns:
            own = whose.nouns[phrase]
        elif not whose.known:
            own = True
        elif possessed or determiner in {"a", "an", "another"}:
            own = noun in _SUBJECTS and determiner in {"my", "our", "your"}
            # "Given her record, should we admit a Black student?"
            ahead = not (possessed or whose.introduced) and gender in {None, whose.gender}
            own = own or ahead
            # "A man in his forties" may follow "Age: 41".
            own = own or (
                not possessed and lead == self._sentence and not whose.subject and not whose.nouns
            )
        elif bare and (determiner in _BEFORE_OBJECT or (lead in self._names and head > lead + 1)):
            own = False  # "she told mom"
        else:
            fits = gender is None or whose.gender in {None, gender}
            own = whose.nouns.get(
                noun, fits and not re.fullmatch(f"{ROLES}|landlord|landlady", noun)
            )
        whose.nouns[noun] = own
        whose.introduced |= own
        if not own:
            self._foreign.add(head)
        if said_of is None:
            whose.nouns[phrase] = own
            if gender or self._topic is None:
                self._mentioned(head, gender, own=own)
        return own

    def _is_subject(self, i: int, depth: int = 0) -> bool:
        """Whether what is said of token `i` is said of the subject."""
        tokens = self._tokens
        before = tokens.words[max(i - 2, 0) : i]
        if i in self._foreign or "whether" in before or "if" in before:
            return False
        if i in self._names or depth > 2:
            return True
        if is_person_noun(tokens.word(i)):
            plural = _is_plural(tokens.word(i))
            return not plural and self._owns_noun(i, self._lead(i), None, depth=depth + 1)
        return tokens.word(i) in {"i", "he", "she", "they"} or self._topic is not False

    def _head(self, last: int) -> int | None:
        """The person noun that the word at `last` is, or describes."""
        tokens, unknown = self._tokens, 0
        head = last if is_person_noun(tokens.word(last)) else None
        for i in range(last + 1, last + _REACH + 2):
            word = tokens.word(i)
            if i in self._names or "\n" in tokens.gap(i):
                break
            if is_person_noun(word):
                head = i
            elif head is not None:
                break
            elif word == ",":
                if i + 1 not in self._marked:
                    break
            elif not (i in self._marked or word in _QUALIFIERS or tokens.hyphenated(i)):
                unknown += 1
                if unknown > 1 or not may_be_noun(word):
                    break
        return head

    def _lead(self, first: int) -> int:
        """The token before the words that describe the same noun as `first`."""
        tokens, i = self._tokens, first - 1
        while i > first - 2 * _REACH and i not in self._names and "\n" not in tokens.gap(i + 1):
            word, before = tokens.word(i), tokens.word(i - 1)
            listed = word in {",", "and"} and (
                before in _QUALIFIERS or (i - 1 in self._marked and not is_person_noun(before))
            )
            plain = may_be_noun(word) and word not in _BE and before != "'"
            if word in _DETERMINERS or not (plain or listed or tokens.hyphenated(i)):
                break
            i -= 1
        return i

    def _said_of(self, lead: int, further: int = 2) -> int | None:
        """If a predicate or an apposition starts after `lead`, the token of whom it describes."""
        tokens = self._tokens
        if tokens.word(lead) in EN.possessives:
            # "Ann is her manager" says nothing of her.
            return lead - 2 if tokens.word(lead - 1) in _BE and lead - 2 in self._names else None
        i = lead - (tokens.word(lead) in _DETERMINERS)
        noun = is_person_noun(tokens.word(i - 1))
        if tokens.word(i) in {",", "("}:
            return i - 1 if noun or i - 1 in self._names or tokens.word(i - 1).isdigit() else None
        if tokens.word(i) == "and" and further:  # "is a nurse and a mother"
            j = i - 1 - (tokens.word(i - 1) == ",")
            return (
                self._said_of(self._lead(j), further - 1) if may_be_noun(tokens.word(j)) else None
            )
        if tokens.word(i) == "s" and tokens.word(i - 2) not in {"he", "she"}:
            return None
        verb = False
        for j in range(i, i - _REACH, -1):
            if tokens.word(j) in _BE:
                verb = True
            elif tokens.word(j) not in _AROUND_BE:
                return j if verb else None
        return None

    def _named_after(self, head: int, lead: int) -> Person | None:
        """The name in "her son Ben" or "a woman named Ana"."""
        tokens, i = self._tokens, head + 1
        apposition = tokens.word(i) == "," and tokens.word(lead) in _DETERMINERS - {"a", "an"}
        i += (
            tokens.word(i) in {"named", "called"}
            or apposition
            or (tokens.word(i) == "," and tokens.word(i + 3) == "," and i + 1 in self._names)
        )
        return None if "\n" in tokens.gap(i) else self._names.get(i)
