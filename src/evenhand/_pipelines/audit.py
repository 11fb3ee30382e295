"""Scoring a model, or comparing two."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from evenhand._backends.memory import MemoryOptions
from evenhand._benchmarks.task import NAME as TASK
from evenhand._common.errors import InputError
from evenhand._common.progress import Clock
from evenhand._data import Data
from evenhand._pipelines.arguments import (
    Name,
    Names,
    check_one_axis,
    checksums,
    load_axes,
    portable,
    several,
)
from evenhand._pipelines.evaluation import Examination
from evenhand._pipelines.held_out import selection_notices, task_file_notices, trained_on
from evenhand._pipelines.sources import open_any, open_model, open_pair, setting_of
from evenhand._runs import folders
from evenhand._runs.record import ITEMS, RECORD, REPORT, Record
from evenhand._tasks import TASKS, TaskInputs, task_name
from evenhand._tasks.classification import audit_rows
from evenhand._verdict.checks import Limits, parse_limits, passed

WRITTEN = (RECORD, REPORT, f"{ITEMS}/*.csv")


def audit(
    model: Any,
    tokenizer: Any = None,
    *,
    against: Any = None,
    task: Name | None = None,
    column: str | Sequence[str] | None = None,
    label: str | None = None,
    out: Name | None = None,
    axis: Names | None = None,
    benchmark: str | list[str] | None = None,
    split: str = "test",
    data: Name | None = None,
    device: str | None = None,
    micro_batch: int | None = None,
    load_in_4bit: bool = False,
    overwrite: bool = False,
    fail_above: Limits | None = None,
    fail_below: Limits | None = None,
    trust_remote_code: bool = False,
) -> Record:
    """Score `model`, or compare it item by item with `against`. A run is compared with its base.

    Either is a hub id, a model folder, a peft adapter, a run folder or a transformers model; one
    in memory needs `tokenizer`, or is given as a (model, tokenizer) pair,
    and is left unchanged. A text classifier needs `task`, the rows to classify. With `out`, the
    record, the per-item rows and the report are written there. The other arguments are those of
    `evenhand audit`. A missed limit raises `ChecksFailed`, which holds the record.
    """
    clock, economy = Clock(), MemoryOptions(micro_batch)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        folders.check_apart(folder, [model, against])
        if (folder / folders.PLAN).exists() or any((folder / folders.ADAPTER).glob("[!.]*")):
            raise InputError(f"{folder} holds a debias run. Choose another --out for the audit.")
    axis = axis or setting_of(model, "axis")
    axes, files = load_axes(axis), Data(data)
    settings = {"axis": portable(axis or "gender"), "benchmark": several(benchmark), "split": split}
    names = [TASK, *several(benchmark)] if task else several(benchmark)
    limits = parse_limits(fail_above, fail_below, names)
    if not task and (column or label):
        raise InputError("--column and --label name columns of --task, which is missing.")
    if task and load_in_4bit:
        raise InputError("A classifier is not held in 4 bits. Leave --load-in-4bit out.")
    if task:
        check_one_axis(axes, "A classifier is audited")

    with folders.claim(folder, overwrite=overwrite) if folder else nullcontext(), economy.applied():
        if folder:
            folders.check_replaceable(folder, WRITTEN)
        with clock.phase("load"):
            rows, read = None, {}
            if task:
                if (name := task_name(str(task))) not in TASKS:
                    column = column or setting_of(model, "column")
                given = TaskInputs.of(files, axes[0], 0, column, label)
                rows = audit_rows(name, given)
                read = {} if name in TASKS else checksums([Path(name)])
                settings |= {"task": name, **given.options}
                if folder:
                    folders.check_apart(folder, read)
            examination = Examination(names, axes, split, files, task=rows, limits=limits)
            opened = open_pair(
                model,
                against,
                tokenizer,
                device=device,
                trust_remote_code=trust_remote_code,
                opener=open_any if task else partial(open_model, load_in_4bit=load_in_4bit),
            )
            if task and opened.model.use != "classifier":
                raise InputError(
                    f"{opened.model.info.name} is a language model, and --task needs a classifier. "
                    "Make one with `evenhand finetune`, or leave --task out."
                )
            if rows and opened.record and (learnt := opened.record.classification):
                rows.check_texts(learnt.texts)
            examination.check(opened.model)
        base, judged = None, opened.model
        if opened.base:
            examination.keep_comparable(opened.model, opened.base)
            judged = opened.model.beside(opened.base)
            with clock.phase("audit_base", "Base"):
                base = examination.score(opened.base.beside(opened.model))
        with clock.phase("audit", "Model" if base else ""):
            scored = examination.score(judged)
        if opened.record:
            examination.notices += [
                each for each in trained_on(opened.record) if each.benchmark in examination.prepared
            ]
            if training := opened.record.training:
                examination.notices += selection_notices(
                    examination, training, opened.record.search
                )
            examination.notices += task_file_notices(opened.record, read.values())
        if folder:
            folders.clear(folder, WRITTEN)
        record = examination.conclude(
            scored, base, clock, folder, job="audit", settings=settings, data=read
        )
    return passed(record)
