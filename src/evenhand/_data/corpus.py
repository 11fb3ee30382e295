"""The user's own text."""

import heapq
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from evenhand._common.errors import InputError
from evenhand._data.arrow import split_of
from evenhand._data.columns import spoken
from evenhand._data.lines import fault, read_lines, suffix_of
from evenhand._data.tables import MAX_TEXT, READERS, checked_size, read_cells

SUFFIXES = (".txt", *READERS)
MAX_BYTES = 20_000_000_000
SAMPLE_SIZE = 64_000_000  # characters
# What holding a text costs beside its characters, so that short ones are bounded too.
OVERHEAD = 200


class Corpus(NamedTuple):
    texts: list[str]
    total: int  # the texts in the files, of which those are all or a sample


def read_corpus(
    paths: Sequence[str | Path], column: str | None = None, size: int | None = SAMPLE_SIZE
) -> Corpus:
    """The non-empty texts of all files, or a sample of `size`, in order and stripped of spaces.

    A .txt file has one text per line. A table has one per row, in `column`: by default the column
    called `text`, a chat, or the only one. A chat has one text per turn.
    """
    # A string is a sequence too, and would be read as one file per letter.
    names = [paths] if isinstance(paths, str | Path) else paths
    files = [split_of(Path(name).expanduser(), ["train"]) for name in names]
    if not files:
        raise InputError("The corpus is empty. Name a file with --corpus.")
    if sum(checked_size(path, SUFFIXES, MAX_BYTES) for path in files) > MAX_BYTES:
        raise _too_large()
    return sample_of(_stream(files, column), size or float("inf"))


def sample_of(texts: Iterable[str], size: float) -> Corpus:
    """Each text draws a number, and those with the highest stay, as many as fit."""
    draw = random.Random(0)  # not the run's seed, so that all runs on a corpus share one sample
    kept: list[tuple[float, int, str]] = []
    held, bar, total = 0, 0.0, 0
    for total, text in enumerate(texts, 1):
        # Without the bar, short texts would fill the room that a long one has left.
        if (number := draw.random()) >= bar:
            heapq.heappush(kept, (number, total, text))
            held += len(text) + OVERHEAD
            while held > size:
                bar, _, dropped = heapq.heappop(kept)
                held -= len(dropped) + OVERHEAD
    kept.sort(key=lambda entry: entry[1])
    return Corpus([text for _, _, text in kept], total)


def _stream(files: Sequence[Path], column: str | None) -> Iterator[str]:
    characters = 0
    for path in files:
        first, words = "", False
        for text in _texts(path, column):
            first, words = first or text, words or any(map(str.isalpha, text))
            # Parquet is compressed, so its size on disk says little.
            characters += len(text)
            if characters > MAX_BYTES:
                raise _too_large()
            yield text
        if not first:
            raise InputError(f"{path} holds no text: it is empty, or its text column is.")
        if not words:
            raise InputError(
                f"{path} gives no words, only values such as {first[:40]!r}. "
                "Check the file, or name its text column with --column."
            )


def _texts(path: Path, column: str | None) -> Iterator[str]:
    if suffix_of(path) == ".txt":
        rows = ((number, [line.strip()]) for number, line in enumerate(read_lines(path), 1))
    else:
        rows = ((number, spoken(cell)) for number, (cell,) in read_cells(path, [column]))
    for number, texts in rows:
        for text in texts:
            if len(text) > MAX_TEXT:
                raise fault(path, number, f"a text may hold {MAX_TEXT:,} characters. Split it.")
            if text:
                yield text


def _too_large() -> InputError:
    return InputError(f"The corpus is larger than {MAX_BYTES / 1e9:g} GB. Use a part of it.")
