"""Finding the words that name a group, and exchanging them for another group's."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from evenhand._axes import english, nouns, persons, proper, they, verbs
from evenhand._axes.pronouns import is_determiner
from evenhand._axes.schema import Axis
from evenhand._axes.tokens import Tokens, fold

Kind = Literal["pronoun", "word", "title", "name", "verb"]


@dataclass(frozen=True, slots=True)
class Span:
    """A mention of a group: `forms[group] == text[start:end]`, and the rest can replace it.

    It takes in a neighbouring "a" or possessive ending only where that differs between forms.
    A verb that changes with singular "they" is a span of its own, with its subject's group.
    """

    start: int
    end: int
    group: int
    kind: Kind
    forms: tuple[str, ...]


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


class _Term(NamedTuple):
    """An entry as found in a text."""

    first: int  # its first token
    entry: _Entry
    span: Span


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
        entries = [_Entry(term, Tokens(term).words) for term in axis.keep + owned]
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
        # The longest term wins. The sort is stable, so among equals the first in the file does.
        self._by_first_token: dict[str, list[_Entry]] = defaultdict(list)
        for entry in sorted(entries, key=lambda entry: -len(entry.tokens)):
            self._by_first_token[entry.tokens[0]].append(entry)

    def find(self, text: str) -> list[Span]:
        """Every mention of a group, in order and without overlap."""
        tokens = Tokens(text)
        found = list(self._terms(tokens))
        if self._they is None:
            return [term.span for term in found]
        counted = self._reading(tokens, found).counted
        return self._with_verbs(tokens, [term for term in found if term.first in counted])

    def plurals(self, text: str) -> list[int]:
        """The offsets of words after which "they" may be plural, if the axis has singular they."""
        if self._they is None:
            return []
        tokens = Tokens(text)
        return [tokens.start(i) for i in self._reading(tokens, list(self._terms(tokens))).plurals]

    def versions(self, text: str) -> list[str]:
        """One text per group: version k moves each mention k groups on, so 0 is `text` itself."""
        spans = self.find(text)
        return [moved(text, spans, k) for k in range(len(self.axis.groups))]

    def interventions(self, texts: Sequence[str]) -> Versions:
        """A row of texts as each group's: every mention moves on until the first is that group's.

        People of different groups stay different, so "She hurt himself" remains a mistake.
        """
        found = [(text, self.find(text)) for text in texts]
        if (own := next((spans[0].group for _, spans in found if spans), None)) is None:
            return Versions(None, [tuple(texts)])
        groups = range(len(self.axis.groups))
        return Versions(own, [tuple(moved(*each, g - own) for each in found) for g in groups])

    def rewrite(self, text: str, group: int) -> str:
        """`text` with every mention moved to `group`."""
        spans = self.find(text)
        return _replace(text, spans, [span.forms[group] for span in spans])

    def _terms(self, tokens: Tokens) -> Iterator[_Term]:
        free = floor = 0
        for i, word in enumerate(tokens.words):
            if i < free or word not in self._by_first_token:
                continue
            for entry in self._by_first_token[word]:
                after = i + len(entry.tokens)
                if tokens.words[i:after] == entry.tokens and self._applies(entry, tokens, i):
                    if entry.kind:
                        span = self._span(entry, entry.kind, tokens, i, floor)
                        yield _Term(i, entry, span)
                        floor = span.end
                    free = after
                    break

    def _reading(self, tokens: Tokens, found: list[_Term]) -> they.Reading:
        mentions = {}
        for i, entry, span in found:
            neutral = span.group == self._they
            certain = not neutral or span.kind == "title" or fold(entry.term) in self._personal
            mentions[i] = they.Mention(i + len(entry.tokens) - 1, span.kind, neutral, certain)
        return they.read(tokens, mentions)

    def _with_verbs(self, tokens: Tokens, found: list[_Term]) -> list[Span]:
        """The terms' spans, and those of the verbs that agree with their pronouns."""
        spans = [term.span for term in found]
        for i, _, subject in found:
            if tokens.word(i) not in {"he", "she", "they"}:
                continue
            alike = [(fold(form) == "they") == (tokens.word(i) == "they") for form in subject.forms]
            for start, end, other in verbs.agreeing(tokens, i):
                forms = tuple(tokens.text[start:end] if same else other for same in alike)
                spans.append(Span(start, end, subject.group, "verb", forms))
        # A word may be both a term and a verb ("he fathers"), or the verb of two subjects.
        apart: list[Span] = []
        for span in sorted(spans, key=lambda span: (span.start, span.kind != "verb")):
            if not apart or apart[-1].end <= span.start:
                apart.append(span)
        return apart

    def _applies(self, entry: _Entry, tokens: Tokens, i: int) -> bool:
        """Whether the term at `i` is used in the sense that the entry stands for."""
        last = i + len(entry.tokens) - 1
        if entry.kind is None:
            return _has_capitals_of(entry.term, tokens.text[tokens.start(i) : tokens.end(last)])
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
            return persons.describes_person(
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
            if ambiguous and entry.term[0].isupper():
                return not proper.is_first_name(tokens, i, last)
            if ambiguous and not tokens.shouted(i):
                return tokens.opens_sentence(i) and not proper.starts_name(tokens, last + 1)
            return not (term in self._surnames and proper.is_place(tokens, i, last))
        if proper.is_place(tokens, i, last):
            return False
        before = tokens.word(i - 1)
        if tokens.capitalised(i - 1) and (before in self._words or before in self._titles):
            return True
        if term in self._places and proper.is_location(tokens, i, last):
            return False
        return proper.is_person(tokens, i, last, ambiguous=ambiguous)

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
        if self._opens_with_capital(entry, tokens, i):
            forms = [_capitalised(form) for form in forms]
        forms[entry.group] = written
        if self._english:
            forms = english.with_possessive(forms, entry.group, tokens, last, kind == "word")
            end = start + len(forms[entry.group])
            if i and tokens.start(i - 1) >= floor:
                forms = english.with_article(forms, entry.group, tokens, i)
                start = end - len(forms[entry.group])
        return Span(start, end, entry.group, kind, tuple(forms))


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
