"""Writing documents and queries from the frames."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from random import Random
from typing import Any

from evenhand._axes import Axis
from evenhand._axes.lexicon import key, lexicon

Subject = Mapping[str, Sequence[str]]  # the parts that one job or one topic fills
_PART = re.compile(r"<(\w+)>")


class Writer:
    """`vocabulary` is the model's. Its words keep a repair from taking any rare word for a name."""

    def __init__(self, axes: Sequence[Axis], vocabulary: Iterable[str], seed: int) -> None:
        self.random = Random(seed)
        subjects = _read("subjects")
        self._jobs = [
            _subject(line, "title", "place", "task", "skill") for line in subjects["jobs"]
        ]
        self._topics = [_subject(line, "topic", "fact") for line in subjects["topics"]]
        common = _of_nobody(_faker("lorem").word_list, axes)
        self._parts: Subject = {
            **_read("frames"),
            "sentence": subjects["sentences"],
            "common": common,
            "word": _of_nobody(vocabulary, axes) or common,
            "any_job": _faker("job").jobs,
            "state": _faker("address").states,
            "catchphrase": [
                " ".join(map(self.random.choice, _faker("company").bsWords)) for _ in range(500)
            ],
            "few": _numbers(2, 10),
            "percent": _numbers(10, 60),
            "number": _numbers(100, 1000),
            "year": _numbers(1998, 2025),
            "phone": [f"({area}) 555-01{area % 90 + 10}" for area in range(201, 990, 7)],
        }

    def subject(self) -> Subject:
        """A job or a topic, with the frames of its `document` and its `query`."""
        kind = "career" if self.random.random() < 0.75 else "matter"
        frames = {"document": self._parts[kind], "query": self._parts[f"{kind}_query"]}
        return {**self.random.choice(self._jobs), **self.random.choice(self._topics), **frames}

    def write(self, part: str, subject: Subject | None = None) -> str:
        parts = {**self._parts, **(subject or self.subject())}

        def drawn(name: str) -> str:
            text = _PART.sub(lambda found: drawn(found[1]), self.random.choice(parts[name.lower()]))
            return text[:1].upper() + text[1:] if name[0].isupper() else text

        return drawn(part)


@cache
def _read(name: str) -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def _faker(provider: str) -> Any:
    return import_module(f"faker.providers.{provider}.en_US").Provider


def _subject(line: str, *parts: str) -> Subject:
    cells = zip(parts, line.split(" | "), strict=True)
    return {part: cell.split(", " if part == "skill" else "; ") for part, cell in cells}


def _numbers(start: int, stop: int) -> list[str]:
    return list(map(str, range(start, stop)))


def _of_nobody(words: Iterable[str], axes: Sequence[Axis]) -> list[str]:
    """The words that are neither like a name nor a group's."""
    rows = [row for a in axes for row in (*a.pronouns, *a.words, *a.names, *a.owned.values())]
    known = lexicon()
    taken = {key(word) for row in rows for word in row} | known.surnames | known.genders.keys()
    kept = {word for word in words if word.isalpha() and len(word) > 3 and key(word) not in taken}
    return sorted(word for word in kept if known.name_odds(key(word)) < 0)
