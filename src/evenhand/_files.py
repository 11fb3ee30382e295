"""Writing files and folders so that they appear whole or not at all, and by one process."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from evenhand._processes import once

PARTIAL = ".partial"
# A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe leads.
# The apostrophe is itself among them, so that reading undoes writing exactly.
_ACTIVE = ("=", "+", "-", "@", "\t", "\r", "'")


def cache_folder() -> Path:
    """Where downloads, generated text and scores are kept. Safe to delete."""
    return Path(os.environ.get("EVENHAND_CACHE") or user_cache_path("evenhand")).expanduser()


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` if the block succeeds.

    Every process would run the block, so a job that several can share uses `write_whole`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        yield draft
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
                # Without this a power cut can leave the new name on an empty file.
                with file.open("rb+") as handle:
                    os.fsync(handle.fileno())
        if draft.is_dir():
            _remove(path)
        draft.replace(path)
    finally:
        _remove(draft)


@once
def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Have `write` make the file or folder under a temporary name, which then becomes `path`."""
    with whole(path) as draft:
        write(draft)


def write_text(path: Path, text: str) -> None:
    write_whole(path, lambda draft: draft.write_text(text, encoding="utf-8", newline=""))


def inert(cell: object) -> object:
    """A table's cell as it must be written for a spreadsheet to show it and not run it."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_ACTIVE) else cell


@once
def remove(path: Path) -> None:
    _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
