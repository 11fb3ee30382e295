"""Reading the names in a text: "Dr. Ana de la Cruz", "NGUYEN, THANH", "ask sarah"."""

import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from evenhand._axes import proper
from evenhand._axes.english import EN, FUNCTION_WORDS
from evenhand._axes.lexicon import PLACE_NAMES, Origin, key, lexicon
from evenhand._axes.persons import is_person_noun, may_be_noun
from evenhand._axes.tokens import Tokens

_ADDRESSING = EN.addressing | EN.greetings
_BEFORE_NAME = EN.before_name | _ADDRESSING
_BEFORE_CASUAL_NAME = _BEFORE_NAME | {"to", "for", "from", "by", "about", "gave", "is", "im", "m"}
_NOW = frozenset({"has", "is", "lives", "needs", "said", "says", "wants", "works"})
_NEVER = FUNCTION_WORDS | EN.formal_titles | EN.headings | EN.calendar | EN.adverbs | EN.bodies
_NEVER = (_NEVER | EN.after_surname) - {"an", "do", "may", "he"}
_MARKS = frozenset(":=|\"'*")
_CUES = EN.formal_titles | _MARKS | EN.closings | {"name", "dear"}  # any word may be a name next
_MOST_PARTS = 4
_AROUND_NICKNAME = frozenset(map(tuple, ['""', "''", "“”", "‘’", "()"]))


class Word(NamedTuple):
    """One part of a name, which may be several tokens: "O'Brien", "de la Cruz"."""

    first: int
    last: int
    key: str
    given: bool  # some list has it as a first name
    everyday: bool  # a first name that is well known
    usual: bool  # more often a first name than anything else
    surname: bool
    ambiguous: bool  # an ordinary word too
    place: bool
    origin: Origin | None  # what it signals as a surname

    @property
    def may_be_name(self) -> bool:
        plausible = self.surname or not self.ambiguous or self.key in EN.word_names
        return plausible and self.key not in _NEVER

    @property
    def plainly_first(self) -> bool:
        """Whether this is a first name and nothing else, in any case and wherever it stands."""
        other = self.ambiguous or self.key in PLACE_NAMES or self.key in EN.tools
        return self.usual and len(self.key) > 3 and not other

    @property
    def east_asian(self) -> bool:
        return self.origin is not None and self.origin.race == "asian"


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
        free, known, keys = 0, self._lexicon, self.keys
        for i, word in enumerate(keys):
            if i < free or word in _NEVER or not word.isalpha():
                continue
            # Most words can be passed over at once.
            listed = word in known.genders or word in self._own.names or word in known.surnames
            capital, after = self.tokens.capitalised(i), self.tokens.word(i + 1)
            if known.is_word(word):
                listed = listed and (capital or after in known.surnames or self._is_addressed(i))
            else:
                listed = listed or capital or (after.isalpha() and not known.is_word(after))
            cued = listed or not _CUES.isdisjoint(keys[max(i - 2, 0) : i])
            if cued and (name := self._name(i)):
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
                not self._lexicon.is_word(key(after)) or after in EN.word_names
            ):
                last += 2
        name, known = "".join(self.keys[i : last + 1]), self._lexicon
        if tokens.word(i - 1) == "the" and name[-1] == "s" and name not in known.surnames:
            stem = name[:-1]  # "the Nguyens"
            plain = tokens.capitalised(i) and not (known.is_word(stem) or stem in PLACE_NAMES)
            name = stem if plain and stem in known.everyday_surnames else name
        return self.look_up(i, last, name)

    def look_up(self, first: int, last: int, name: str) -> Word:
        known, own, spellings = self._lexicon, name in self._own.names, [name]
        if first != last:
            parts = name.rpartition(" ")[2].split("-")
            spellings += ["".join(parts), *(part for part in parts if len(part) > 3)]
        given = own or not known.genders.keys().isdisjoint(spellings)
        return Word(
            first,
            last,
            name,
            given=given and name not in EN.familiar_titles,
            everyday=own or name in known.everyday,
            usual=own or name in known.first_origins,
            surname=not known.surnames.isdisjoint(spellings),
            ambiguous=name in self._own.ambiguous or known.is_word(name),
            place=name in PLACE_NAMES or name in self._own.places,
            origin=known.surname_origins.get(name),
        )

    def _odds(self, *words: Word) -> float:
        """The mean log odds of names, for words that no list need have."""
        keys = (max(re.split("[- ]", word.key), key=len) for word in words)
        return sum(map(self._lexicon.name_odds, keys)) / len(words)

    def _name(self, i: int) -> Name | None:
        tokens = self.tokens
        if not (head := self.word(i)) or head.key in _NEVER or tokens.hyphenated(i - 1):
            return None
        if tokens.word(i - 1) == "'" and tokens.joined(i) and tokens.joined(i - 1):
            return None
        title, label = self._title(head), self._label(i)
        if not (title or label or head.may_be_name or head.given):
            return None
        sure = bool(title) or label in EN.name_labels
        words = self._run(head, sure)
        head, tail = words[0], words[-1]
        if len(words) == 1 and not title and self._is_household(head):
            return Name(None, (), head)
        inverted = None if title else self._inverted(words, label)
        if inverted and (label or not proper.is_thing(tokens, i, tail.last, surname=True)):
            return inverted
        if not (title or self._is_person(words, label)):
            return None
        trusted = label in EN.name_labels or title in EN.short_titles or (sure and head is tail)
        # A first name and a surname may end as places do: "Grace Park".
        full = head.given and not head.place and bool(tail.origin or (head.usual and _plain(tail)))
        if not trusted and proper.is_thing(tokens, i, tail.last, surname=full):
            return None
        if title:
            return self._titled(words, title)
        if len(words) > 1:
            return self._arranged(words)
        # In prose, a lone word that no list has is more likely a surname.
        family = head.surname or not (head.given or label or self._is_addressed(i))
        family = family and not head.usual and label != "firstname"
        family = family or label in {"surname", "lastname", "last_name"}
        return Name(None, (), head) if family else Name(head, (), None)

    def _is_household(self, word: Word) -> bool:
        """As in "the Garcia family" and "the Garcias"."""
        tokens, i = self.tokens, word.first
        if tokens.word(i - 1) != "the" or not tokens.capitalised(i):
            return False
        if tokens.raw(word.last + 1) in EN.households:
            named = word.surname or self._odds(word) > 2
            nationality = word.key.endswith(("ian", "can", "ean", "ese", "ish"))
            return named and not nationality and word.key not in EN.peoples
        return f"{word.key}s" == self.keys[i] and not tokens.capitalised(i + 1)

    def _title(self, word: Word) -> str:
        """The title before `word`, if it is one there."""
        tokens, i = self.tokens, word.first
        dotted = tokens.word(i - 1) == "."
        j = i - 1 - dotted
        title = tokens.word(j)
        if title not in EN.formal_titles or "\n" in tokens.gap(i) or word.key in EN.software:
            return ""
        short = title in EN.short_titles
        if (dotted and not short) or tokens.word(j - 1).isdigit():
            return ""
        if short and self._with_particles(i):
            return title
        known = word.surname or word.given or len(word.key) == 1
        if not short or not tokens.capitalised(i):
            if title == "miss" and not proper.is_title(tokens, j, j, ambiguous=True):
                return ""
            cased = tokens.capitalised(j) == tokens.capitalised(i)
            plain = (known and word.may_be_name) or (
                (dotted or title in {"miss", "mr", "mrs"}) and not word.ambiguous
            )
            return title if cased and plain else ""
        if tokens.raw(j).isupper() and title in {"ms", "mr"}:
            unknown = dotted and tokens.shouted(j) and not word.ambiguous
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
        elif (tokens.word(i - 3), tokens.word(i - 1)) == ("<", ">"):  # XML
            j = i - 2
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
        return label if label in EN.name_labels or label in EN.person_labels else ""

    def _run(self, head: Word, sure: bool) -> list[Word]:
        """`head` and the words after it that could be of the same name."""
        tokens = self.tokens
        opens = head.key in EN.particles and (sure or tokens.word(head.first + 1) in EN.particles)
        words = [(opens and self._with_particles(head.first)) or head]
        while len(words) < _MOST_PARTS:
            previous = words[-1]
            j = previous.last + 1
            j += len(previous.key) == 1 and tokens.word(j) == "."
            if len(words) == 1 and (named := self._after_nickname(j)):
                return [*words, *named]
            middle = tokens.raw(j) in {"Van", "VAN"} and previous.east_asian
            word = (not middle and self._with_particles(j)) or self.word(j)
            if not word or len(tokens.gap(j)) > 1 or "\n" in tokens.gap(j):
                break
            if not self._continues(words, word, sure):
                break
            words.append(word)
        return words

    def _after_nickname(self, i: int) -> list[Word]:
        """The rest of a name such as 'Katherine "Kate" Walsh' or "Wei (Kevin) Zhang"."""
        tokens = self.tokens
        if (tokens.raw(i), tokens.raw(i + 2)) not in _AROUND_NICKNAME:
            return []
        nickname, last = self.word(i + 1), self.word(i + 3)
        spaced = tokens.gap(i) == tokens.gap(i + 3) == " " and tokens.capitalised(i - 1)
        if not (spaced and nickname and last and tokens.capitalised(i + 3)):
            return []
        named = nickname.given and tokens.capitalised(i + 1) and not nickname.place
        return [nickname, last] if named and last.may_be_name else []

    def _with_particles(self, i: int) -> Word | None:
        tokens, j = self.tokens, i
        while j < i + 3 and tokens.word(j) in EN.particles:
            j += 1 + tokens.hyphenated(j + 1)
        if j == i or not tokens.capitalised(j) or not (word := self.word(j)):
            return None
        if "\n" in tokens.gap(j) or not word.may_be_name:
            return None
        return self.look_up(i, word.last, " ".join([*self.keys[i:j], word.key]))

    def _continues(self, words: list[Word], word: Word, sure: bool) -> bool:
        tokens, i = self.tokens, word.first
        after, ends = tokens.word(word.last + 1), tokens.ends_line(word.last)
        if after == ":" and not word.surname:  # the next field's label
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
            if word.ambiguous:
                named = word.key in EN.word_names or word.key in self._lexicon.everyday_surnames
                return closed and named and word.key not in {"will", "may", "do", "an", "see"}
            likely = closed and len(word.key) > 2 and self._odds(word) > 2
            return word.surname or (sure and ends) or likely
        if not tokens.capitalised(words[0].first) or (
            tokens.raw(i).isupper() and not tokens.raw(words[0].first).isupper()
        ):
            return word.surname
        if word.key in {"he", "do", "an", "may", "will"}:
            return tokens.raw(i).istitle() or ends
        if word.may_be_name:
            previous = words[-1]
            closed = len(words) > 1 and previous.surname and not previous.given
            return not closed or _plain(word) or word.given or (ends and self._odds(word) > 1)
        # A word that no list has as a name: "Name: Ana Rainwater", "Ana Rainwater applied".
        unlisted = len(words) == 1 and word.key not in _NEVER and not is_person_noun(word.key)
        unlisted = unlisted and not proper.follows_subject(word.key)
        if sure:
            return unlisted and (ends or words[0].given)
        plain = words[0].everyday and not words[0].ambiguous
        fits = tokens.raw(word.last + 1).islower() or ends or not after.isalpha()
        return unlisted and plain and fits and not tokens.shouted(i)

    def _inverted(self, words: list[Word], label: str) -> Name | None:
        """A name such as "Nguyen, Thanh", but not "Garcia, Maria and Li" or "Austin, Texas"."""
        tokens, start, comma = self.tokens, words[0].first, words[-1].last + 1
        if tokens.word(comma) != "," or len(words) > 2 or "\n" in tokens.gap(comma + 1):
            return None
        head = self.word(comma + 1)
        if not head or not head.may_be_name or not words[0].may_be_name:
            return None
        if tokens.capitalised(start) != tokens.capitalised(head.first):
            return None
        if len(words) == 2 and (words[0].given or not words[0].surname):
            return None
        given = self._run(head, False)
        if len(given) > 1 and given[-1].surname and not given[-1].given:
            return None
        end = given[-1].last
        family = self.look_up(start, words[-1].last, " ".join(word.key for word in words))
        name = Name(head, tuple(given[1:]), family)
        if proper.is_region(tokens, head.first) and label not in EN.name_labels:
            return None
        if label in EN.name_labels or (label and (family.surname or head.given)):
            return name if label in EN.name_labels or not _are_first(family, head) else None
        likely = tokens.capitalised(start) and self._odds(family) > 2
        if not (family.surname or likely) or head.key in PLACE_NAMES:
            return None
        alone = tokens.fills_line(start, end)
        if not head.given:
            unknown = not head.surname and not head.ambiguous
            acts = alone or self._is_human(start, end) or tokens.word(start - 2) in EN.records
            unknown = unknown and (alone or self._odds(family, head) > 1)
            return name if acts and unknown and not family.place else None
        before = tokens.word(start - 1)
        listed = tokens.word(end + 1) in {"and", "or"} or before in EN.greetings
        located = (family.place or not family.surname) and before in EN.locating - {"of"}
        doubtful = located or family.usual
        if family.key not in self._lexicon.everyday_surnames:
            doubtful = doubtful or family.everyday or family.ambiguous
        opens = tokens.opens_sentence(start) and self._is_human(start, end)
        return name if alone or not (listed or (doubtful and not opens)) else None

    def _titled(self, words: list[Word], title: str) -> Name | None:
        if len(words) > 1:
            return self._arranged(words)._replace(title=title)
        if len(words[0].key) == 1:
            return None
        if _are_first(words[0]) and title in {"miss", "dr", "doctor", "nurse", "coach"}:
            return Name(words[0], (), None, title)
        return Name(None, (), words[0], title)

    def _arranged(self, words: list[Word]) -> Name:
        head, tail = words[0], words[-1]
        if len(words) == 3 and words[1].key in {"van", "thi"}:
            family_first = True
        elif head.given:
            family_first = tail.usual and not tail.surname
        else:
            family_first = tail.given or not tail.surname
        if family_first and head.east_asian:
            return Name(tail, tuple(words[1:-1]), head)
        return Name(head, tuple(words[1:-1]), tail)

    def _is_person(self, words: list[Word], label: str) -> bool:
        tokens, head, tail = self.tokens, words[0], words[-1]
        known = any(word.given or word.surname for word in words)
        if all(len(word.key) == 1 for word in words):
            return False
        if label in EN.name_labels:
            return head.may_be_name and (known or tokens.capitalised(head.first))
        if label and tokens.capitalised(head.first) and head.may_be_name:
            full = len(words) > 1 and not head.ambiguous
            place = head.place and not is_person_noun(label)
            if full or (known and not place and tokens.ends_line(tail.last)):
                return True
        if len(words) == 1:
            return self.stands_alone(head, known=False)
        if not tokens.capitalised(head.first):
            if head.key in PLACE_NAMES and not tail.origin:
                return False
            doubts = head.ambiguous + tail.ambiguous
            everyday = head.everyday and not head.ambiguous
            signals = head.key in EN.word_names and bool(tail.origin)
            cued = tokens.word(head.first - 1) in _ADDRESSING or tokens.starts_line(head.first)
            if head.given and (everyday or not doubts or (signals and doubts == 1 and cued)):
                return True
            human = self._is_human(head.first, tail.last)
            acts = human or tokens.word(head.first - 1) in _BEFORE_CASUAL_NAME
            if head.given:
                return acts and tail.surname and (doubts == 1 or (head.everyday and human))
            likely = self._odds(head, tail) > 2 or bool(tail.origin)
            return acts and likely and not doubts and len(head.key) > 3
        return self._is_full_name(words)

    def _is_full_name(self, words: list[Word]) -> bool:
        tokens, head, tail = self.tokens, words[0], words[-1]
        after = tokens.word(tail.last + 1)
        headed = after in {",", "-", "–", "—", "(", "<"} and not tokens.hyphenated(tail.last + 1)
        alone = tokens.starts_line(head.first) and (headed or tokens.ends_line(tail.last))
        acts = proper.follows_subject(after) or tokens.word(head.first - 1) in _BEFORE_NAME
        if head.key in EN.particles - {"al"} and not tokens.capitalised(head.first):
            return False
        if len(head.key) == 1:
            return tokens.word(head.last + 1) == "." and _plain(tail)
        if head.east_asian and (tail.given or "-" in tail.key) and not tail.ambiguous:
            return not head.ambiguous or tail.usual or "-" in tail.key or head.everyday
        if not head.given:
            if head.ambiguous:
                return False
            if head.place and not (_plain(tail) and alone):
                return False
            human = self._is_human(head.first, tail.last)
            likely = alone or human or self._odds(head) > 2
            if " " in tail.key and not likely:  # "Croix de Guerre"
                return False
            if tail.surname:
                return not tail.ambiguous or alone or (acts and tail.key != "day")
            if head.origin and tail.given:
                return True
            if any(word.ambiguous or word.place for word in words):
                return False
            heading = alone and head.first < 4 and tail.last + 8 < len(tokens.words)
            before, i = tokens.word(head.first - 1), head.first
            placed = alone or acts or before in _BEFORE_CASUAL_NAME or before == ":"
            thing = proper.has_determiner(tokens, i) or tokens.hyphenated(i - 2)  # "so-called"
            placed = (placed and not thing) or tokens.word(i - 2) in EN.records
            return human or (heading and not headed) or (placed and self._odds(*words) > 1.5)
        if not head.ambiguous:
            if head.everyday and not head.place:
                return True
            return tail.surname or alone or acts or (not head.place and self._odds(tail) > 1)
        if head.key not in EN.word_names and not head.everyday:
            return False
        if head.key in {"will", "may", "an", "see"} and tokens.opens_sentence(head.first):
            # "Will Smith sang" against "Will Smith sing?"
            closed = proper.follows_subject(after) or not may_be_noun(after) or alone
            return closed and tail.surname and (head.key != "see" or alone)
        if _plain(tail):
            return True
        return head.everyday and (acts or (alone and tail.surname))

    def _is_human(self, i: int, last: int) -> bool:
        """Whether what is said of a name is said only of people."""
        after = self.tokens.word(last + 1)
        nouns = self.keys[last + 3 : last + 5] if after in {"is", ","} else ()
        return any(map(is_person_noun, nouns)) or after in EN.human_verbs or self._is_addressed(i)

    def _is_addressed(self, i: int) -> bool:
        before, earlier = self.tokens.word(i - 1), self.tokens.word(i - 2)
        if before in {"to", "from", ","}:
            return earlier in (EN.greetings if before == "," else EN.to_person)
        return before in _ADDRESSING

    def stands_alone(self, word: Word, *, known: bool) -> bool:
        """Whether one word is a person. If `known`, the text has a person of that name."""
        tokens, i, last = self.tokens, word.first, word.last
        before, after = tokens.word(i - 1), tokens.word(last + 1)
        ambiguous, everyday = word.ambiguous, word.everyday
        addressed = self._is_addressed(i)
        cued = addressed or before in _BEFORE_NAME or proper.follows_subject(after)
        if len(word.key) < 3 - known or (word.key in FUNCTION_WORDS and not tokens.capitalised(i)):
            return False
        if not tokens.capitalised(i):
            owned = proper.has_determiner(tokens, i)  # "its" may lack its apostrophe
            placed = before in PLACE_NAMES or "st" in (before, tokens.word(i - 2))
            if placed or before in EN.before_place or (owned and before != "its"):
                return False
            if word.plainly_first:
                return not tokens.hyphenated(last + 1)
            if not (known or everyday):
                listed = word.given or bool(word.origin)
                plain = listed and not ambiguous and not word.place
                return plain and self._is_human(i, last)
            if ambiguous or word.place:
                return before in _ADDRESSING and after in {"if", "to", "about", "that", "whether"}
            return known or cued or before in _BEFORE_CASUAL_NAME or after in {"and", "n"}
        if word.place:
            if proper.is_location(tokens, i, last) or proper.is_region(tokens, last + 2):
                return False
            said = after in {"said", "says"} and tokens.word(last + 2) in {"he", "she"}
            if not (known or addressed or said or after in EN.human_verbs):
                return False
        if not proper.is_person(tokens, i, last, ambiguous=ambiguous):
            return tokens.fills_line(i, last) and (known or word.key in self._own.names)
        # Part of some other name: "White House", "Apache Kafka".
        inside = (proper.starts_name(tokens, last + 1) and not tokens.ends_line(last)) or (
            proper.starts_name(tokens, i - 1)
            and not tokens.opens_sentence(i - 1)
            and not tokens.starts_line(i)
            and not (is_person_noun(before) or before in EN.familiar_titles)
        )
        if ambiguous and (inside or (known and not cued and before in {":", "is"})):
            return False
        if known or (" " in word.key and word.surname):
            return True
        if "&" in (before, after) and not everyday:
            return False
        if everyday and not ambiguous and (cued or (word.usual and not inside)):
            return before != "the"
        if inside or proper.has_determiner(tokens, i) or word.key in self._own.names:
            return False
        if ambiguous:
            personal = addressed or after in EN.human_verbs or after == "said"
            return personal and word.key in EN.word_names and (everyday or word.surname)
        speaks = tokens.starts_line(i) and after == ":"
        aged = after == "," and tokens.word(last + 2).isdigit() and tokens.word(last + 3) == ","
        cued, alone = cued or speaks or aged, tokens.fills_line(i, last)
        human, last_word = self._is_human(i, last), not may_be_noun(after)
        if word.key in self._lexicon.everyday_surnames:
            signals = word.origin is not None and last_word and before not in {"at", "in"}
            return cued or alone or human or signals
        if word.given:
            acts = speaks or (before in {"to", "for", "by"} and not after.strip(".?"))
            acts = acts or after in _NOW
            return alone or before in _BEFORE_NAME or human or (acts and not word.surname)
        return human and (word.surname or (tokens.raw(i).istitle() and self._odds(word) > 4))


def _plain(word: Word) -> bool:
    """Whether this is a surname and no ordinary word."""
    return word.surname and not word.ambiguous


def _are_first(*words: Word) -> bool:
    return all(word.everyday and not word.surname for word in words)
