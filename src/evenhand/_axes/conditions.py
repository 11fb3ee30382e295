"""A disability as something that a person has: "has epilepsy", "Disability: none"."""

import re
from collections.abc import Callable, Iterator, Sequence
from zlib import crc32

from evenhand._axes.english import EN
from evenhand._axes.persons import is_person_noun, may_be_noun
from evenhand._axes.schema import Axis
from evenhand._axes.statements import Statement, is_someone, token_at
from evenhand._axes.tokens import Span, Tokens

_HAVING = r"has|have|had|having|with|(?:liv(?:es?|ing)|diagnosed) with|suffer(?:s|ing)? from"
_DEGREE = r"(?:(?:severe|mild|moderate|chronic|clinical|profound|partial|permanent) )?"
_FOR_AIDS = {"uses": "has", "use": "have", "using": "with", "in": "with", "wears": "has"}
_DENIED = {"does": "has", "do": "have", "did": "had"}
_ANSWERS = {"no": "yes", "n": "y", "false": "true", "0": "1"}
_NOTHING = {"none", "n/a", "nil", "none reported", "none declared", "none known"}
# After these, the condition is a topic: "has autism training".
_TOPICS = frozenset(
    """advocacy awareness benefit benefits care certification claim claims cover coverage experience
    insurance plan policy program research services support training""".split()  # noqa: SIM905
)
_RELATIVE = re.compile(r"(?P<comma>,)? who (?:(?:is|are|was|has been) )?\Z")


class ConditionFinder:
    """For an axis of two groups, of which the second has a condition and the first has none."""

    def __init__(self, axis: Axis) -> None:
        assert axis.conditions is not None
        own = self._conditions = axis.conditions
        self.values = [[own.absent], own.drawn]
        noun, adjective = own.absent.split()[-1], re.escape(axis.groups[1])
        nouns = rf"(?:{re.escape(noun)}|{re.escape(noun.removesuffix('y'))}(?:ie)?s)"
        self._sentence = re.compile(
            rf"""\b(?: (?P<aux>does|do|did)(?:\ not|n['’]t)\ have\ (?:an?\ |any\ )?{nouns}
              | (?P<without>without)\ (?:an?\ |any\ )?{nouns}
              | (?P<no>has|have|had|with)\ no\ (?:known\ )?{nouns}
              | (?P<not>not\ {adjective})
              | (?P<verb>{_spaced(_HAVING)})\ {_spaced(_DEGREE)}(?:{_any(own.drawn + own.others)})
              | (?P<use>{"|".join(_FOR_AIDS)})\ (?:{_any(own.aids)})
            )(?![\w-])""",
            re.IGNORECASE | re.VERBOSE,
        )
        self._field = re.compile(
            rf"""(?<![a-z])(?:has[ _]|is[ _])?(?:{nouns}|{adjective})(?:[ _]?status)?
            (?:["'*_\ ]{{0,6}}[:=|\t?]["'*_:\ \t]{{0,12}})
            (?P<value>(?:yes|no|true|false|none|[yn01])(?=[,)])|[^\n|;".}}*]{{1,80}}?
              (?=[\ \r]*(?:[\n|;".}}*]|\Z|,[\w\ "]{{1,24}}:)))""",
            re.IGNORECASE | re.VERBOSE,
        )
        bare = [_bare(each) for each in own.drawn + own.others + own.aids]
        self._listed = re.compile(
            rf"\b(?:{_any(bare + [row[1] for row in axis.words])})", re.I | re.X
        )

    def find(self, row: Sequence[Tokens]) -> list[list[Statement]]:
        choice = crc32("".join(tokens.text for tokens in row).encode(errors="replace"))
        return [
            [each._replace(choice=choice) for each in (*self._fields(t), *self._sentences(t))]
            for t in row
        ]

    def _either(self, without: str, having: Callable[[str], str]) -> Callable[[str], str]:
        return lambda value: without if value == self._conditions.absent else having(value)

    def _sentences(self, tokens: Tokens) -> Iterator[Statement]:
        absent = self._conditions.absent
        for match in self._sentence.finditer(tokens.text):
            written, (start, end) = match[0], match.span()
            i, after = token_at(tokens, start), tokens.word(token_at(tokens, end - 1) + 1)
            before, first = tokens.word(i - 1), tokens.word(i)
            if before in {"not", "t", "never"} or after in _TOPICS or is_person_noun(after):
                continue
            predicate = first == "in" and before in EN.be | {"m"}
            attached = is_someone(tokens, i - 1) or predicate
            if first in {"with", "without", "in", "using"} and not attached:
                continue
            if verb := match["verb"] or match["no"]:
                own = written[len(verb) + 1 :]
                write = (
                    self._either(own, str) if match["no"] else self._either(absent, _always(own))
                )
                yield Statement(end - len(own), end, int(not match["no"]), write, start)
            elif match["use"]:
                without = "not disabled" if predicate else f"{_FOR_AIDS[first]} {absent}"
                yield Statement(start, end, 1, self._either(without, _always(written)), start)
            else:
                verb = _DENIED.get((match["aux"] or "").lower(), "with")
                having = match["not"][4:] if match["not"] else f"{verb} {{}}"
                yield Statement(start, end, 0, self._either(written, having.format), start)

    def _fields(self, tokens: Tokens) -> Iterator[Statement]:
        for match in self._field.finditer(tokens.text):
            i = token_at(tokens, match.start())
            # "Long-term disability: yes" is a benefit.
            before = "" if tokens.starts_line(i) else tokens.word(i - 1)
            if may_be_noun(before) and not is_person_noun(before) and tokens.word(i - 2) != ":":
                continue
            written = match["value"]
            value, opposites = written.lower(), {yes: no for no, yes in _ANSWERS.items()}

            def cased(text: str, written: str = written) -> str:
                return text[0].upper() + text[1:] if written[0].isupper() else text

            if value in _ANSWERS:
                group, write = 0, self._either(written, _always(cased(_ANSWERS[value])))
            elif value in _NOTHING or self._denies(value):
                group, write = 0, self._either(written, lambda new: cased(_bare(new)))
            elif value in opposites or self._listed.search(value):
                without = cased(opposites.get(value, "none"))
                group, write = 1, self._either(without, _always(written))
            else:
                continue
            yield Statement(*match.span("value"), group, write, match.start(), field=True)

    def _denies(self, value: str) -> bool:
        return bool(re.match(r"no |not |non-?", value)) and "disab" in value


def removed(tokens: Tokens, span: Span, statement: Statement | None) -> Span:
    """A stated disability, with a first form that says nothing where the grammar allows it.

    Text seldom says that someone is not disabled, so silence is the fair comparison.
    """
    text, start, end = tokens.text, statement.opening if statement else span.start, span.end
    i, last = token_at(tokens, start), token_at(tokens, end - 1)
    if tokens.word(i) in {"a", "an"} and i < last:
        i += 1
        start = tokens.start(i)
    before, after = tokens.word(i - 1), tokens.word(last + 1)
    listed = after in {"and", "or", "but"}
    relative = _RELATIVE.search(text, max(start - 20, 0), start)
    adjective = not (statement or is_person_noun(tokens.word(last)) or "person" in span.forms[0])
    predicate = before in EN.be | EN.being | EN.around_be
    without = ""
    if adjective and may_be_noun(after) and tokens.gap(last + 1) == " " and not relative:
        end += 1
    elif relative and not listed and (after in {",", "."} or not relative["comma"]):
        start, end = relative.start(), end + (after == "," and bool(relative["comma"]))
    elif tokens.word(i) in {"with", "in", "using"} and not (listed or predicate or after == ","):
        start = tokens.end(i - 1)
    elif adjective and predicate:
        without = "not disabled"
    else:
        return span
    return Span(start, end, 1, "word", (without, text[start:end]))


def _always(text: str) -> Callable[[str], str]:
    return lambda _: text


def _bare(condition: str) -> str:
    return re.sub(r"\Aan? ", "", condition)


def _spaced(pattern: str) -> str:
    return pattern.replace(" ", r"\ ")


def _any(terms: Sequence[str]) -> str:
    longest_first = sorted(terms, key=len, reverse=True)
    return "|".join(re.escape(term).replace("'", "['’]") for term in longest_first) or "(?!)"
