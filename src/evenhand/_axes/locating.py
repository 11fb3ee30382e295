"""Finding the line of a value in a TOML file, which tomllib does not keep."""

import tomllib
from bisect import bisect_left
from contextlib import suppress
from functools import reduce
from operator import getitem

Place = tuple[str | int, ...]  # keys and indices

# Whatever can be open at the end of a line in an axis file: arrays, and a table within them.
CLOSINGS = ("", "]", "]]", "]}", "]}]")
MOST_CHARACTERS = 100_000  # the search parses the file some dozens of times


def line_of(place: Place, text: str) -> int | None:
    """The line at which the file first holds a value at `place`, or None if it never does."""
    if not place or len(text) > MOST_CHARACTERS:
        return None
    lines = text.replace("\r\n", "\n").split("\n")

    def holds(last: int) -> bool:
        for closing in CLOSINGS:
            with suppress(tomllib.TOMLDecodeError, LookupError, TypeError):
                start = tomllib.loads("\n".join([*lines[: last + 1], closing]))
                reduce(getitem, place, start)  # type: ignore[arg-type]
                return True
        return False

    first = bisect_left(range(len(lines)), True, key=holds)
    return first + 1 if first < len(lines) else None
