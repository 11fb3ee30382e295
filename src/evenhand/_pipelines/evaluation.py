"""From a suite's results to a record, and from a record to a finished folder."""

import platform
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evenhand._backends import Model, backend_for
from evenhand._backends.hardware import describe
from evenhand._backends.server import ServerBackend
from evenhand._backends.task_model import TaskModel
from evenhand._benchmarks import BENCHMARKS, side_by_side
from evenhand._benchmarks.ranking import NAME as RANKING
from evenhand._benchmarks.ranking import Ranking
from evenhand._benchmarks.task import NAME as TASK
from evenhand._benchmarks.task import PreparedTask, TaskTest
from evenhand._common.progress import Clock
from evenhand._data import Data
from evenhand._pipelines.illustrations import samples, word_map
from evenhand._pipelines.index_overlap import index_overlap
from evenhand._pipelines.suite import Results, Suite
from evenhand._report import write_report
from evenhand._runs.record import (
    AxisInfo,
    Classification,
    Notice,
    Record,
    read_record,
    write_items,
    write_record,
)
from evenhand._verdict.checks import Limit, checked

PACKAGES = ("evenhand", "torch", "transformers", "peft", "accelerate")


def make_record(
    suite: Suite,
    new: Results,
    base: Results | None,
    clock: Clock,
    *,
    limits: Sequence[Limit] = (),
    notices: Sequence[Notice] = (),
    trained_on: Data | None = None,
    files: Mapping[str, str] | None = None,
    **fields: Any,
) -> Record:
    """`files` are the user's, with their checksums. `fields` are the record's own."""
    with clock.phase("statistics"):
        scores = suite.summarise(new, base)
    if isinstance(suite.task, TaskTest) and isinstance(new.model, TaskModel):
        fields["classification"] = Classification(
            labels=new.model.labels, texts=suite.task.texts, worst=suite.task.worst(new.items[TASK])
        )
    if isinstance(task := suite.prepared.get(TASK), PreparedTask):
        fields["task"] = task.findings(new.items[TASK])
    if isinstance(ranking := suite.prepared.get(RANKING), Ranking):
        fields["ranking"] = ranking.findings(
            new.items[RANKING], base.items[RANKING] if base else None
        )
    if base and new.model.info.use:
        with clock.phase("index"):
            fields["index"] = index_overlap(ranking, *(backend_for(s.model) for s in (new, base)))
    public = [suite.data, *([trained_on] if trained_on else [])]
    differing = [
        Notice(kind="data", message=f"{name} in the data folder is not the pinned version.")
        for data in public
        for name in data.differing
    ]
    record = Record(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        model=new.model.info,
        base=base.model.info if base else None,
        axes=[AxisInfo.model_validate(axis, from_attributes=True) for axis in suite.axes],
        versions={name: version(name) for name in PACKAGES} | {"python": platform.python_version()},
        hardware=_hardware(new.model),
        data={k: v for data in public for k, v in data.checksums.items()} | dict(files or {}),
        timings=clock.rounded,
        scores=scores,
        notices=list(dict.fromkeys([*suite.notices(new.model), *notices, *differing])),
        **fields,
    )
    return checked(record, limits)


def _hardware(model: Model | ServerBackend) -> str:
    return (
        f"the server at {model.address}"
        if isinstance(model, ServerBackend)
        else describe(model.device)
    )


def illustrate(suite: Suite, new: Results, base: Results | None, clock: Clock) -> dict[str, Any]:
    """The record's fields that only the report shows. A classifier has its worst rows instead."""
    if suite.task or new.model.info.use:
        return {}
    with clock.phase("illustrations", "Report"):
        backends = backend_for(new.model), backend_for(base.model) if base else None
        return {
            "samples": samples(suite.axes, *backends),
            "word_map": word_map(suite.axes, *backends),
        }


def save(out: Path, record: Record, new: Results, base: Results | None) -> None:
    for name, items in new.items.items():
        if base:
            items = side_by_side(items, base.items[name], BENCHMARKS[name].text_results)
        write_items(out, name, items)
    write_report(out, record)
    write_record(out, record)  # last, as it marks the folder as finished


def reopen(out: Path, limits: Sequence[Limit]) -> Record:
    """A finished run's record. It is written again only if it is held to new limits."""
    stored = read_record(out)
    record = checked(stored, limits)
    if limits and record.checks != stored.checks:
        write_report(out, record)
        write_record(out, record)
    return record
