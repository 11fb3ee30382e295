"""Teaching a model a downstream task, and a run's base model alike, to see what bias remains."""

import hashlib
from collections.abc import Mapping, Sequence
from math import ceil
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand._backends import Model, four_bit, fsdp
from evenhand._backends.hardware import asks_for_bf16, prefers_bf16
from evenhand._backends.interventions import check_trainable
from evenhand._backends.memory import MemoryOptions
from evenhand._backends.prefix_attention import prefix_of
from evenhand._backends.task_model import open_encoder
from evenhand._backends.untrained import NoHead
from evenhand._common.errors import InputError
from evenhand._common.progress import Clock
from evenhand._data import Data
from evenhand._pipelines.arguments import (
    Name,
    Names,
    check_one_axis,
    check_resume,
    check_seed,
    checksums,
    load_axes,
    portable,
    with_flags,
)
from evenhand._pipelines.evaluation import Examination
from evenhand._pipelines.held_out import task_file_notices, trained_on
from evenhand._pipelines.lesson import Lesson
from evenhand._pipelines.sources import Opened, open_any, open_model, setting_of
from evenhand._pipelines.stored import check_storable, stored
from evenhand._runs import folders
from evenhand._runs.folders import ORIGINAL
from evenhand._runs.plan import as_begun, clear_run, follow_plan, planned, write_plan
from evenhand._runs.record import RECORD, Notice, Record
from evenhand._tasks import Task, TaskInputs, TaskSettings, choose_task, task_name
from evenhand._verdict.checks import Limits, parse_limits, passed


def finetune(
    model: Any,
    tokenizer: Any = None,
    *,
    task: Name,
    out: Name,
    column: str | Sequence[str] | None = None,
    label: str | None = None,
    validation: Name | None = None,
    axis: Names | None = None,
    settings: Mapping[str, Any] | None = None,
    adapter: str | None = None,
    steps: int | None = None,
    data: Name | None = None,
    seed: int = 42,
    device: str | None = None,
    precision: str | None = None,
    micro_batch: int | None = None,
    gradient_checkpointing: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    fail_above: Limits | None = None,
    fail_below: Limits | None = None,
    trust_remote_code: bool = False,
) -> Record:
    """Fine-tune `model` on `task`, score it on the task's test rows, and write the run to `out`.

    `task` is a name or a file of labelled texts. `model` is anything that `debias` takes, or a
    classifier. Given a run, its base model is fine-tuned in the same way, into `out/original`, and
    the record compares the two. `settings` stands for the command's `--set`, and the other
    arguments for its options. `evenhand.load(out)` gives the result.
    """
    clock = Clock()
    out = Path(out).expanduser()
    fsdp.refuse("finetune", "Launch it without FSDP.")
    check_seed(seed)
    check_resume(resume, overwrite)
    asked, economy = asks_for_bf16(precision), MemoryOptions(micro_batch, gradient_checkpointing)
    job = choose_task(name := task_name(str(task)))
    chosen = job.settings.parse(job.name, with_flags(settings, adapter=adapter, steps=steps))
    if axis and not job.classifies:
        raise InputError(f"{job.name} is about gender. Leave --axis out.")
    axis = (axis or setting_of(model, "axis")) if job.classifies else None
    axes = load_axes(axis)
    check_one_axis(axes, "finetune works")
    given = TaskInputs.of(Data(data), axes[0], seed, column, label, validation)
    files = [Path(each) for each in (name, *portable(validation)) if Path(each).is_absolute()]
    _check_out(out, [model, *files])

    with folders.claim(out, overwrite=overwrite, resume=resume), economy.applied():
        folders.check_replaceable(out, folders.in_the_way(ORIGINAL))
        resuming = resume and (out / folders.PLAN).is_file()
        if resuming:
            if "task" not in (begun := planned(out)):
                raise InputError(f"{out} holds a debias run. Choose another --out.")
            chosen = as_begun(chosen, begun)
        with clock.phase("load"):
            rows = job.read(given, chosen)
            named = [] if job.classifies else rows.benchmarks
            limits = parse_limits(fail_above, fail_below, rows.benchmarks)
            examination = Examination(named, axes, "test", given.data, rows.benchmarks, rows.test)
            how: dict[str, Any] = {"device": device, "trust_remote_code": trust_remote_code}
            try:
                opened = (open_any if job.classifies else open_model)(model, tokenizer, **how)
            except NoHead:
                if not job.classifies:
                    raise
                opened = Opened(open_encoder(model, tokenizer, **how))
            start, base = opened.model, opened.base
            check_trainable(start)
            four_bit.refuse(start, "finetune")
            chosen = _completed(chosen, job, start, len(rows))
            # Whatever can refuse the model must do so before an old run is cleared away.
            pupil = rows.task_model(start, base or start, seed)
            rows.objective(chosen.attach(pupil, seed=seed), chosen.batch, seed)
            examination.notices += rows.notices(pupil, start)
            origin = _origin(opened, chosen)
            # A classifier is saved whole, and needs nothing to stand on.
            if in_memory := not (job.classifies or isinstance(model, str | PathLike)):
                check_storable(origin)
            _check_out(out, [each.info.name for each in (origin, base) if each])

        read = checksums(files)
        options = {"task": name, **chosen.model_dump(), "seed": seed}
        inputs = options | {"data checksum": _digest(examination.data.checksums | read)}
        if job.classifies:
            options |= given.options | {"axis": portable(axis or "gender")}
            inputs |= given.options | {"axis checksum": axes[0].checksum[:16]}
        if resuming:
            bf16 = follow_plan(out, inputs | {"model weights": start.info.fingerprint})
            bf16 = bf16 if asked is None else asked
            if (out / RECORD).is_file():
                examination.limits = limits
                return passed(examination.reopen(out))
        else:
            bf16 = prefers_bf16(start.device) if asked is None else asked
            clear_run(out)
            write_plan(out, inputs | {"model weights": start.info.fingerprint}, bf16)

        lesson = Lesson(
            job.name, rows, chosen, seed, bf16, examination, options, read, trust_remote_code
        )
        control = None
        if base:
            with clock.phase("original"), folders.claim(out / ORIGINAL, overwrite=True):
                twin = rows.task_model(base, base, seed)
                if not (out / ORIGINAL / RECORD).is_file():
                    weights = {"model weights": base.info.fingerprint}
                    write_plan(out / ORIGINAL, inputs | weights, bf16)
                    lesson.teach(twin, base, base, None, Clock(), out / ORIGINAL, "Original")
                control = examination.score(lesson.taught(base, out / ORIGINAL))
        inherited = _inherited(opened.record, options, read)
        examination.notices += [each for each in inherited if each not in examination.notices]
        origin = stored(origin, out) if in_memory else origin
        examination.limits = limits  # only now: they are not about the control
        title = "Model" if control else ""
        return passed(lesson.teach(pupil, start, origin, control, clock, out, title))


def _check_out(out: Path, sources: Sequence[object]) -> None:
    for folder in out, out / ORIGINAL:
        folders.check_apart(folder, sources)


def _inherited(
    run: Record | None, options: Mapping[str, Any], read: dict[str, str]
) -> list[Notice]:
    """What the run that this one starts from has seen of the tests."""
    notices = trained_on(run)
    if run is None or not read:
        return notices
    keys, tested = (
        ("seed", "validation", "axis", "column"),
        options["validation"] or options["task"],
    )
    held_out_alike = not options["validation"] and all(
        run.settings.get(key) == options[key] for key in keys
    )
    return notices if held_out_alike else notices + task_file_notices(run, [read[tested]])


def _digest(files: Mapping[str, str]) -> str:
    return hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]


def _completed(chosen: TaskSettings, task: Task, start: Model, rows: int) -> TaskSettings:
    """The settings with every default that depends on the model, the adapter or the data."""
    if prefix_of(start.network) is not None and not task.classifies:
        chosen = chosen.or_else({"adapter": "prefix"})
    chosen = chosen.on_top_of(start).or_else(task.adapter_defaults.get(chosen.adapter, {}))
    steps = chosen.steps or chosen.epochs * ceil(rows / chosen.batch)
    return chosen.model_copy(update={"steps": steps})


def _origin(opened: Opened, chosen: TaskSettings) -> Model:
    """The model that the new adapter applies to, under a name that loads it."""
    start = opened.model
    if chosen.adapter == "prefix" and start.beneath:
        return start.beneath  # the new prefix takes the old one's place
    return start.named(str(Path(start.info.name) / folders.ADAPTER)) if opened.record else start
