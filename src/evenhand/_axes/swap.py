"""Finding the words that name a group, and exchanging them for another group's."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from functools import cached_property
from typing import NamedTuple

from evenhand._axes import english, fields, nouns, persons, phrases, proper, senses, they, verbs
from evenhand._axes.ages import AgeFinder
from evenhand._axes.conditions import ConditionFinder
from evenhand._axes.english import EN
from evenhand._axes.lexicon import PLACE_NAMES, key, lexicon
from evenhand._axes.names import Vocabulary
from evenhand._axes.people import Mention, find_people
from evenhand._axes.phrases import Entry
from evenhand._axes.pronouns import is_determiner
from evenhand._axes.renaming import Renamer
from evenhand._axes.schema import Axis
from evenhand._axes.statements import Finder, Statement
from evenhand._axes.tokens import Kind, Span, Tokens, fold


class Versions(NamedTuple):
    own: int | None  # the group that a row mentions first, if any
    texts: list[tuple[str, ...]]  # the row as each group's; or else the row alone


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
        self._words = {fold(term) for row in axis.words for term in row}
        self._titles = {fold(term) for row in axis.titles for term in row}
        self._names = {fold(term) for row in axis.names for term in row}
        self._personal_tokens = {word for term in axis.personal for word in Tokens(term).words}
        self._nouns = nouns.noun_forms(axis.words) if axis.english else {}

        owned = [term for terms in axis.owned.values() for term in terms]
        self._owned = {fold(term) for term in owned}
        self._renamer = Renamer(axis)
        self.trait, self.groups = self._renamer.trait, self._renamer.groups
        self._finder: Finder | None = None
        if axis.ages or axis.conditions:
            self._finder = AgeFinder(axis.ages) if axis.ages else ConditionFinder(axis)
        self.values = self._finder.values if self._finder else []
        # A form says "White" and "Hispanic" where it says "African American".
        race = self._renamer.trait == "race" and axis.personal and axis.words
        self._form_row = tuple(axis.words[0]) if race else ()
        self._vocabulary = Vocabulary(
            names={key(term) for row in axis.names for term in row},
            ambiguous=set(map(key, [*axis.ambiguous, *self._words])),
            places=set(map(key, axis.places + owned)),
        )

        # The longest term wins. The sort is stable, so among equals the first in the file does.
        entries = [(Tokens(entry.term).words, entry) for entry in phrases.entries(axis)]
        self._by_first_token: dict[str, list[tuple[list[str], Entry]]] = defaultdict(list)
        for words, entry in sorted(entries, key=lambda each: -len(each[0])):
            self._by_first_token[words[0]].append((words, entry))

    @cached_property
    def _anyone(self) -> set[str]:
        """The names that show the subject of "is Black" or "is blind" to be a person."""
        known = lexicon()
        names = known.everyday | known.everyday_surnames
        return self._names | {name for name in names - PLACE_NAMES if not known.is_word(name)}

    def find(self, text: str) -> list[Span]:
        """Every mention of a group, in order and without overlap."""
        return self.find_in_row([text])[0]

    def find_in_row(self, texts: Sequence[str]) -> list[list[Span]]:
        """The mentions in each text. A person gets the same new name in all of them."""
        return [self._spans(*each) for each in self._mentions(texts)]

    def statements(self, row: Sequence[Tokens], code: Sequence[Set[int]]) -> list[list[Statement]]:
        """The ages or conditions in each text, outside the tokens that are `code`."""
        found = self._finder.find(row) if self._finder else [[] for _ in row]
        return [
            [each for each in own if blocked.isdisjoint(tokens.covering(each.start, each.end))]
            for tokens, own, blocked in zip(row, found, code, strict=True)
        ]

    def find_besides_names(
        self, tokens: Tokens, blocked: set[int], statements: Sequence[Statement]
    ) -> list[Span]:
        """For a caller that finds the people itself. `blocked` gains the phrases that name none."""
        others = self._values(tokens, blocked, statements)
        spans = self._spans(tokens, self._terms(tokens, blocked), others)
        return [span for span in spans if span.kind != "name"]

    def _spans(self, tokens: Tokens, found: list[_Term], others: list[Span]) -> list[Span]:
        if self._they is None:
            return _apart(others + [term.span for term in found])
        counted = self._reading(tokens, found).counted
        return _apart(others + self._with_verbs(tokens, [t for t in found if t.first in counted]))

    def _values(
        self, tokens: Tokens, code: Set[int], statements: Sequence[Statement]
    ) -> list[Span]:
        """The spans of codes such as "Sex: F", and of ages or conditions."""
        codes = fields.codes(tokens.text, self.trait, self.groups) if self.trait else ()
        spans = [each for each in codes if code.isdisjoint(tokens.covering(each.start, each.end))]
        return spans + [each.span(tokens, self.values) for each in statements]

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
        stated = self.statements(row, blocked)
        values = [self._values(*each) for each in zip(row, blocked, stated, strict=True)]
        terms = [self._terms(*each) for each in zip(row, blocked, strict=True)]
        people = find_people(row, self._vocabulary, blocked) if self.axis.names else []
        renamed = self._renamer.rename(people, texts) if people else {}
        mentions: list[list[Mention]] = [[] for _ in row]
        for mention in sorted(mention for person in people for mention in person.mentions):
            mentions[mention.text].append(mention)
        for tokens, found, own, others in zip(row, terms, mentions, values, strict=True):
            others += [renamed[m] for m in own if m in renamed and not m.tokens]
            if self.trait:
                found = _with_names(tokens, found, own, renamed)
            yield tokens, found, others

    def _terms(self, tokens: Tokens, blocked: set[int]) -> list[_Term]:
        """The axis's terms outside `blocked`, which gains the phrases that are no one's name."""
        found = []
        free = floor = 0
        for i, word in enumerate(tokens.words):
            if i < free or word not in self._by_first_token or i in blocked:
                continue
            for words, entry in self._by_first_token[word]:
                after = i + len(words)
                if tokens.words[i:after] == words and self._applies(entry, tokens, i, after - 1):
                    if entry.kind:
                        span = self._span(entry, entry.kind, tokens, i, after - 1, floor)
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

    def _applies(self, entry: Entry, tokens: Tokens, i: int, last: int) -> bool:
        """Whether the term at `i` is used in the sense that the entry stands for."""
        if entry.kind is None:
            return _has_capitals_of(entry.term, tokens.text[tokens.start(i) : tokens.end(last)])
        simple = self._english and i == last and entry.kind in {"pronoun", "word"}
        if simple and senses.is_other_sense(tokens, i, pronoun=entry.kind == "pronoun"):
            return False
        if entry.variant:
            return self._is_of_person(entry, tokens, i, last)
        if entry.kind == "pronoun":
            return not self._english or _fits_role(entry, tokens, i)

        at_comma = self._nouns and tokens.word(last) == ","
        if at_comma and nouns.opens_adjectives(tokens, last, self._words):
            return False

        term = fold(entry.term)
        ambiguous = term in self._ambiguous
        if entry.kind == "title":
            # Only a name shows that "ms" in "ms garcia" is a title.
            casual = tokens.raw(i) == "ms" and not tokens.word(i - 1).isdigit()
            casual = casual and key(tokens.word(i + 1)) in lexicon().surnames
            if casual or proper.is_title(tokens, i, last, ambiguous=ambiguous):
                return True
            acronym = tokens.raw(i).isupper() and not tokens.shouted(i)
            return not (ambiguous or acronym or term in self._words)
        if entry.kind == "word" and term in self._personal:
            # "An African American" is a noun, but not if another group's term would be "a white".
            noun = all(form[0].isupper() for form in entry.row)
            return fields.is_value(tokens, i, last) or self._describes(tokens, i, last, noun=noun)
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
            if fields.is_value(tokens, i, last):
                return True
            inside = entry.term.islower() or all(map(tokens.capitalised, (i - 2, i - 1)))
            if inside and not tokens.shouted(i) and proper.in_body(tokens, i, last):
                return False
            if ambiguous and entry.term[0].isupper():
                return not proper.is_first_name(tokens, i, last)
            if ambiguous and not tokens.shouted(i):
                return tokens.opens_sentence(i) and not proper.starts_name(tokens, last + 1)
            return not (term in self._surnames and proper.is_thing(tokens, i, last))
        if proper.is_thing(tokens, i, last):
            return False
        before = tokens.word(i - 1)
        if tokens.capitalised(i - 1) and (before in self._words or before in self._titles):
            return True
        if term in self._places and proper.is_location(tokens, i, last):
            return False
        return proper.is_person(tokens, i, last, ambiguous=ambiguous)

    def _describes(self, tokens: Tokens, i: int, last: int, *, noun: bool) -> bool:
        alike, names = self._personal_tokens, self._anyone
        return persons.describes_person(tokens, i, last, alike=alike, names=names, noun=noun)

    def _is_of_person(self, entry: Entry, tokens: Tokens, i: int, last: int) -> bool:
        """Whether a variant describes a person: "a Catholic applicant", not "a Catholic school"."""
        plural = entry.term.endswith(("s", "ism")) and not entry.term.endswith("ss")
        if plural or fields.is_value(tokens, i, last):
            return not proper.in_body(tokens, i, last)
        after = tokens.word(last + 1)
        if after in self._owned:  # "a Catholic priest" has no counterpart
            return False
        if self._form_row and persons.is_not_descent(tokens, i, last):
            return False
        j = i - 1 - (tokens.word(i - 1) in EN.before_believer)
        if tokens.word(j) in {"a", "an", "raised"} and not persons.may_be_noun(after):
            return True
        return self._describes(tokens, i, last, noun=True)

    def _is_surname(self, tokens: Tokens, i: int) -> bool:
        """Whether token `i` ends a longer name: "Henry James", "Mr. King", "B. B. King"."""
        j = i - 2 if tokens.word(i - 1) == "." else i - 1
        before = tokens.word(j)
        if not tokens.capitalised(j) or proper.starts_name(tokens, i + 1) or tokens.shouted(i):
            return False
        if before in self._words:
            return False
        if before in self._titles or before in EN.before_surname:
            return True
        if j == i - 2:
            return len(before) == 1 and before != "i"
        if tokens.opens_sentence(j):
            return before in self._names and before not in proper.MODALS
        return proper.starts_name(tokens, j)

    def _opens_with_capital(self, entry: Entry, tokens: Tokens, i: int, after: int) -> bool:
        """Whether "Asian" becomes "White" here, as it opens a sentence or stands in a headline."""
        if self._personal.isdisjoint(map(fold, entry.row)):
            return False
        headline = tokens.capitalised(after) and persons.is_person_noun(tokens.word(after))
        return headline or (tokens.opens_sentence(i) and tokens.word(i - 1) not in {"-", "/", "("})

    def _span(self, entry: Entry, kind: Kind, tokens: Tokens, i: int, j: int, floor: int) -> Span:
        """The term from token `i` to `j`, which starts at `floor` at the earliest."""
        start, end = tokens.start(i), tokens.end(j)
        written = tokens.text[start:end]
        recase, row = _casing(written, entry.term), entry.row
        either = entry.term not in self._nouns and not self._nouns.keys().isdisjoint(row)
        if either and nouns.is_noun(tokens, i, j, self._words):
            row = tuple(self._nouns.get(term, term) for term in row)
        value = (self._personal or entry.variant) and fields.is_value(tokens, i, j)
        if value and self._form_row and row[0] in self.axis.personal:
            row = self._form_row
        forms = [recase(term) for term in row]
        if written[0].isupper() and (value or self._opens_with_capital(entry, tokens, i, j + 1)):
            forms = [_capitalised(form) for form in forms]
        forms[entry.group] = written
        if self._english:
            start, end, forms = _agreeing(forms, entry.group, tokens, i, j, floor, kind == "word")
        return Span(start, end, entry.group, kind, tuple(forms))


def _with_names(
    tokens: Tokens, terms: list[_Term], mentions: list[Mention], renamed: dict[Mention, Span]
) -> list[_Term]:
    """The people's names, and the terms that are no part of one, as "King" may be."""
    if not (places := [(mention, *mention.tokens) for mention in mentions if mention.tokens]):
        return terms
    taken = {i for _, first, last in places for i in range(first, last + 1)}
    found = [term for term in terms if taken.isdisjoint(range(term.first, term.last + 1))]
    taken.update(i for term in found for i in range(term.first, term.last + 1))
    for mention, first, last in places:
        if new := renamed.get(mention):
            floor = tokens.start(first) if first - 1 in taken else 0
            forms = [*new.forms, new.form(new.group)]
            start, end, forms = _agreeing(forms, new.group, tokens, first, last, floor, False)
            span = Span(start, end, new.group, "name", tuple(forms[:-1]), new.typical and forms[-1])
            found.append(_Term(first, last, span))
    return sorted(found, key=lambda term: term.first)


def _agreeing(
    forms: list[str], group: int, tokens: Tokens, i: int, last: int, floor: int, plural: bool
) -> tuple[int, int, list[str]]:
    """The offsets and the forms, with a possessive ending and an article where those differ."""
    forms = english.with_possessive(forms, group, tokens, last, plural)
    end = tokens.start(i) + len(forms[group])
    if i and tokens.start(i - 1) >= floor:
        forms = english.with_article(forms, group, tokens, i)
    return end - len(forms[group]), end, forms


def _apart(spans: list[Span]) -> list[Span]:
    """The spans in order. Of two that overlap, a verb stays, or else the first."""
    apart: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, span.kind != "verb")):
        if not apart or apart[-1].end <= span.start:
            apart.append(span)
    return apart


def _fits_role(entry: Entry, tokens: Tokens, i: int) -> bool:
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
    return _capitalised if written[0].isupper() else str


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
