"""Files of words, one to a line, and finding those words in text."""

import re
from collections.abc import Iterable
from pathlib import Path

from evenhand._common.errors import InputError
from evenhand._data.lines import fault, read_lines

MAX_WORDS = 10_000
MAX_LETTERS = 100


def read_list(path: Path) -> dict[int, str]:
    """The words by line number. The published lists join a phrase's words with underscores."""
    words = {}
    for number, line in enumerate(read_lines(path), 1):
        if word := line.replace("_", " ").strip():
            words[number] = word
        if len(words) > MAX_WORDS or len(word) > MAX_LETTERS:
            limits = f"{MAX_WORDS:,} words of {MAX_LETTERS} characters"
            raise fault(path, number, f"a word list may hold {limits}, one to a line.")
    if not words:
        raise InputError(f"{path} holds no words. Write one to a line.")
    return words


def any_of(words: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(set(words), key=lambda word: (-len(word), word))
    return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)", re.IGNORECASE)
