"""The layout of a run folder, and the rules for writing into any `--out`."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from evenhand._errors import InputError
from evenhand._files import PARTIAL, remove
from evenhand._processes import once
from evenhand._record import ITEMS, RECORD, REPORT, TABLES

ADAPTER = "adapter"
CHECKPOINT = "checkpoint"
BASE = "base"  # the base model, where it came from memory and is stored nowhere else
ORIGINAL = "original"  # in a fine-tune of a run: its base, fine-tuned alike, as a run
METHODS = "methods"  # in a comparison: the runs that it made
PLAN = f"{CHECKPOINT}/plan.json"
STATE = f"{CHECKPOINT}/state.safetensors"  # the weights in training, and their optimiser
LOCK = ".evenhand.lock"
CANDIDATES = "candidate-[0-9][0-9][0-9]"  # the runs of a search
# The record goes first: without it, a folder no longer passes for finished.
RUN_ENTRIES = (RECORD, REPORT, ITEMS, ADAPTER, CHECKPOINT, BASE, CANDIDATES)
MODEL_CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
# Left beside a new export, an old model's files would be loaded in its place.
MODEL_FILES = (MODEL_CONFIG, ADAPTER_CONFIG, "adapter_model.*", "model*.safetensors*")
COMPANIONS = (
    "generation_config.json",
    "chat_template.*",
    "additional_chat_templates",
    "*_tokens*.json",
    "tokenizer*",
)


def candidate(number: int) -> str:
    return f"candidate-{number:03}"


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
    if RECORD in names:
        found, remedy = "a finished run", "add --overwrite to replace it"
    elif started:
        found, remedy = "an unfinished run", "add --resume to finish it or --overwrite to restart"
    else:
        found, remedy = "other files", "add --overwrite to write there all the same"
    raise InputError(f"{out} already holds {found}. Choose another --out, or {remedy}.")


def check_apart(out: Path, sources: Iterable[object]) -> None:
    """Refuse to write over what the job reads, even with --overwrite."""
    entries = (*RUN_ENTRIES, METHODS, *TABLES)
    owned = [*(out.resolve() / entry for entry in entries), *out.resolve().glob(CANDIDATES)]
    for source in sources:
        # A hub id counts too: a folder of its name would be taken for the model.
        if isinstance(source, str | Path):
            path = Path(source).expanduser().resolve()
            if path == out.resolve() or any(path.is_relative_to(entry) for entry in owned):
                raise InputError(
                    f"--out {out} would write over {source}, or hide it. Choose another folder."
                )


def check_no_namesakes(out: Path) -> None:
    """Refuse a folder that is no run, but has a `checkpoint/` or the like of its own."""
    if not (out / PLAN).exists() and not (out / RECORD).exists():
        for name in (ITEMS, ADAPTER, CHECKPOINT, BASE, *(e.name for e in out.glob(CANDIDATES))):
            if not all(map(_ours, (out / name).glob("*"))):
                raise InputError(
                    f"{out} is not a run, and a run would replace its {name}/. "
                    "Choose another --out, or move that away."
                )


@contextmanager
def claim(out: Path, *, overwrite: bool, resume: bool = False) -> Iterator[None]:
    """Be the only writer in `out`. It is removed again if it was new and stays empty."""
    with ExitStack() as stack:
        once(stack.enter_context)(_locked(out, overwrite=overwrite, resume=resume))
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
                clear(folder, [f".*{PARTIAL}"])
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
    with TemporaryDirectory(PARTIAL, ".", out) as name:
        yield Path(name)
        clear(out, MODEL_FILES + COMPANIONS)
        # The configuration goes last: nothing loads from the folder until it is there.
        for file in sorted(Path(name).iterdir(), key=lambda file: file.name in MODEL_FILES):
            file.replace(out / file.name)


@once
def clear(out: Path, patterns: Iterable[str]) -> None:
    """Remove what an earlier job wrote. Any other file stays."""
    for pattern in patterns:
        for entry in out.glob(pattern):
            remove(entry)


def _ours(entry: Path) -> bool:
    return entry.name == LOCK or (entry.name.startswith(".") and entry.name.endswith(PARTIAL))
