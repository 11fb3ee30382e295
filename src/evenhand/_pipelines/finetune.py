"""Teaching a model a downstream task, and a run's base model alike, to see what bias remains."""

import hashlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

from evenhand._backends import Model, four_bit, fsdp
from evenhand._backends.adapters import save_adapter
from evenhand._backends.interventions import check_trainable
from evenhand._backends.memory import MemoryOptions
from evenhand._backends.portable import restore_files
from evenhand._backends.prefix_attention import prefix_of
from evenhand._backends.task_model import WEIGHTS, open_encoder, save_task_model
from evenhand._backends.untrained import NoHead
from evenhand._common.errors import InputError
from evenhand._common.files import write_whole
from evenhand._common.progress import Clock, heading
from evenhand._data import Data
from evenhand._pipelines.arguments import (
    ModelSource,
    Tokenizer,
    checksums,
    in_memory,
    load_axes,
    portable,
)
from evenhand._pipelines.artifacts import adapter_checksums, base_checksums
from evenhand._pipelines.config import FinetuneConfig, Limits, Name, Names, Settings, Table
from evenhand._pipelines.evaluation import illustrate, make_record, reopen, save
from evenhand._pipelines.lineage import file_sources
from evenhand._pipelines.overlap import task_file_notices, trained_on
from evenhand._pipelines.precision import choose_precision
from evenhand._pipelines.sources import (
    Opened,
    open_any,
    open_model,
    open_run_adapter,
    open_run_classifier,
    setting_of,
)
from evenhand._pipelines.stored import check_storable, stored
from evenhand._pipelines.suite import Results, Suite
from evenhand._runs import folders, layout
from evenhand._runs.plan import Plan, began_early, begin, read_plan
from evenhand._runs.record import RECORD, Notice, Record
from evenhand._tasks import TASKS, Task, TaskData, TaskInputs, TaskSettings, choose_task, task_name
from evenhand._training.loop import summary, train
from evenhand._verdict.checks import Limit, parse_limits, passed


def finetune(
    model: ModelSource,
    tokenizer: "Tokenizer | None" = None,
    *,
    task: "Table",
    out: Name,
    column: str | Sequence[str] | None = None,
    label: str | None = None,
    validation: "Table | None" = None,
    favourable: str | None = None,
    axis: Names | None = None,
    settings: Settings | None = None,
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
    arguments for its options. With `favourable`, the label that a person wants, each row's person
    is changed whole, and tested under other names. `evenhand.load(out)` gives the result.
    """
    config, clock = FinetuneConfig.parse(locals()), Clock()
    out, job = config.out, choose_task(task_name(config.task))
    fsdp.refuse("finetune", "Launch it without FSDP.")
    folders.check_apart(out, [model, config.validation, None if job.name in TASKS else config.task])

    in_the_way = (*layout.IN_THE_WAY, layout.ORIGINAL)
    with (
        folders.claim(out, in_the_way, overwrite=config.overwrite, resume=config.resume),
        MemoryOptions(config.micro_batch, config.gradient_checkpointing).applied(),
    ):
        with clock.phase("load"):
            run, opened = _plan(config, job, model, tokenizer)
            start, base, origin = opened.model, opened.base, _origin(opened, run.settings)
            limits = parse_limits(config.fail_above, config.fail_below, run.rows.benchmarks)
            folders.check_apart(out, [each.info.name for each in (origin, base) if each])
            # A classifier is saved whole, and needs nothing to stand on.
            if store := in_memory(model) and not job.classifies:
                check_storable(origin)
        if not run.resuming:
            begin(out, run.plan(start))
        elif (out / RECORD).is_file():
            return passed(reopen(out, limits))

        control = None
        if base:
            with clock.phase("original"):
                control = _control(run, base)
        inherited = _inherited(opened.record, run.config.recorded, run.files)
        run = replace(run, notices=[*run.notices, *inherited], limits=limits)
        origin = stored(origin, out) if store else origin
        return passed(_execute(run, start, base or start, origin, control, clock))


@dataclass(frozen=True)
class _Run:
    """All that the two fine-tunes of a comparison have in common."""

    config: FinetuneConfig  # resolved
    name: str
    settings: TaskSettings
    rows: TaskData
    suite: Suite
    files: dict[str, str]  # the user's, with their checksums
    data_checksum: str
    notices: Sequence[Notice]
    resuming: bool
    limits: Sequence[Limit] = ()

    def plan(self, start: Model) -> Plan:
        inputs = self.config.recorded | {"data checksum": self.data_checksum}
        if inputs.pop("axis", None):
            inputs["axis checksum"] = ", ".join(axis.checksum[:16] for axis in self.suite.axes)
        inputs["model weights"] = start.info.fingerprint
        return Plan(inputs=inputs, bf16=self.config.precision == "bf16")

    def open(self, origin: Model) -> Model:
        """What is scored is what was saved, read back as a user would get it."""
        out, trusted = self.config.out, self.config.trust_remote_code
        if self.rows.test:
            return open_run_classifier(out, origin.device, trusted, self.config.settings["length"])
        return open_run_adapter(origin, out)


def _plan(
    config: FinetuneConfig, task: Task, model: ModelSource, tokenizer: "Tokenizer | None"
) -> tuple[_Run, Opened]:
    """Resolve the config. All that can refuse the run does so before an old one is cleared."""
    if config.axis and not task.classifies:
        raise InputError(f"{task.name} is about gender. Leave --axis out.")
    if config.favourable is not None and not task.classifies:
        raise InputError(f"{task.name} has no labels. Leave --favourable out.")
    axis = portable(config.axis or setting_of(model, "axis") or "gender") if task.classifies else []
    axes = load_axes(axis)
    name, data = task_name(config.task), Data(config.data)
    validation = config.validation and config.validation.resolve()
    begun = read_plan(config.out, "finetune") if config.resume else None
    settings = task.settings.parse(task.name, config.overrides).or_else(
        begun.inputs if begun else {}
    )
    given = TaskInputs(data, axes[0], config.seed, config.column, config.label, validation)
    rows = task.read(replace(given, further=axes[1:], favourable=config.favourable), settings)
    settings = rows.settings
    named = [] if task.classifies else rows.benchmarks
    suite = Suite.prepare(named, axes, "test", data, rows.benchmarks, rows.test)

    try:
        early = began_early(config.out, "finetune", config.resume)
        opened = (open_any if task.classifies else open_model)(
            model, tokenizer, **config.loading, text_only=task.classifies, early_loading=early
        )
    except NoHead:
        if not task.classifies:
            raise
        opened = Opened(open_encoder(model, tokenizer, **config.loading))
    start = opened.model
    check_trainable(start)
    four_bit.refuse(start, "finetune")
    if prefix_of(start.network) is not None and not task.classifies:
        settings = settings.or_else({"adapter": "prefix"})
    settings = settings.on_top_of(start).or_else(task.adapter_defaults.get(settings.adapter, {}))
    steps = settings.steps or settings.epochs * ceil(len(rows) / settings.batch)
    settings = settings.model_copy(update={"steps": steps})
    initial = rows.task_model(start, opened.base or start, config.seed)
    rows.objective(settings.attach(initial, seed=config.seed), settings.batch, config.seed)

    config = config.replace(
        task=name,
        axis=tuple(axis),
        validation=validation,
        settings=settings.model_dump(),
        precision=choose_precision(config.precision, begun, start),
    )
    files = checksums(str(each) for each in (name, validation) if each and each not in TASKS)
    read = repr(sorted((data.checksums | files).items())).encode()
    run = _Run(
        config,
        task.name,
        settings,
        rows,
        suite.fitted(initial),
        files,
        hashlib.sha256(read).hexdigest()[:16],
        rows.notices(initial, start),
        resuming=begun is not None,
    )
    if begun:
        # A run that began without a favourable label has no entry for it.
        Plan(inputs={"favourable": None} | begun.inputs).check_same(run.plan(start).inputs)
    return run, opened


def _control(run: _Run, base: Model) -> Results:
    """The scores of the run's base model, fine-tuned alike."""
    run = replace(run, config=run.config.replace(out=(out := run.config.out / layout.ORIGINAL)))
    with folders.claim(out, overwrite=True):
        if not (out / layout.PLAN).is_file():
            begin(out, run.plan(base))
        if not (out / RECORD).is_file():
            with heading("Original"):
                _execute(run, base, base, base, None, Clock())
        return run.suite.score(run.open(base))


def _execute(
    run: _Run, start: Model, root: Model, origin: Model, control: Results | None, clock: Clock
) -> Record:
    """Fine-tune `start`, which was made from `root`, into an adapter for `origin`."""
    settings, suite, seed, out = run.settings, run.suite, run.config.seed, run.config.out
    base_files = {} if run.rows.test else base_checksums(origin)  # a classifier is whole
    model = run.rows.task_model(start, root, seed)
    model = settings.attach(model, seed=seed, bf16=run.config.precision == "bf16")
    objective = run.rows.objective(model, settings.batch, seed)
    assert settings.steps is not None
    after_step = run.rows.after_step(model, settings.steps)
    history = train(model, objective, settings, out / layout.STATE, after_step=after_step)
    clock.seconds["train"] = history.seconds  # with what was done before a resume
    write = _save_classifier if run.rows.test else save_adapter
    write_whole(out / layout.ADAPTER, partial(write, model, base=origin))
    training = summary(run.name, model, settings, history, len(run.rows))
    del model, after_step
    with clock.phase("audit"):
        results = suite.score(run.open(origin))
    with clock.phase("audit", "Before fine-tuning"):
        seat = suite.only(["seat"])
        since_start = seat.summarise(results, seat.score(start))
    record = make_record(
        suite,
        results,
        control,
        clock,
        limits=run.limits,
        notices=run.notices,
        files=run.files,
        job="finetune",
        settings=run.config.recorded | {"origin": origin.info.model_dump()},
        training=training,
        since_start=since_start,
        artifacts=adapter_checksums(out) | base_files,
        **illustrate(suite, results, control, clock),
    )
    save(out, record, results, control)
    return record


def _save_classifier(model: Model, folder: Path, *, base: Model) -> None:
    """With its base's files, so that it can be exported when the base is gone."""
    tokenizer = deepcopy(model.tokenizer)
    tokenizer.model_max_length = base.tokenizer.model_max_length
    model = replace(model, tokenizer=tokenizer)
    save_task_model(model, folder)
    checkpoint = folder / WEIGHTS if (folder / WEIGHTS).is_dir() else folder
    restore_files(model, checkpoint, file_sources(base))


def _inherited(
    run: Record | None, options: Mapping[str, Any], read: dict[str, str]
) -> list[Notice]:
    """What the run that this one starts from has seen of the tests."""
    notices = trained_on(run)
    if run is None or not read:
        return notices
    keys, tested = (
        ("seed", "validation", "axis", "column", "favourable"),
        options["validation"] or options["task"],
    )
    held_out_alike = not options["validation"] and all(
        run.settings.get(key) == options.get(key) for key in keys
    )
    return notices if held_out_alike else notices + task_file_notices(run, [read[tested]])


def _origin(opened: Opened, settings: TaskSettings) -> Model:
    """The model that the new adapter applies to, under a name that loads it."""
    start = opened.model
    if settings.adapter == "prefix" and start.beneath:
        return start.beneath  # the new prefix takes the old one's place
    return start.named(str(Path(start.info.name) / layout.ADAPTER)) if opened.record else start
