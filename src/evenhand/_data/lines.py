"""Reading a user's text file, which may be packed with gzip."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from evenhand._common.errors import InputError

MAX_LINE = 1_000_000


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """The suffix that tells a file's format: `.csv` for both `a.CSV` and `a.csv.gz`."""
    return Path(path.stem if is_packed(path) else path).suffix.lower()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` for what goes wrong in getting at its bytes or its text."""
    try:
        yield
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10].decode(errors="replace")
        raise InputError(
            f'{path} is not UTF-8, near {near!r}. Save the file as UTF-8 (in Excel, "CSV UTF-8").'
        ) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file. Copy or pack it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def open_text(path: Path) -> IO[str]:
    if is_packed(path):
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def read_lines(source: Path | None) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, or of standard input, each ending in a plain newline."""
    path = source or Path("standard input")
    with (
        reading(path),
        open_text(path) if source else open(0, encoding="utf-8-sig", closefd=False) as file,
    ):
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if "\0" in line:
                raise fault(path, number, "the line holds a NUL character. Save the file as UTF-8.")
            if len(line.removesuffix("\n")) > MAX_LINE:
                raise fault(path, number, f"a line may hold {MAX_LINE:,} characters. Split it.")
            # Files joined end to end keep their byte-order marks.
            yield line.removeprefix("\ufeff")


def fault(path: Path, number: int, message: str) -> InputError:
    return InputError(f"{path}, {place(path, number)}: {message}")


def place(path: Path, number: int) -> str:
    """One line of a file, or one row where the format has no lines."""
    has_rows = suffix_of(path) in (".json", ".parquet", ".xlsx") or path.is_dir()
    return f"{'row' if has_rows else 'line'} {number}"
