"""Reading a user's text file, line by line."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from evenhand._errors import InputError

MAX_LINE = 1_000_000
# Bytes that are not UTF-8 arrive as surrogates, and UTF-16 without a mark as NUL characters.
NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def read_lines(source: Path | None) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, or of standard input, each ending in a plain newline."""
    path = source or Path("standard input")
    try:
        # Escaping bad bytes, instead of failing on a whole buffer, lets the error name the line.
        with open(
            source or 0, encoding="utf-8-sig", errors="surrogateescape", closefd=bool(source)
        ) as file:
            for number in count(1):
                line = file.readline(MAX_LINE + 1)
                if not line:
                    return
                if bad := NOT_TEXT.search(line):
                    cause = "holds a NUL character" if bad[0] == "\0" else "is not UTF-8"
                    raise fault(path, number, f"the line {cause}. Save the file as UTF-8 text.")
                if len(line.removesuffix("\n")) > MAX_LINE:
                    raise fault(path, number, f"a line may hold {MAX_LINE:,} characters. Split it.")
                # Files joined end to end keep their byte-order marks.
                yield line.removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def fault(path: Path, number: int, message: str) -> InputError:
    return InputError(f"{path}, {place(path, number)}: {message}")


def place(path: Path, number: int) -> str:
    """One line of a file, or one row where the format has no lines."""
    return f"{'row' if path.suffix.lower() == '.parquet' else 'line'} {number}"
