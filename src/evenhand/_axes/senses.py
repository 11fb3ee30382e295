"""Where a listed word stands for no person: code, abbreviations, verbs and technical terms."""

import re
from collections.abc import Iterator

from evenhand._axes.english import EN, STARTS_OBJECT
from evenhand._axes.persons import is_person_noun, may_be_noun
from evenhand._axes.proper import starts_name
from evenhand._axes.tokens import Tokens

_CODE = re.compile(
    r"""
      ^[ \t]*+```(?P<language>[\w+#-]*+)[ \t\r]*+\n(?P<block>(?:(?![ \t]*```).*+\n)*+)[ \t]*```
    | (?<!`)`[^`\s][^`\n]{0,200}+(?<!\s)`(?!`)
    | <code>[^<]*+</code>
    | ^[ \t]*+(?:\$|>>>)\ [a-z].*
    | ^[ \t]*+(?:(?:if|for|while)\ ?\(.*[{};]$|(?:const|let|var)\ \w++\ =.*|def\ \w++\(.*)
    | (?<![\w/.~])(?:~|\.{1,2})?(?:/[\w.-]++){2,}   # a path
    | (?<![\w-])--[a-z][\w-]*+(?<!-)(?==)           # an option
    | (?<![\w.])[a-z]\w*+(?:\.\w++)*+\((?:\d?\))    # a call, or a page of the manual
    """,
    re.VERBOSE | re.MULTILINE,
)
# Prompts often put a record or a letter in a fence.
_NOT_LANGUAGES = frozenset({"csv", "json", "markdown", "md", "plaintext", "text", "txt", "yaml"})
_PROSE = re.compile(r"^[ \t*#\"{-]*+(?:[A-Z][a-z]++[ :]|\w++\":)", re.MULTILINE)

_ARTICLES = frozenset({"a", "an", "the"})
_STARTS_OBJECT = STARTS_OBJECT - {"that", "what", "which", "whose"}
_BEFORE_VERB = EN.modals | EN.subjects | {"to", "please", "you", "not", "t", "ll", "help"}
_PLURALS = EN.plurals | {"people", "who"}
_BEFORE_COMMAND = frozenset({"check", "read", "run", "see", "try", "type", "use"})
_CODE_HINT = re.compile(r"[`<$>/=(]")  # saves the slower search


def code(text: str) -> Iterator[tuple[int, int]]:
    """The offsets of code."""
    for match in _CODE.finditer(text) if _CODE_HINT.search(text) else ():
        language, block = match["language"], match["block"]
        prose = block and (language in _NOT_LANGUAGES or (not language and _PROSE.search(block)))
        if not prose:
            yield match.span()


def is_other_sense(tokens: Tokens, i: int, *, pronoun: bool) -> bool:
    """Whether the one-word term at `i` is an abbreviation, a verb or a figure of speech."""
    if pronoun and tokens.raw(i).islower() and not tokens.joined(i):  # saves time
        return False
    if _is_abbreviation(tokens, i, pronoun):
        return True
    word, before, after = tokens.word(i), tokens.word(i - 1), tokens.word(i + 1)
    if (before, after) == (".", ".") and all(tokens.joined(i + step) for step in (-1, 0, 1, 2)):
        return tokens.word(i - 2).isalpha() and tokens.word(i + 2).isalpha()  # an identifier
    if word in EN.in_titles and _is_in_title(tokens, i):
        return True
    if pronoun:
        return word in {"he", "his"} and tokens.raw(i).istitle() and _is_proper(tokens, i)
    if word in EN.figurative_nouns and before not in EN.possessives and _is_figurative(tokens, i):
        return True
    if word in {"bf", "gf"}:
        return before not in EN.possessives and before not in {"s", "ex", "-", "new"}
    if word not in EN.person_verbs:
        return False
    opens = tokens.opens_sentence(i) and before != "-"
    if word == "man" and opens and after in {"the", "your", "up"}:
        return True
    if word == "man" and after == "," and tokens.starts_line(i):  # an exclamation
        return tokens.word(i + 2) in EN.pronouns or tokens.word(i + 2) in {"this", "that", "what"}
    if word == "man" and before in _BEFORE_COMMAND and tokens.word(i - 2) not in _STARTS_OBJECT:
        return may_be_noun(after) and not tokens.capitalised(i + 1)  # "see man ls"
    plural = before in _PLURALS or (before.endswith("s") and is_person_noun(before))
    if word == "man" and plural and after == "the":
        return tokens.word(i - 2) not in _ARTICLES  # "volunteers man the desk"
    bare = after == "up" or (may_be_noun(after) and after not in EN.verbs)
    takes_object = after in _STARTS_OBJECT or (word == "man" and bare)
    return before in _BEFORE_VERB and takes_object and after not in {"is", "was", "has", "as"}


def _is_in_title(tokens: Tokens, i: int) -> bool:
    """Whether a capital puts the word in a longer name: "she read Little Women"."""
    if not tokens.raw(i).istitle() or tokens.opens_sentence(i) or tokens.starts_line(i):
        return False
    j = i - 2 if tokens.word(i - 1) in {"and", "for", "of", "&"} else i - 1
    follows = starts_name(tokens, j) and not tokens.opens_sentence(j)
    k = i + 1 + (tokens.word(i + 1) == "'")
    k += tokens.word(k) == "s"
    if not (follows or (starts_name(tokens, k) and not tokens.starts_line(k))):
        return False
    described = tokens.word(j) in EN.peoples or tokens.word(j).endswith(("ish", "ese", "an"))
    if described or is_person_noun(tokens.word(k)):  # "a Black Woman", "the Female Applicant"
        return False
    # A headline has capitals throughout.
    near = (tokens.raw(k) for k in range(i - 8, i + 8))
    return any(len(word) > 3 and word.islower() and may_be_noun(word) for word in near)


def _is_figurative(tokens: Tokens, i: int) -> bool:
    """As in "a female connector", "a male-to-female adapter", "a male USB plug"."""
    j = i + 1
    while j < i + 5 and (
        tokens.word(j) in {"-", "to", "male", "female"}
        or (tokens.raw(j).isupper() and not tokens.shouted(j))
    ):
        j += 1
    after = tokens.word(j + 1)
    return tokens.word(j) in EN.figurative and after not in _STARTS_OBJECT | {"member", "members"}


def _is_abbreviation(tokens: Tokens, i: int, pronoun: bool) -> bool:
    """Capitals that are no emphasis: "HER-2", "the HIS", "a metropolitan area network (MAN)"."""
    raw, before, after = tokens.raw(i), tokens.word(i - 1), tokens.word(i + 1)
    if not raw.isupper() or len(raw) > 3:
        return False
    if tokens.hyphenated(i + 1) and tokens.word(i + 2).isdigit() and not tokens.hyphenated(i + 3):
        return True
    if (before, after) == ("(", ")"):
        return True
    if tokens.shouted(i):
        return False
    listed = any(
        tokens.word(i + step) in {",", "/", "and", "or"}
        and tokens.raw(i + 2 * step).isupper()
        and tokens.word(i + 2 * step) not in {"he", "she", "him", "her", "his", "hers", "i"}
        and not is_person_noun(tokens.word(i + 2 * step))
        for step in (-1, 1)
    )
    if pronoun and (before in _ARTICLES or after == "2" or tokens.hyphenated(i + 1)):
        return True
    return listed or after in EN.acronym_heads or (raw in {"HE", "SHE"} and is_person_noun(after))


def _is_proper(tokens: Tokens, i: int) -> bool:
    """As in "the bundle of His", "His-Purkinje", "liquid He"."""
    if tokens.hyphenated(i + 1):
        return True
    before, after = tokens.raw(i - 1), tokens.word(i + 1)
    if after in EN.acronym_heads - {"department", "network", "positive", "negative", "system"}:
        return not tokens.opens_sentence(i) or tokens.word(i) == "he"
    if (before, after) == ("(", ")"):  # a chemical symbol
        return tokens.word(i - 2) in {"helium", "histidine"}
    if not before.islower() or "\n" in tokens.gap(i) or tokens.capitalised(i + 1):
        return False
    return before in _ARTICLES or before in {"of", "liquid"} or not after.isalpha()
