"""Writing files and folders so that they appear whole or not at all, and by one process."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from platformdirs import user_cache_path

from evenhand._common.distributed import once
from evenhand._common.manifest import MANIFEST, Manifest, files_in

_tracked: ContextVar[Manifest | None] = ContextVar("tracked", default=None)
# A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe leads.
# The apostrophe is itself among them, so that reading undoes writing exactly.
_ACTIVE = ("=", "+", "-", "@", "\t", "\r", "'")


def cache_folder() -> Path:
    """Where downloads, generated text and scores are kept. Safe to delete."""
    return Path(os.environ.get("EVENHAND_CACHE") or user_cache_path("evenhand")).expanduser()


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def is_draft(path: Path) -> bool:
    return bool(re.fullmatch(r"\..+\.[0-9a-f]{8}\.partial", path.name))


@contextmanager
def tracking(manifest: Manifest) -> Iterator[None]:
    """Within the manifest's folder, list all that is written, and replace or remove only that."""
    token = _tracked.set(manifest)
    try:
        yield
    finally:
        _tracked.reset(token)


def manifest_of(path: Path) -> Manifest | None:
    manifest, cache = _tracked.get(), cache_folder().absolute()
    if manifest is None or not manifest.covers(path) or any(map(is_draft, path.parents)):
        return None
    # The cache may lie within the folder, as under `--out ~`. Other jobs write to it too.
    within = manifest.root.absolute() in cache.parents
    return None if within and path.absolute().is_relative_to(cache) else manifest


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` if the block succeeds.

    Every process would run the block, so a job that several can share uses `write_whole`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(path)
    try:
        yield draft
        if manifest := manifest_of(path):
            manifest.check_replaceable([path])
        if draft.is_dir():
            _remove(path)
        if path.is_dir():  # a hidden file of the user's is still in it
            publish({file: path / file.relative_to(draft) for file in files_in([draft])})
        else:
            publish({draft: path})
    finally:
        discard(draft)


def publish(drafts: Mapping[Path, Path]) -> None:
    """Give each finished file or folder its real name, in order."""
    manifest = manifest_of(next(iter(drafts.values())))
    for draft, path in drafts.items():
        for file in files_in([draft]):
            _sync(file)
            if manifest:
                manifest.add(path / file.relative_to(draft), file)
    if manifest:
        _save(manifest)
    for draft, path in drafts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(path)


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
    """Remove what evenhand wrote at or under `path`. A file of the user's stays."""
    _remove(path)


def _remove(path: Path) -> None:
    if (manifest := manifest_of(path)) is None:
        discard(path)
        return
    ours = list(filter(manifest.owns, files_in([path])))
    for file in ours:
        file.unlink()
        manifest.forget(file)
    for folder in sorted({up for file in ours for up in file.parents}, reverse=True):
        if folder != manifest.root and manifest.covers(folder):
            with suppress(OSError):  # it holds something else
                folder.rmdir()
    if ours:
        _save(manifest)


def discard(path: Path) -> None:
    """Remove a draft, or an entry of the cache."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _save(manifest: Manifest) -> None:
    draft = draft_of(path := manifest.root / MANIFEST)
    try:
        draft.write_text(manifest.listing.model_dump_json(indent=1), encoding="utf-8")
        _sync(draft)
        draft.replace(path)
    finally:
        discard(draft)


def _sync(file: Path) -> None:
    # Without this a power cut can leave the new name on an empty file.
    with file.open("rb+") as handle:
        os.fsync(handle.fileno())
