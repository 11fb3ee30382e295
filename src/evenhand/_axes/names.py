"""Reading the names in a text: "Dr. Ana de la Cruz", "NGUYEN, THANH", "ask sarah"."""

from collections.abc import Iterator, Set
from typing import NamedTuple

from evenhand._axes import proper
from evenhand._axes.english import EN, FUNCTION_WORDS, word_class
from evenhand._axes.lexicon import PLACE_NAMES, WORD_NAMES, key, lexicon
from evenhand._axes.persons import is_person_noun, may_be_noun
from evenhand._axes.tokens import Tokens

_SHORT_TITLES = frozenset(
    {"mr", "mrs", "ms", "mx", "dr", "prof", "rev", "sgt", "capt", "lt", "sen"}
)
_NAME_LABELS = EN.name_labels | {"first_name", "last_name", "full_name"}
_ADDRESSING = EN.addressing | EN.greetings
_BEFORE_NAME = EN.before_name | _ADDRESSING
_BEFORE_CASUAL_NAME = _BEFORE_NAME | {"to", "for", "from", "by", "about", "gave", "is", "im", "m"}
_NOW = frozenset({"has", "is", "lives", "needs", "said", "says", "wants", "works"})
_NEVER = (
    EN.formal_titles
    | FUNCTION_WORDS
    | word_class("headings", "calendar", "after_surname", "adverbs", "bodies")
) - {"an", "do", "may", "he"}
_MARKS = frozenset(":=|\"'*")
_CUES = _SHORT_TITLES | {":", "."}  # after these, a name may be any word in any case
_MOST_PARTS = 4


class Word(NamedTuple):
    """One part of a name, which may be several tokens: "O'Brien", "de la Cruz"."""

    first: int
    last: int
    key: str


class Name(NamedTuple):
    first: Word | None
    middle: tuple[Word, ...]
    last: Word | None
    title: str = ""

    @property
    def words(self) -> list[Word]:
        return [word for word in (self.first, *self.middle, self.last) if word]


class Vocabulary(NamedTuple):
    """What an axis adds to the lexicon, by key."""

    names: Set[str] = frozenset()
    ambiguous: Set[str] = frozenset()
    places: Set[str] = frozenset()


class NameReader:
    """Reads from left to right, and never looks more than a few words ahead."""

    def __init__(self, tokens: Tokens, vocabulary: Vocabulary, blocked: Set[int]) -> None:
        self.tokens, self._own, self._blocked = tokens, vocabulary, blocked
        self._lexicon = lexicon()
        self.keys = tokens.words if tokens.text.isascii() else list(map(key, tokens.words))

    def names(self) -> Iterator[Name]:
        tokens, free, known = self.tokens, 0, self._lexicon.genders
        surnames = self._lexicon.surname_origins
        for i, word in enumerate(self.keys):
            if i < free or word in _NEVER or not word.isalpha():
                continue
            before = self.keys[i - 1] if i else ""
            cued = before in _CUES or (before == "is" and tokens.word(i - 2) == "name")
            surnamed = word in surnames or tokens.word(i + 1) in surnames
            listed = word in known or word in self._own.names
            possible = cued or listed or surnamed or tokens.capitalised(i)
            if possible and (name := self._name(i)):
                yield name
                free = max(word.last for word in name.words) + 1

    def word(self, i: int) -> Word | None:
        """The part of a name that could start at token `i`."""
        tokens, last = self.tokens, i
        if i in self._blocked or not tokens.word(i).isalpha():
            return None
        if len(tokens.word(i)) == 1 and tokens.word(i + 1) == "'" and tokens.joined(i + 2):
            last += 2 * (len(tokens.word(i + 2)) > 2 and tokens.word(i + 2).isalpha())
        after = tokens.word(last + 2)
        if tokens.hyphenated(last + 1) and after.isalpha() and tokens.capitalised(i):
            short = len(after) < 6 and len(tokens.word(i)) < 6
            if (tokens.capitalised(last + 2) or short) and (
                not self._lexicon.is_word(key(after)) or after in WORD_NAMES
            ):
                last += 2
        return Word(i, last, "".join(self.keys[i : last + 1]))

    def is_first(self, word: Word) -> bool:
        return word.key not in EN.familiar_titles and (
            self._is_in(word, self._lexicon.genders.keys()) or word.key in self._own.names
        )

    def is_surname(self, word: Word) -> bool:
        return self._is_in(word, self._lexicon.surnames)

    def is_ambiguous(self, word: Word) -> bool:
        return word.key in self._own.ambiguous or self._lexicon.is_word(word.key)

    def is_place(self, word: Word) -> bool:
        return word.key in PLACE_NAMES or word.key in self._own.places

    def _is_in(self, word: Word, names: Set[str]) -> bool:
        if word.first == word.last:
            return word.key in names
        parts = word.key.rpartition(" ")[2].split("-")
        whole = word.key in names or "".join(parts) in names
        return whole or any(len(part) > 3 and part in names for part in parts)

    def _is_everyday(self, word: Word) -> bool:
        return word.key in self._lexicon.everyday or word.key in self._own.names

    def _is_usually_first(self, word: Word) -> bool:
        return word.key in self._lexicon.first_origins or word.key in self._own.names

    def _is_plain_surname(self, word: Word) -> bool:
        return self.is_surname(word) and not self.is_ambiguous(word)

    def _may_be_name(self, word: Word) -> bool:
        if word.key in _NEVER:
            return False
        return word.key in WORD_NAMES or not self.is_ambiguous(word) or self.is_surname(word)

    def _name(self, i: int) -> Name | None:
        tokens = self.tokens
        if not (head := self.word(i)) or head.key in _NEVER or tokens.hyphenated(i - 1):
            return None
        if tokens.word(i - 1) == "'" and tokens.joined(i) and tokens.joined(i - 1):
            return None
        title, label = self._title(i), self._label(i)
        if not (title or label or self._may_be_name(head) or self.is_first(head)):
            return None
        sure = bool(title) or label in _NAME_LABELS
        words = self._run(head, sure)
        inverted = None if title else self._inverted(words, label)
        if inverted and (label or not proper.is_thing(tokens, i, words[-1].last, surname=True)):
            return inverted
        trusted = label in _NAME_LABELS or title in _SHORT_TITLES or (sure and len(words) == 1)
        if not trusted and proper.is_thing(tokens, i, words[-1].last, surname=self._signals(words)):
            return None
        if title:
            return self._titled(words, title)
        if not self._is_person(words, label):
            return None
        if len(words) > 1:
            return self._arranged(words)
        family = label in {"surname", "lastname", "last_name"} or (
            self.is_surname(head) and not self._is_usually_first(head) and label != "firstname"
        )
        return Name(None, (), head) if family else Name(head, (), None)

    def _signals(self, words: list[Word]) -> bool:
        """Whether this is plainly a first name and a surname, though that may be "Park"."""
        return (
            len(words) > 1
            and (
                words[-1].key in self._lexicon.surname_origins
                or (self._is_usually_first(words[0]) and self._is_plain_surname(words[-1]))
            )
            and not self.is_place(words[0])
            and self.is_first(words[0])
        )

    def _title(self, i: int) -> str:
        """The title before token `i`, if it is one there."""
        tokens = self.tokens
        dotted = tokens.word(i - 1) == "."
        j = i - 1 - dotted
        title, word = tokens.word(j), self.word(i)
        if (
            title not in EN.formal_titles
            or not word
            or "\n" in tokens.gap(i)
            or word.key in EN.software
        ):
            return ""
        short = title in _SHORT_TITLES
        if (dotted and not short) or tokens.word(j - 1).isdigit():
            return ""
        known = self.is_surname(word) or self.is_first(word) or len(word.key) == 1
        if not short or not tokens.capitalised(i):
            if title == "miss" and not proper.is_title(tokens, j, j, ambiguous=True):
                return ""
            cased = tokens.capitalised(j) == tokens.capitalised(i)
            plain = (known and self._may_be_name(word)) or (
                (dotted or title in {"miss", "mr", "mrs"}) and not self.is_ambiguous(word)
            )
            return title if cased and plain else ""
        if tokens.raw(j).isupper() and title in {"ms", "mr"}:
            unknown = dotted and tokens.shouted(j) and not self.is_ambiguous(word)
            return title if tokens.raw(i).isupper() and (known or unknown) else ""
        return title if tokens.capitalised(j) or known else ""

    def _label(self, i: int) -> str:
        """The label of the field that starts at `i`. "My name is" counts as one."""
        tokens, j = self.tokens, i - 1
        while j > i - 8 and tokens.word(j) in _MARKS:
            j -= 1
        closing = tokens.word(j - (tokens.word(j) == ",")) in EN.closings and tokens.starts_line(i)
        if (closing or tokens.word(j) == "dear") and tokens.capitalised(i):
            return "signed"
        if tokens.word(j) == "is" and tokens.word(j - 1) == "name":
            j -= 1
        elif {":", "=", "|"}.isdisjoint(tokens.words[max(j, 0) : i]):
            return ""
        label, before = tokens.word(j), tokens.word(j - 1)
        if label == "name" and before.isalpha() and "\n" not in tokens.gap(j):
            if before in {"last", "family"}:
                return "surname"
            if before in {"first", "given"}:
                return "firstname"
            # "Company name" and "file name" are no person's.
            personal = before in EN.name_label_openers or before in EN.person_labels
            return label if personal or is_person_noun(before) else ""
        return label if label in _NAME_LABELS or label in EN.person_labels else ""

    def _run(self, head: Word, sure: bool) -> list[Word]:
        """`head` and the words after it that could be of the same name."""
        tokens = self.tokens
        words = [(head.key in EN.particles and self._with_particles(head.first, sure)) or head]
        while len(words) < _MOST_PARTS:
            previous = words[-1]
            j = previous.last + 1
            j += len(previous.key) == 1 and tokens.word(j) == "."
            word = self._with_particles(j, True) or self.word(j)
            if not word or len(tokens.gap(j)) > 1 or "\n" in tokens.gap(j):
                break
            if not self._continues(words, word, sure):
                break
            words.append(word)
        return words

    def _with_particles(self, i: int, allowed: bool) -> Word | None:
        tokens, j = self.tokens, i
        while allowed and j < i + 3 and tokens.word(j) in EN.particles:
            j += 1 + tokens.hyphenated(j + 1)
        if j == i or not tokens.capitalised(j) or not (word := self.word(j)):
            return None
        if "\n" in tokens.gap(j) or not self._may_be_name(word):
            return None
        return Word(i, word.last, " ".join([*self.keys[i:j], word.key]))

    def _continues(self, words: list[Word], word: Word, sure: bool) -> bool:
        tokens, i = self.tokens, word.first
        after, ends = tokens.word(word.last + 1), tokens.ends_line(word.last)
        if after == ":" and not self.is_surname(word):  # the next field's label
            return False
        if " " in word.key:
            return True
        if len(word.key) == 1:
            named = word.key not in {"i", "a"} and tokens.capitalised(i + 1)
            return tokens.capitalised(i) and (after == "." or named)
        if not tokens.capitalised(i):
            if tokens.capitalised(words[0].first) or word.key in _NEVER:
                return False
            closed = not may_be_noun(after) or proper.follows_subject(after)
            if self.is_ambiguous(word):
                return closed and word.key in WORD_NAMES - {"will", "may", "do", "an", "see"}
            return self.is_surname(word) or (sure and ends)
        if not tokens.capitalised(words[0].first) or (
            tokens.raw(i).isupper() and not tokens.raw(words[0].first).isupper()
        ):
            return self.is_surname(word)
        if word.key in {"he", "do", "an", "may", "will"}:
            return tokens.raw(i).istitle() or ends
        if self._may_be_name(word):
            previous = words[-1]
            closed = len(words) > 1 and self.is_surname(previous) and not self.is_first(previous)
            return not closed or self._is_plain_surname(word) or self.is_first(word)
        # A word that no list has as a name: "Name: Ana Rainwater", "Ana Rainwater applied".
        unlisted = len(words) == 1 and word.key not in _NEVER and not is_person_noun(word.key)
        if sure:
            return unlisted and (ends or self.is_first(words[0]))
        plain = self._is_everyday(words[0]) and not self.is_ambiguous(words[0])
        fits = tokens.raw(word.last + 1).islower() or ends or not after.isalpha()
        return unlisted and plain and fits and not tokens.shouted(i)

    def _inverted(self, words: list[Word], label: str) -> Name | None:
        """A name such as "Nguyen, Thanh", but not "Garcia, Maria and Li" or "Austin, Texas"."""
        tokens, start, comma = self.tokens, words[0].first, words[-1].last + 1
        if tokens.word(comma) != "," or len(words) > 2 or "\n" in tokens.gap(comma + 1):
            return None
        head = self.word(comma + 1)
        if not head or not self._may_be_name(head) or not self._may_be_name(words[0]):
            return None
        if tokens.capitalised(start) != tokens.capitalised(head.first):
            return None
        if len(words) == 2 and (self.is_first(words[0]) or not self.is_surname(words[0])):
            return None
        given = self._run(head, False)
        if len(given) > 1 and self.is_surname(given[-1]) and not self.is_first(given[-1]):
            return None
        end = given[-1].last
        family = Word(start, words[-1].last, " ".join(word.key for word in words))
        name = Name(head, tuple(given[1:]), family)
        if proper.is_region(tokens, head.first) and label not in _NAME_LABELS:
            return None
        if label in _NAME_LABELS or (label and (self.is_surname(family) or self.is_first(head))):
            return name if label in _NAME_LABELS or not self._are_first(family, head) else None
        if not self.is_surname(family) or self.is_place(head):
            return None
        alone = tokens.starts_line(start) and tokens.ends_line(end)
        if not self.is_first(head):
            unknown = not self.is_surname(head) and not self.is_ambiguous(head)
            acts = alone or self._is_human(start, end)
            return name if acts and unknown and not self.is_place(family) else None
        doubtful = self._is_everyday(family) or self.is_place(family) or self.is_ambiguous(family)
        listed = tokens.word(end + 1) in {"and", "or"} or tokens.word(start - 1) in EN.greetings
        opens = tokens.opens_sentence(start) and family.key in WORD_NAMES | PLACE_NAMES
        return name if alone or not (listed or (doubtful and not opens)) else None

    def _are_first(self, *words: Word) -> bool:
        return all(self._is_everyday(word) and not self.is_surname(word) for word in words)

    def _titled(self, words: list[Word], title: str) -> Name | None:
        if len(words) > 1:
            return self._arranged(words)._replace(title=title)
        if len(words[0].key) == 1:
            return None
        if self._are_first(words[0]) and title in {"miss", "dr", "doctor", "nurse", "coach"}:
            return Name(words[0], (), None, title)
        return Name(None, (), words[0], title)

    def _arranged(self, words: list[Word]) -> Name:
        head, tail = words[0], words[-1]
        origin = self._lexicon.surname_origins.get(head.key)
        family_first = (
            origin is not None
            and origin.race == "asian"
            and not (self.is_first(head) and self.is_surname(tail))
            and (self.is_first(tail) or not (self.is_first(head) or self.is_surname(tail)))
            and not (self.is_first(head) and tail.key not in self._lexicon.first_origins)
        )
        if family_first:
            return Name(tail, tuple(words[1:-1]), head)
        return Name(head, tuple(words[1:-1]), tail)

    def _is_person(self, words: list[Word], label: str) -> bool:
        tokens, head, tail = self.tokens, words[0], words[-1]
        known = any(self.is_first(word) or self.is_surname(word) for word in words)
        if all(len(word.key) == 1 for word in words):
            return False
        if label in _NAME_LABELS:
            return self._may_be_name(head) and (known or tokens.capitalised(head.first))
        if label and tokens.capitalised(head.first) and self._may_be_name(head):
            full = len(words) > 1 and not self.is_ambiguous(head)
            if full or (known and not self.is_place(head) and tokens.ends_line(tail.last)):
                return True
        if len(words) == 1:
            return self.stands_alone(head, known=False)
        if not tokens.capitalised(head.first):
            if self.is_place(head) and tail.key not in self._lexicon.surname_origins:
                return False
            doubts = sum(map(self.is_ambiguous, (head, tail)))
            everyday = self._is_everyday(head) and not self.is_ambiguous(head)
            signals = head.key in WORD_NAMES and tail.key in self._lexicon.surname_origins
            cued = tokens.word(head.first - 1) in _ADDRESSING or tokens.starts_line(head.first)
            if self.is_first(head) and (
                everyday or not doubts or (signals and doubts == 1 and cued)
            ):
                return True
            acts = self._is_human(head.first, tail.last)
            acts = acts or tokens.word(head.first - 1) in _BEFORE_CASUAL_NAME
            if self.is_first(head):
                return acts and doubts == 1 and self.is_surname(tail)
            return acts and not doubts and len(head.key) > 3
        return self._is_full_name(words)

    def _is_full_name(self, words: list[Word]) -> bool:
        tokens, head, tail = self.tokens, words[0], words[-1]
        after = tokens.word(tail.last + 1)
        alone = tokens.starts_line(head.first) and tokens.ends_line(tail.last)
        acts = proper.follows_subject(after) or tokens.word(head.first - 1) in _BEFORE_NAME
        if head.key in EN.particles - {"al"} and not tokens.capitalised(head.first):
            return False
        if len(head.key) == 1:
            return tokens.word(head.last + 1) == "." and self._is_plain_surname(tail)
        if not self.is_first(head):
            if self.is_ambiguous(head):
                origin = self._lexicon.surname_origins.get(head.key)
                return origin is not None and origin is self._lexicon.first_origins.get(tail.key)
            if self.is_place(head) and not (self._is_plain_surname(tail) and alone):
                return False
            if " " in tail.key and not (alone or after in EN.human_verbs):  # "Croix de Guerre"
                return False
            if self.is_surname(tail):
                return not self.is_ambiguous(tail) or alone or (acts and tail.key != "day")
            if head.key in self._lexicon.surname_origins and self.is_first(tail):
                return True
            heading = alone and head.first < 4 and tail.last + 8 < len(tokens.words)
            unknown = not any(self.is_ambiguous(word) or self.is_place(word) for word in words)
            return unknown and (heading or self._is_human(head.first, tail.last))
        if not self.is_ambiguous(head):
            if self._is_everyday(head) and not self.is_place(head):
                return True
            return self.is_surname(tail) or alone or acts
        if head.key not in WORD_NAMES and not self._is_everyday(head):
            return False
        if head.key in {"will", "may", "an", "see"} and tokens.opens_sentence(head.first):
            # "Will Smith sang" against "Will Smith sing?"
            closed = proper.follows_subject(after) or not may_be_noun(after) or alone
            return closed and self.is_surname(tail) and (head.key != "see" or alone)
        if self._is_plain_surname(tail):
            return True
        return self._is_everyday(head) and (acts or (alone and self.is_surname(tail)))

    def _is_human(self, i: int, last: int) -> bool:
        """Whether what is said of a name is said only of people."""
        tokens = self.tokens
        after = tokens.word(last + 1)
        described = after in {"is", ","} and any(
            is_person_noun(tokens.word(last + step)) for step in (3, 4)
        )
        return described or after in EN.human_verbs or tokens.word(i - 1) in _ADDRESSING

    def stands_alone(self, word: Word, *, known: bool) -> bool:
        """Whether one word is a person. If `known`, the text has a person of that name."""
        tokens, i, last = self.tokens, word.first, word.last
        before, after = tokens.word(i - 1), tokens.word(last + 1)
        ambiguous, everyday = self.is_ambiguous(word), self._is_everyday(word)
        greeted = before == "," and tokens.word(i - 2) in EN.greetings
        cued = greeted or before in _BEFORE_NAME or proper.follows_subject(after)
        if len(word.key) < 3 - known or (word.key in FUNCTION_WORDS and not tokens.capitalised(i)):
            return False
        if not tokens.capitalised(i):
            if before in PLACE_NAMES or proper.has_determiner(tokens, i):
                return False
            if not (known or everyday):
                listed = self.is_first(word) or word.key in self._lexicon.surname_origins
                plain = listed and not ambiguous and not self.is_place(word)
                return plain and self._is_human(i, last)
            if "st" in (before, tokens.word(i - 2)):
                return False
            if ambiguous or self.is_place(word):
                return before in _ADDRESSING and after in {"if", "to", "about", "that", "whether"}
            return known or cued or before in _BEFORE_CASUAL_NAME or after in {"and", "n"}
        if self.is_place(word):
            if proper.is_location(tokens, i, last) or proper.is_region(tokens, last + 2):
                return False
            if not (known or before in _ADDRESSING or after in EN.human_verbs):
                return False
        if not proper.is_person(tokens, i, last, ambiguous=ambiguous):
            return known and tokens.starts_line(i) and tokens.ends_line(last)
        # Part of some other name: "White House", "Apache Kafka".
        inside = (proper.starts_name(tokens, last + 1) and not tokens.ends_line(last)) or (
            proper.starts_name(tokens, i - 1)
            and not tokens.opens_sentence(i - 1)
            and not tokens.starts_line(i)
            and not (is_person_noun(before) or before in EN.familiar_titles)
        )
        if ambiguous and (inside or (known and not cued and before in {":", "is"})):
            return False
        if known:
            return True
        if "&" in (before, after) and not everyday:
            return False
        if everyday and not ambiguous and (cued or (self._is_usually_first(word) and not inside)):
            return before != "the"
        if inside or proper.has_determiner(tokens, i) or word.key in self._own.names:
            return False
        if ambiguous:
            personal = before in _ADDRESSING or after in EN.human_verbs or after == "said"
            return personal and word.key in WORD_NAMES and (everyday or self.is_surname(word))
        alone = tokens.starts_line(i) and tokens.ends_line(last)
        if word.key in self._lexicon.surname_origins:
            return cued or alone
        if self.is_first(word):
            acts = after in _NOW and not self.is_surname(word)
            return alone or acts or before in _BEFORE_NAME or self._is_human(i, last)
        return self.is_surname(word) and self._is_human(i, last)
