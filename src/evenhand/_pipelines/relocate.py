"""Telling a run where its base model is now."""

import json
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from evenhand._backends.hub import ADAPTER_CONFIG
from evenhand._backends.own_files import read_settings
from evenhand._common.errors import InputError
from evenhand._common.files import write_text
from evenhand._pipelines.artifacts import check_bases
from evenhand._pipelines.config import Name
from evenhand._pipelines.lineage import lineage, origin_of, run_of
from evenhand._pipelines.sources import open_base
from evenhand._runs.folders import claim
from evenhand._runs.layout import ADAPTER, CANDIDATES, METHODS, ORIGINAL
from evenhand._runs.record import RECORD, ModelInfo, Record, read_record, write_record

_WITHIN = (CANDIDATES, ORIGINAL, f"{METHODS}/*", f"{METHODS}/*/{CANDIDATES}")


def relocate(run: Name, *, base: Name, trust_remote_code: bool = False) -> list[Path]:
    """Point `run` at the folder that its base model, or the run that it was trained on, moved to.

    The folder must hold the same weights, configuration and tokenizer. The runs within `run` and
    beneath it follow, where they have that base. Returns the runs that now name it.
    """
    run, place = Path(run).expanduser().resolve(), Path(base).expanduser().resolve()
    read_record(run)
    if not place.is_dir():
        raise InputError(f"There is no folder {place}. Name the one that holds the base model.")
    name = str(place / ADAPTER if (place / RECORD).is_file() else place)
    family = {folder: (record, origin) for folder, record, origin in _family(run, set())}
    if not family:
        raise InputError(f"{run} has no adapter that needs a base model, so it works as it is.")

    moved = {origin.quantised: _at(origin, name) for _, origin in family.values()}
    found = {
        packed: open_base(origin, device="cpu", trust_remote_code=trust_remote_code).info
        for packed, origin in moved.items()
    }
    matching = {
        folder: (record, origin)
        for folder, (record, origin) in family.items()
        if found[origin.quantised].fingerprint == origin.fingerprint
    }
    if not matching:
        raise InputError(
            f"The weights in {place} are not those that the run in {run} was trained on. "
            "Name the folder that its base model moved to."
        )
    for folder, (record, origin) in matching.items():
        check_bases(folder, record, lineage(found[origin.quantised]))
    with claim(run, overwrite=True):
        for folder, (record, origin) in matching.items():
            with nullcontext() if folder == run else claim(folder, overwrite=True):
                _point(folder, record, _at(origin, name))
    return list(matching)


def _family(run: Path, seen: set[Path]) -> Iterator[tuple[Path, Record, ModelInfo]]:
    """The runs in and beneath `run` that need a base, each with its record and that base."""
    for folder in [run, *(each for pattern in _WITHIN for each in sorted(run.glob(pattern)))]:
        if folder in seen or not ((folder / RECORD).is_file() and (folder / ADAPTER).is_dir()):
            continue
        seen.add(folder)
        record = read_record(folder)
        if (origin := origin_of(folder, record)) and not record.classification:
            yield folder, record, origin
            if parent := run_of(origin.name):
                yield from _family(parent, seen)


def _at(origin: ModelInfo, name: str) -> ModelInfo:
    return origin.model_copy(update={"name": name, "revision": None})


def _point(run: Path, record: Record, base: ModelInfo) -> None:
    if config := read_settings(path := run / ADAPTER / ADAPTER_CONFIG):  # for plain peft
        config |= {"base_model_name_or_path": base.name, "revision": None}
        write_text(path, json.dumps(config, indent=2))
    settings = record.settings | {"origin": base.model_dump()}
    changes = {"settings": settings} if "origin" in record.settings else {"base": base}
    write_record(run, record.model_copy(update=changes))
