"""Checksums that tie a run's scores to the files that were scored.

They are named `adapter/FILE` and `base/FILE`, and where the base is itself an adapter,
`base/base/FILE`. The base's weights are covered by its fingerprint instead.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from evenhand._backends import Model
from evenhand._backends.hardware import describe
from evenhand._backends.hub import ADAPTER_CONFIG, MODEL_CONFIG
from evenhand._backends.interventions import DESCRIPTION
from evenhand._backends.own_files import GENERATION_CONFIG, TOKENIZER, Source
from evenhand._backends.search_files import ON_TOP, module_files
from evenhand._backends.task_model import PREFIX, WEIGHTS
from evenhand._common.errors import InputError
from evenhand._pipelines.lineage import lineage
from evenhand._runs.layout import ADAPTER, BASE
from evenhand._runs.record import Record

# Loading reads these if they are there, so a new one is a change too.
_READ = (MODEL_CONFIG, ADAPTER_CONFIG, GENERATION_CONFIG, *TOKENIZER)
_READ_IN_ADAPTER = (
    *(folder + name for folder in ("", f"{WEIGHTS}/") for name in (*_READ, "model.safetensors")),
    DESCRIPTION,
    PREFIX,
)
# These say where a file was, or what wrote it.
_INCIDENTAL = {
    "_name_or_path",
    "base_model_name_or_path",
    "name_or_path",
    "peft_version",
    "revision",
    "transformers_version",
}


def adapter_checksums(run: Path) -> dict[str, str]:
    adapter = _adapter(run)
    return _checksums(f"{ADAPTER}/", adapter, adapter.holding(["**/*"]))


def base_checksums(base: Model) -> dict[str, str]:
    """Of its configuration, tokenizer and code. Empty for a model in memory."""
    found: dict[str, str] = {}
    for depth, source in enumerate(lineage(base.info), 1):
        names = source.holding(_READ) + source.tokenizer_files(base.tokenizer) + source.code_files()
        names += module_files(source) if base.info.use else []
        found |= _checksums(f"{BASE}/" * depth, source, names)
    return found


def check_adapter(run: Path, record: Record) -> None:
    changes = _changes(record.artifacts, f"{ADAPTER}/", _adapter(run), _READ_IN_ADAPTER)
    _refuse(run, changes if record.artifacts else [])


def check_bases(run: Path, record: Record, bases: Sequence[Source]) -> None:
    changes, read = [], (*_READ, *(ON_TOP if record.model.use else ()))
    for depth, source in enumerate(bases if record.artifacts else [], 1):
        recorded = {
            key: checksum
            for key, checksum in record.artifacts.items()
            if not key.startswith(f"{BASE}/" * (depth + 1))
        }
        changes += _changes(recorded, f"{BASE}/" * depth, source, read)
    _refuse(run, changes)


def check_weights(run: Path, record: Record, model: Model, base: Model | None = None) -> None:
    """A record without checksums still has the fingerprint of the weights that it scored."""
    # The adapter beneath is merged into those weights, which rounds differently on each machine.
    if record.artifacts or (base and base.adapted and record.hardware != describe(model.device)):
        return
    if model.info.fingerprint != record.model.fingerprint:
        _refuse(run, [f"the weights in {run / ADAPTER} differ"])


def _changes(
    artifacts: Mapping[str, str], prefix: str, source: Source, read: Iterable[str]
) -> list[str]:
    recorded = {k.removeprefix(prefix): v for k, v in artifacts.items() if k.startswith(prefix)}
    changes = []
    for name in sorted({*recorded, *source.holding(read)}):
        path = source.folder / name
        if name in recorded and path.is_file():
            if _checksum(path) != recorded[name]:
                changes.append(f"{path} differs")
        elif source.revision is None:  # a commit has fixed files, of which a cache holds only some
            changes.append(f"{path} {'is gone' if name in recorded else 'is new'}")
    return changes


def _refuse(run: Path, changes: Sequence[str]) -> None:
    if changes:
        raise InputError(
            f"The model's files have changed since the run in {run} scored them: "
            f"{'; '.join(changes)}. Restore them, or make the run again."
        )


def _adapter(run: Path) -> Source:
    return Source(str(run / ADAPTER), None, run / ADAPTER)


def _checksums(prefix: str, source: Source, names: Iterable[str]) -> dict[str, str]:
    return {prefix + name: _checksum(source.folder / name) for name in sorted(set(names))}


def _checksum(path: Path) -> str:
    """SHA-256. A file of settings counts by what it sets, and any other by its bytes."""
    if path.name.endswith("config.json"):
        with suppress(ValueError, AttributeError):
            settings = json.loads(path.read_bytes())
            kept = {key: value for key, value in settings.items() if key not in _INCIDENTAL}
            return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
