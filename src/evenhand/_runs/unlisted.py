"""What evenhand wrote into a folder that has no manifest: one from 0.1, or a partial copy.

Only what vouches for itself counts: a valid record, plan or survey key, or evenhand's model card.
Each of them accounts for the exact names that its job writes, and for no others.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from evenhand._common.errors import InputError
from evenhand._runs import layout
from evenhand._runs.record import ITEMS, RECORD, REPORT, TABLES, Record, read_record

CHECKPOINT_FILES = (
    "plan.json",
    "state.safetensors",
    "selection.json",
    "step-[0-9]*.safetensors",
    "text.json",
    "text[0-9].json",
)
PEFT_FILES = ("adapter_config.json", "adapter_model.safetensors")
SAVED_MODEL = tuple(name for name in layout.MODEL_FILES if name != "README.md")
ADAPTER_FILES = (
    *SAVED_MODEL,
    *(f"weights/{name}" for name in SAVED_MODEL),
    "prefix.safetensors",
    "projection.safetensors",
    "intervention.json",
)
CARD_MARK = b"Loading does not need evenhand."


def written_without_manifest(out: Path) -> Iterator[Path]:
    yield from _run(out)
    with suppress(OSError, ValueError, TypeError):
        if {"format", "survey", "systems"} <= set(json.loads((out / "key.json").read_bytes())):
            yield from _named(out, layout.SURVEY_ENTRIES)
    if (card := out / "README.md").is_file() and CARD_MARK in card.read_bytes():
        yield from _named(out, layout.MODEL_FILES)


def _run(out: Path, *, candidate: bool = False) -> Iterator[Path]:
    record, plan = None, {}
    with suppress(InputError):
        record = read_record(out)
    with suppress(OSError, ValueError, KeyError, TypeError):
        inputs = dict(json.loads((out / layout.PLAN).read_bytes())["inputs"])
        plan = inputs if "model weights" in inputs else {}
    if record:
        tables = {f"{ITEMS}/{score.benchmark}.csv" for score in record.scores}
        yield from _named(out, [RECORD, REPORT, *tables, *(TABLES if record.comparison else ())])
    if not (plan or candidate or (record and record.job != "audit")):
        return
    yield from _named(out / layout.CHECKPOINT, CHECKPOINT_FILES)
    if record is None or _stores_its_base(out, record):
        yield from _named(out / layout.BASE, SAVED_MODEL)
    if plan.get("job") == "compare" or (record and record.comparison):
        for method in out.glob(f"{layout.METHODS}/*"):
            yield from _run(method)
        return
    yield from _named(out / layout.ADAPTER, _adapter_files(record, plan))
    if record is None or record.search:
        for folder in out.glob(layout.CANDIDATES):
            yield from _run(folder, candidate=True)
    if "task" in plan or (record and record.job == "finetune"):
        yield from _run(out / layout.ORIGINAL)


def _adapter_files(record: Record | None, plan: dict[str, object]) -> Sequence[str]:
    kind = record.training.adapter if record and record.training else plan.get("adapter")
    maybe_whole = record.classification if record else "task" in plan  # as a classifier is
    return PEFT_FILES if kind in ("lora", "prefix") and not maybe_whole else ADAPTER_FILES


def _stores_its_base(out: Path, record: Record) -> bool:
    """A user's own model may be called `base` too. A stored one was in a run, maybe since moved."""
    name = record.settings.get("origin", {}).get("name") or (record.base or record.model).name
    home = (base := Path(name)).parent
    in_a_run = home == out.resolve() or (home / layout.PLAN).is_file() or not home.exists()
    return base.name == layout.BASE and base.is_absolute() and in_a_run


def _named(folder: Path, patterns: Sequence[str]) -> Iterator[Path]:
    return (file for pattern in patterns for file in folder.glob(pattern) if file.is_file())
