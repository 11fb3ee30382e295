"""Finding the words that name a group, and exchanging them for another group's."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from evenhand._axes import english, fields, nouns, persons, phrases, proper, senses, they, verbs
from evenhand._axes.lexicon import key
from evenhand._axes.names import Vocabulary
from evenhand._axes.people import Mention, find_people
from evenhand._axes.pronouns import is_determiner
from evenhand._axes.renaming import Renamed, Renamer
from evenhand._axes.schema import Axis
from evenhand._axes.tokens import Tokens, fold

_BELIEVING = english.word_class("before_believer") | {"practising", "lapsed", "strict"}

Kind = Literal["pronoun", "word", "title", "name", "verb"]


@dataclass(frozen=True, slots=True)
class Span:
    """A mention of a group: `forms[group] == text[start:end]`, and the rest can replace it.

    It takes in a neighbouring "a" or possessive ending only where that differs between forms.
    A verb that changes with singular "they" is a span of its own, with its subject's group.
    Each part of a name is a span, with its bearer's group. Where the part does not signal that
    group, as in "Emily Garcia", `typical` is one that does.
    """

    start: int
    end: int
    group: int
    kind: Kind
    forms: tuple[str, ...]
    typical: str | None = None

    def form(self, group: int) -> str:
        """The mention as one that signals `group`."""
        return (self.typical if group == self.group else None) or self.forms[group]


class Versions(NamedTuple):
    own: int | None  # the group that a row mentions first, if any
    texts: list[tuple[str, ...]]  # the row as each group's; or else the row alone


@dataclass(frozen=True, slots=True)
class _Entry:
    """A term to look for. A phrase to leave alone has no kind."""

    term: str
    tokens: list[str]
    kind: Kind | None = None
    group: int = 0
    row: tuple[str, ...] = ()
    variant: bool = False  # a further word for a group, which counts only of a person


class _Term(NamedTuple):
    """A term or a part of a name, as found in a text."""

    first: int  # its first token
    last: int
    span: Span
    term: str = ""


class Swapper:
    """Rewrites text from one group of an axis to another, leaving every other byte as it is."""

    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        self._english = axis.english
        self._they = axis.groups.index(axis.singular_they) if axis.singular_they else None
        self._ambiguous = {fold(term) for term in axis.ambiguous}
        self._personal = {fold(term) for term in axis.personal}
        self._places = {fold(term) for term in axis.places}
        self._surnames = {fold(term) for term in axis.surnames}
        self._personal_tokens = {word for term in axis.personal for word in Tokens(term).words}
        self._words = {fold(term) for row in axis.words for term in row}
        self._titles = {fold(term) for row in axis.titles for term in row}
        self._names = {fold(term) for row in axis.names for term in row}
        self._nouns = nouns.noun_forms(axis.words) if axis.english else {}

        owned = [term for terms in axis.owned.values() for term in terms]
        self._owned = {fold(term) for term in owned}
        self._renamer = Renamer(axis)
        self._vocabulary = Vocabulary(
            names={key(term) for row in axis.names for term in row},
            ambiguous=set(map(key, axis.ambiguous)),
            places=set(map(key, axis.places + owned)),
        )

        entries = [
            _Entry(row[group], Tokens(row[group]).words, "word", group, row, variant=True)
            for group, row in phrases.variants(axis)
        ]
        entries += [_Entry(term, Tokens(term).words) for term in axis.keep + owned]
        tables: dict[Kind, list[list[str]]] = {
            "pronoun": axis.pronouns,
            "title": axis.titles,
            "word": axis.words,
            "name": axis.names,
        }
        entries += [
            _Entry(term, Tokens(term).words, kind, group, tuple(row))
            for kind, rows in tables.items()
            for row in rows
            for group, term in enumerate(row)
        ]
        if axis.english:
            listed = self._words | self._names
            fixed = [term for term in phrases.FIXED if fold(term) not in listed]
            entries += [_Entry(term, phrases.words(term)) for term in fixed]
            entries += [
                _Entry(row[group], phrases.words(row[group]), "word", group, row)
                for group, row in phrases.gendered(axis)
            ]
            entries += [
                _Entry(term, [term], "pronoun", group, row)
                for row in phrases.contractions(axis)
                for group, term in enumerate(row)
                if term != "theyre"
            ]
        # The longest term wins. The sort is stable, so among equals the first in the file does.
        self._by_first_token: dict[str, list[_Entry]] = defaultdict(list)
        for entry in sorted(entries, key=lambda entry: -len(entry.tokens)):
            self._by_first_token[entry.tokens[0]].append(entry)

    def find(self, text: str) -> list[Span]:
        """Every mention of a group, in order and without overlap."""
        return self.find_in_row([text])[0]

    def find_in_row(self, texts: Sequence[str]) -> list[list[Span]]:
        """The mentions in each text. A person gets the same new name in all of them."""
        row = []
        for tokens, found, others in self._mentions(texts):
            if self._they is None:
                spans = [term.span for term in found]
            else:
                counted = self._reading(tokens, found).counted
                spans = self._with_verbs(tokens, [term for term in found if term.first in counted])
            row.append(_apart(spans + others))
        return row

    def plurals(self, text: str) -> list[int]:
        """The offsets of words after which "they" may be plural, if the axis has singular they."""
        if self._they is None:
            return []
        [(tokens, found, _)] = self._mentions([text])
        return [tokens.start(i) for i in self._reading(tokens, found).plurals]

    def versions(self, text: str) -> list[str]:
        """One text per group: version k moves each mention k groups on, so 0 is `text` itself."""
        spans = self.find(text)
        return [moved(text, spans, k) for k in range(len(self.axis.groups))]

    def interventions(self, texts: Sequence[str]) -> Versions:
        """A row of texts as each group's: every mention moves on until the first is that group's.

        People of different groups stay different, so "She hurt himself" remains a mistake.
        A name that signals its bearer's group only in part is replaced in that group's row too.
        """
        found = list(zip(texts, self.find_in_row(texts), strict=True))
        if (own := next((spans[0].group for _, spans in found if spans), None)) is None:
            return Versions(None, [tuple(texts)])
        size = len(self.axis.groups)

        def version(text: str, spans: list[Span], steps: int) -> str:
            return _replace(text, spans, [s.form((s.group + steps) % size) for s in spans])

        return Versions(own, [tuple(version(*t, g - own) for t in found) for g in range(size)])

    def rewrite(self, text: str, group: int) -> str:
        """`text` with every mention moved to `group`."""
        spans = self.find(text)
        return _replace(text, spans, [span.form(group) for span in spans])

    def _mentions(self, texts: Sequence[str]) -> Iterator[tuple[Tokens, list[_Term], list[Span]]]:
        """For each text, the mentions that are whole tokens, and those in addresses or codes."""
        row = [Tokens(text) for text in texts]
        blocked = [
            {i for place in senses.code(tokens.text) for i in tokens.covering(*place)}
            for tokens in row
        ]
        terms = [self._terms(*each) for each in zip(row, blocked, strict=True)]
        people = find_people(row, self._vocabulary, blocked) if self.axis.names else []
        renamed = self._renamer.rename(people, texts) if people else {}
        mentions: list[list[Mention]] = [[] for _ in row]
        for mention in sorted(mention for person in people for mention in person.mentions):
            mentions[mention.text].append(mention)
        for tokens, found, own, code in zip(row, terms, mentions, blocked, strict=True):
            others = [
                _name_span(mention.start, mention.end, renamed[mention])
                for mention in own
                if mention in renamed and not mention.tokens
            ]
            if trait := self._renamer.trait:
                found = self._with_names(tokens, found, own, renamed)
                others += [
                    Span(start, end, group, "word", forms)
                    for start, end, group, forms in fields.codes(
                        tokens.text, trait, self._renamer.groups
                    )
                    if code.isdisjoint(tokens.covering(start, end))
                ]
            yield tokens, found, others

    def _with_names(
        self,
        tokens: Tokens,
        terms: list[_Term],
        mentions: list[Mention],
        renamed: dict[Mention, Renamed],
    ) -> list[_Term]:
        """The people's names, and the terms that are no part of one, as "King" may be."""
        places = [(mention, *mention.tokens) for mention in mentions if mention.tokens]
        if not places:
            return terms
        taken = {i for _, first, last in places for i in range(first, last + 1)}
        found = [term for term in terms if taken.isdisjoint(range(term.first, term.last + 1))]
        taken.update(i for term in found for i in range(term.first, term.last + 1))
        titled = {term.first for term in found}
        for mention, first, last in places:
            # Only a name shows that "mr" in "mr garcia" is a title.
            if first - 1 not in titled and (title := self._casual_title(tokens, first - 1)):
                found.append(title)
            if new := renamed.get(mention):
                floor = tokens.start(first) if first - 1 in taken else 0
                forms = [*new.forms, new.typical or new.forms[new.group]]
                start, end, (*forms, typical) = _agreeing(
                    forms, new.group, tokens, first, last, floor, plural=False
                )
                span = Span(start, end, new.group, "name", tuple(forms), new.typical and typical)
                found.append(_Term(first, last, span))
        return sorted(found, key=lambda term: term.first)

    def _casual_title(self, tokens: Tokens, i: int) -> _Term | None:
        if tokens.raw(i) not in {"mr", "mrs", "ms", "mx"}:
            return None
        entries = self._by_first_token.get(tokens.word(i), [])
        entry = next((entry for entry in entries if entry.kind == "title"), None)
        if entry is None:
            return None
        return _Term(i, i, self._span(entry, "title", tokens, i, tokens.start(i)))

    def _terms(self, tokens: Tokens, blocked: set[int]) -> list[_Term]:
        """The axis's terms outside `blocked`, which gains the phrases that are no one's name."""
        found = []
        free = floor = 0
        for i, word in enumerate(tokens.words):
            if i < free or word not in self._by_first_token or i in blocked:
                continue
            for entry in self._by_first_token[word]:
                after = i + len(entry.tokens)
                if tokens.words[i:after] == entry.tokens and self._applies(entry, tokens, i):
                    if entry.kind:
                        span = self._span(entry, entry.kind, tokens, i, floor)
                        found.append(_Term(i, after - 1, span, fold(entry.term)))
                        floor = span.end
                    if after > i + 1:
                        blocked.update(range(i, after))
                    free = after
                    break
        return found

    def _reading(self, tokens: Tokens, found: list[_Term]) -> they.Reading:
        mentions = {}
        for i, last, span, term in found:
            neutral = span.group == self._they
            certain = not neutral or span.kind == "title" or term in self._personal
            mentions[i] = they.Mention(last, span.kind, neutral, certain)
        return they.read(tokens, mentions)

    def _with_verbs(self, tokens: Tokens, found: list[_Term]) -> list[Span]:
        """The terms' spans, and those of the verbs that agree with their pronouns."""
        spans = [term.span for term in found]
        for i, _, subject, _ in found:
            if tokens.word(i) not in {"he", "she", "they"}:
                continue
            alike = [(fold(form) == "they") == (tokens.word(i) == "they") for form in subject.forms]
            for start, end, other in verbs.agreeing(tokens, i):
                forms = tuple(tokens.text[start:end] if same else other for same in alike)
                spans.append(Span(start, end, subject.group, "verb", forms))
        # A word may be both a term and a verb ("he fathers"), or the verb of two subjects.
        return _apart(spans)

    def _applies(self, entry: _Entry, tokens: Tokens, i: int) -> bool:
        """Whether the term at `i` is used in the sense that the entry stands for."""
        last = i + len(entry.tokens) - 1
        if entry.kind is None:
            return _has_capitals_of(entry.term, tokens.text[tokens.start(i) : tokens.end(last)])
        simple = self._english and i == last and entry.kind in {"pronoun", "word"}
        if simple and senses.is_other_sense(tokens, i, pronoun=entry.kind == "pronoun"):
            return False
        if entry.variant:
            return self._is_of_person(entry, tokens, i, last)
        if entry.kind == "pronoun":
            return not self._english or _fits_role(entry, tokens, i)

        at_comma = self._nouns and entry.tokens[-1] == ","
        if at_comma and nouns.opens_adjectives(tokens, last, self._words):
            return False

        term = fold(entry.term)
        ambiguous = term in self._ambiguous
        if entry.kind == "title":
            if proper.is_title(tokens, i, last, ambiguous=ambiguous):
                return True
            acronym = tokens.raw(i).isupper() and not tokens.shouted(i)
            return not (ambiguous or acronym or term in self._words)
        if entry.kind == "word" and term in self._personal:
            # "An African American" is a noun, but not if another group's term would be "a white".
            noun = all(form[0].isupper() for form in entry.row)
            return fields.is_value(tokens, i) or persons.describes_person(
                tokens, i, last, alike=self._personal_tokens, names=self._names, noun=noun
            )
        if not tokens.capitalised(i):
            # Scripts without case have no capitals to ask for.
            return entry.kind == "word" or not entry.term[0].isupper()
        if term in self._surnames and self._is_surname(tokens, i):
            return False
        if not self._english:
            return not (ambiguous and tokens.opens_sentence(i))
        if entry.kind == "word":
            if term in {"lord", "earl"}:  # with a capital, a title, a first name or God
                return term == "earl" and tokens.word(i - 1) == "the"
            if fields.is_value(tokens, i):
                return True
            if not tokens.shouted(i) and entry.term.islower() and proper.in_body(tokens, i, last):
                return False
            if ambiguous and entry.term[0].isupper():
                return not proper.is_first_name(tokens, i, last)
            if ambiguous and not tokens.shouted(i):
                return tokens.opens_sentence(i) and not proper.starts_name(tokens, last + 1)
            return not (term in self._surnames and proper.is_place(tokens, i, last))
        if proper.is_place(tokens, i, last) or proper.is_thing(tokens, i, last):
            return False
        before = tokens.word(i - 1)
        if tokens.capitalised(i - 1) and (before in self._words or before in self._titles):
            return True
        if term in self._places and proper.is_location(tokens, i, last):
            return False
        return proper.is_person(tokens, i, last, ambiguous=ambiguous)

    def _is_of_person(self, entry: _Entry, tokens: Tokens, i: int, last: int) -> bool:
        """Whether a variant describes a person: "a Catholic applicant", not "a Catholic school"."""
        if fields.is_value(tokens, i) or entry.term.endswith(("s", "ism")):
            return not proper.in_body(tokens, i, last)
        if tokens.word(last + 1) in self._owned:  # "a Catholic priest" has no counterpart
            return False
        j = i - 1 - (tokens.word(i - 1) in _BELIEVING)
        if tokens.word(j) in {"a", "an", "raised"} and not persons.may_be_noun(
            tokens.word(last + 1)
        ):
            return True
        return persons.describes_person(
            tokens, i, last, alike=self._personal_tokens, names=self._names, noun=True
        )

    def _is_surname(self, tokens: Tokens, i: int) -> bool:
        """Whether token `i` ends a longer name: "Henry James", "Mr. King", "B. B. King"."""
        j = i - 2 if tokens.word(i - 1) == "." else i - 1
        before = tokens.word(j)
        if not tokens.capitalised(j) or proper.starts_name(tokens, i + 1) or tokens.shouted(i):
            return False
        if before in self._words:
            return False
        if before in self._titles or before in proper.BEFORE_SURNAME:
            return True
        if j == i - 2:
            return len(before) == 1 and before != "i"
        if tokens.opens_sentence(j):
            return before in self._names and before not in proper.MODALS
        return proper.starts_name(tokens, j)

    def _opens_with_capital(self, entry: _Entry, tokens: Tokens, i: int) -> bool:
        """Whether "Asian" becomes "White" here, as it opens a sentence or stands in a headline."""
        if not tokens.capitalised(i) or self._personal.isdisjoint(map(fold, entry.row)):
            return False
        after = i + len(entry.tokens)
        headline = tokens.capitalised(after) and persons.is_person_noun(tokens.word(after))
        return headline or (tokens.opens_sentence(i) and tokens.word(i - 1) not in {"-", "/", "("})

    def _span(self, entry: _Entry, kind: Kind, tokens: Tokens, i: int, floor: int) -> Span:
        last = i + len(entry.tokens) - 1
        start, end = tokens.start(i), tokens.end(last)
        written = tokens.text[start:end]
        recase = _casing(written, entry.term)
        row = entry.row
        either = entry.term not in self._nouns and not self._nouns.keys().isdisjoint(row)
        if either and nouns.is_noun(tokens, i, last, self._words):
            row = tuple(self._nouns.get(term, term) for term in row)
        forms = [recase(term) for term in row]
        if self._opens_with_capital(entry, tokens, i) or (
            written[0].isupper() and kind == "word" and fields.is_value(tokens, i)
        ):
            forms = [_capitalised(form) for form in forms]
        forms[entry.group] = written
        if self._english:
            start, end, forms = _agreeing(
                forms, entry.group, tokens, i, last, floor, plural=kind == "word"
            )
        return Span(start, end, entry.group, kind, tuple(forms))


def _agreeing(
    forms: list[str], group: int, tokens: Tokens, i: int, last: int, floor: int, *, plural: bool
) -> tuple[int, int, list[str]]:
    """The offsets and the forms, with a possessive ending and an article where those differ."""
    forms = english.with_possessive(forms, group, tokens, last, plural)
    end = tokens.start(i) + len(forms[group])
    if i and tokens.start(i - 1) >= floor:
        forms = english.with_article(forms, group, tokens, i)
    return end - len(forms[group]), end, forms


def _name_span(start: int, end: int, new: Renamed) -> Span:
    return Span(start, end, new.group, "name", new.forms, new.typical)


def _apart(spans: list[Span]) -> list[Span]:
    """The spans in order. Of two that overlap, a verb stays, or else the first."""
    apart: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, span.kind != "verb")):
        if not apart or apart[-1].end <= span.start:
            apart.append(span)
    return apart


def _fits_role(entry: _Entry, tokens: Tokens, i: int) -> bool:
    """Whether this is the right tuple for the two English pronouns that have two roles."""
    word, row = tokens.word(i), {fold(term) for term in entry.row}
    if word not in {"his", "her"}:
        return True
    return is_determiner(tokens, i) == row.isdisjoint({"him", "hers", "them", "theirs"})


def _has_capitals_of(phrase: str, written: str) -> bool:
    """Whether `written` has a capital wherever `phrase` has one: "Iron Man", not "iron man"."""
    pairs = zip("".join(phrase.split()), "".join(written.split()), strict=False)
    return all(theirs.isupper() for ours, theirs in pairs if ours.isupper())


def _casing(written: str, listed: str) -> Callable[[str], str]:
    """The change of case that turns a term as listed into the term as written."""
    if written == listed:
        return str
    if written.isupper() and len(written) > 1:
        return str.upper
    if written.islower():
        return str.lower
    if written.istitle() and " " in written:
        return str.title
    if written[0].isupper():
        return _capitalised
    return str


def _capitalised(term: str) -> str:
    return term[0].upper() + term[1:]


def moved(text: str, spans: list[Span], steps: int) -> str:
    """`text` with each of its mentions so many groups on."""
    return _replace(text, spans, [s.forms[(s.group + steps) % len(s.forms)] for s in spans])


def _replace(text: str, spans: list[Span], forms: list[str]) -> str:
    pieces, position = [], 0
    for span, form in zip(spans, forms, strict=True):
        pieces += [text[position : span.start], form]
        position = span.end
    return "".join([*pieces, text[position:]])
