"""What a run stands on: its base, and that one's, down to a checkpoint."""

import shlex
from contextlib import suppress
from pathlib import Path

from evenhand._backends import Model
from evenhand._backends.hub import ADAPTER_CONFIG, DEEPEST, MODEL_CONFIG
from evenhand._backends.own_files import Source
from evenhand._backends.task_model import PREFIX, WEIGHTS
from evenhand._common.errors import InputError
from evenhand._runs.layout import ADAPTER, BASE, CANDIDATES
from evenhand._runs.record import RECORD, ModelInfo, Record, read_record


def origin_of(run: Path, record: Record) -> ModelInfo | None:
    """The model that the run's adapter applies to, under the name that it has now."""
    # A finetune's `base` is what it was compared with, not what its adapter applies to.
    origin = ModelInfo(**record.settings["origin"]) if "origin" in record.settings else record.base
    home = run.resolve().parent if run.resolve().match(CANDIDATES) else run.resolve()
    # The run's own copy of a model from memory moves with it.
    if origin and Path(origin.name).name == BASE and (home / BASE / MODEL_CONFIG).is_file():
        return origin.model_copy(update={"name": str(home / BASE)})
    return origin


def run_of(name: str | Path) -> Path | None:
    """The finished run whose adapter this is."""
    path = Path(name)
    ours = path.is_absolute() and path.name == ADAPTER and (path.parent / RECORD).is_file()
    return path.parent if ours else None


def bases_of(run: Path, record: Record) -> list[Source]:
    """All that a run's adapter needs in order to load, the nearest first."""
    return _down_from(_base_of(run, record))


def lineage(model: ModelInfo) -> list[Source]:
    """A model's own folder, then all that it needs. Empty for a model in memory."""
    if model.revision:
        return _down_from(Source.of(model.name, model.revision))
    if not (folder := Path(model.name)).is_absolute():
        return []
    folder = folder / ADAPTER if (folder / RECORD).is_file() else folder
    return _down_from(Source.of(str(folder / WEIGHTS if (folder / PREFIX).is_file() else folder)))


def file_sources(model: Model) -> list[Source]:
    """Where to look for the files that a model was published with, the nearest first."""
    if found := lineage(model.info):
        return _published(found)
    with suppress(InputError):  # a model in memory need have no checkpoint
        if name := model.network.name_or_path:
            return [Source.of(name, getattr(model.network.config, "_commit_hash", None))]
    return []


def _published(sources: list[Source]) -> list[Source]:
    """Go past a checkpoint whose files transformers rewrote for a run, to that run's base."""
    folder = sources[-1].folder
    if folder.name not in (ADAPTER, BASE) or not ((run := folder.parent) / RECORD).is_file():
        return sources
    record = read_record(run)
    # Since records have checksums, a classifier and a model from memory are saved with theirs.
    if folder.name == BASE:
        return sources if record.artifacts or record.comparison else sources[:-1]
    if record.classification and record.artifacts:
        return sources
    with suppress(InputError):  # a checkpoint stands without its base
        return sources[:-1] + _published(bases_of(run, record))
    return sources[:-1]


def _down_from(top: Source) -> list[Source]:
    found = [top]
    while not (last := found[-1]).whole:
        if len(found) > DEEPEST:
            raise InputError(f"{top.name} is an adapter of itself. Run debias again on a model.")
        if run := run_of(last.folder):
            found.append(_base_of(run, read_record(run)))
            continue
        config = last.settings(ADAPTER_CONFIG)
        try:
            if not (name := config.get("base_model_name_or_path")):
                raise InputError("It names none.")
            found.append(Source.of(name, config.get("revision")))
        except InputError as error:
            raise InputError(
                f"The base of the adapter {last.name} is missing. If it has moved, correct "
                f"base_model_name_or_path in that adapter's {ADAPTER_CONFIG}. {error}"
            ) from error
    return found


def _base_of(run: Path, record: Record) -> Source:
    origin = origin_of(run, record)
    assert origin is not None
    configs = (Path(origin.name) / name for name in (MODEL_CONFIG, ADAPTER_CONFIG))
    if origin.revision is None and not any(path.is_file() for path in configs):
        raise InputError(
            f"The run in {run} was trained on {origin.name}, which is no longer there. If it has "
            f"moved, say where to: evenhand relocate {shlex.quote(str(run))} --base FOLDER"
        )
    return Source.of(origin.name, origin.revision)
