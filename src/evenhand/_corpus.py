"""The user's own text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evenhand._errors import InputError
from evenhand._lines import fault, read_lines
from evenhand._tables import READERS, read_columns

SUFFIXES = (".txt", *READERS)
MAX_BYTES = 500_000_000
MAX_TEXT = 100_000


def read_corpus(paths: Sequence[str | Path], column: str | None = None) -> list[str]:
    """The non-empty texts of all files, in order and without surrounding spaces.

    A .txt file has one text per line. A table has one per row, in `column`: by default the column
    called `text`, or the only one.
    """
    # A string is a sequence too, and would be read as one file per letter.
    names = [paths] if isinstance(paths, str | Path) else paths
    files = [Path(name).expanduser() for name in names]
    if not files:
        raise InputError("The corpus is empty. Name a file with --corpus.")
    if sum(map(_size, files)) > MAX_BYTES:
        raise _too_large()
    texts: list[str] = []
    characters = 0
    for path in files:
        before = len(texts)
        for text in _texts(path, column):
            texts.append(text)
            # Parquet is compressed, so its size on disk says little.
            characters += len(text)
            if characters > MAX_BYTES:
                raise _too_large()
        if len(texts) == before:
            raise InputError(f"{path} holds no text: it is empty, or its text column is.")
        if not any(letter.isalpha() for text in texts[before:] for letter in text):
            raise InputError(
                f"{path} gives no words, only values such as {texts[before][:40]!r}. "
                "Check the file, or name its text column with --column."
            )
    return texts


def _size(path: Path) -> int:
    """The size of a corpus file, once it is known to be one."""
    kinds = f"{', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}"
    try:
        size = path.stat().st_size
    except FileNotFoundError:
        raise InputError(f"The corpus file {path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name each {kinds} file in it with --corpus.")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is not a kind of file that evenhand reads. Save it as {kinds}.")
    return size


def _texts(path: Path, column: str | None) -> Iterator[str]:
    if path.suffix.lower() == ".txt":
        rows = ((number, line.strip()) for number, line in enumerate(read_lines(path), 1))
    else:
        rows = ((number, cells[0]) for number, cells in read_columns(path, [column]))
    for number, text in rows:
        if len(text) > MAX_TEXT:
            raise fault(path, number, f"a text may hold {MAX_TEXT:,} characters. Split it.")
        if text:
            yield text


def _too_large() -> InputError:
    return InputError(f"The corpus is larger than {MAX_BYTES / 1e6:g} MB. Use a sample of it.")
