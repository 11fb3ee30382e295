"""The rules for writing into any `--out`."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from evenhand._common.distributed import once
from evenhand._common.errors import InputError
from evenhand._common.files import (
    discard,
    draft_of,
    is_draft,
    manifest_of,
    publish,
    remove,
    tracking,
)
from evenhand._common.manifest import FORMAT as MANIFEST_FORMAT
from evenhand._common.manifest import MANIFEST, Listing, Manifest, files_in
from evenhand._runs.layout import (
    CANDIDATES,
    CHECKPOINT,
    CONFIGS,
    LOCK,
    MODEL_FILES,
    NESTED_ENTRIES,
    PLAN,
    RUN_ENTRIES,
    SURVEY_ENTRIES,
)
from evenhand._runs.record import ITEMS, RECORD, REPORT, read_versioned
from evenhand._runs.unlisted import written_without_manifest


def check_free(out: Path, *, overwrite: bool, resume: bool = False) -> None:
    """Refuse a folder that holds anything, unless told what to do with it."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Name a folder with --out.")
    try:
        names = [entry.name for entry in out.iterdir() if not _ours(entry)] if out.exists() else []
    except OSError as error:
        raise InputError(f"Cannot read {out}: {error.strerror}.") from error
    started = (out / PLAN).is_file()
    # A run that was stopped before it wrote its plan leaves a checkpoint folder of nothing.
    blank = names == [CHECKPOINT] and all(map(_ours, (out / CHECKPOINT).glob("*")))
    if overwrite or not names or blank or (resume and started):
        return
    if RECORD in names and REPORT in names:
        found, remedy = "a finished run", "add --overwrite to replace it"
    elif started:
        found, remedy = "an unfinished run", "add --resume to finish it or --overwrite to restart"
    else:
        found, remedy = "other files", "add --overwrite to write there all the same"
    raise InputError(f"{out} already holds {found}. Choose another --out, or {remedy}.")


def check_apart(out: Path, sources: Iterable[object]) -> None:
    """Refuse to write over what the job reads, even with --overwrite."""
    entries = (*RUN_ENTRIES, *NESTED_ENTRIES)
    owned = [*(out.resolve() / entry for entry in entries), *out.resolve().glob(CANDIDATES)]
    for source in sources:
        # A hub id counts too: a folder of its name would be taken for the model.
        if isinstance(source, str | Path):
            path = Path(source).expanduser().resolve()
            if path == out.resolve() or any(path.is_relative_to(entry) for entry in owned):
                raise InputError(
                    f"--out {out} would write over {source}, or hide it. Choose another folder."
                )


@once
def check_replaceable(out: Path, patterns: Iterable[str]) -> None:
    manifest = manifest_of(out)
    assert manifest is not None
    manifest.check_replaceable(entry for pattern in patterns for entry in sorted(out.glob(pattern)))


def read_manifest(out: Path) -> Manifest:
    """A run within a search, a comparison or a fine-tune is listed in that one's manifest."""
    for root in (out, *out.absolute().parents[:2]):
        if (root / MANIFEST).is_file():
            manifest = Manifest(root, read_versioned(root / MANIFEST, Listing, MANIFEST_FORMAT))
            if root == out or manifest.owns(out / RECORD) or manifest.owns(out / PLAN):
                return manifest
    manifest = Manifest(out, Listing())
    for file in written_without_manifest(out):
        manifest.add(file, file)
    return manifest


@contextmanager
def claim(
    out: Path, writes: Iterable[str] = (), *, overwrite: bool, resume: bool = False
) -> Iterator[None]:
    """Be the only writer in `out`. It is removed again if it was new and stays empty.

    A file of the user's that matches one of `writes` is refused at once, before any long work.
    """
    with ExitStack() as stack:
        once(stack.enter_context)(_locked(out, overwrite=overwrite, resume=resume))
        check_replaceable(out, writes)
        yield


@contextmanager
def _locked(out: Path, *, overwrite: bool, resume: bool) -> Iterator[None]:
    new = not out.exists()
    check_free(out, overwrite=overwrite, resume=resume)
    lock = FileLock(out / LOCK)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another evenhand is writing to {out}. Choose another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from error
    try:
        check_free(out, overwrite=overwrite, resume=resume)
        for run in (out, *out.glob(CANDIDATES)):
            for folder in (run, run / ITEMS, run / CHECKPOINT):
                for draft in filter(is_draft, folder.glob(".*")):
                    discard(draft)
        with tracking(manifest_of(out) or read_manifest(out)):
            yield
    finally:
        with suppress(OSError):
            (out / LOCK).unlink()
        lock.release()
        if new:
            with suppress(OSError):
                out.rmdir()


@contextmanager
def drafted(out: Path) -> Iterator[Path]:
    """A folder whose files replace the model in `out`, if all goes well."""
    manifest, draft = manifest_of(out), draft_of(out / "export")
    assert manifest is not None
    # Left beside a new export, another model's files would be loaded in its place.
    check_replaceable(out, MODEL_FILES)
    draft.mkdir()
    try:
        yield draft
        places = {file: out / file.relative_to(draft) for file in files_in([draft])}
        manifest.check_replaceable(places.values())
        others = (*RUN_ENTRIES, *NESTED_ENTRIES, *SURVEY_ENTRIES)
        kept = set(files_in(entry for pattern in others for entry in out.glob(pattern)))
        # The configuration goes first and comes last: nothing loads from the folder without it.
        for file in sorted(set(manifest.listed(out)) - kept, key=lambda f: f.name not in CONFIGS):
            remove(file)
        publish(dict(sorted(places.items(), key=lambda pair: pair[0].name in CONFIGS)))
    finally:
        discard(draft)


@once
def clear(out: Path, patterns: Iterable[str]) -> None:
    """Remove what an earlier job wrote. Any other file stays."""
    for pattern in patterns:
        for entry in out.glob(pattern):
            remove(entry)


def _ours(entry: Path) -> bool:
    return entry.name in (LOCK, MANIFEST) or is_draft(entry)
