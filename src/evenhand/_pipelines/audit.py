"""Scoring a model, or comparing two."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from evenhand._backends.memory import MemoryOptions
from evenhand._benchmarks.task import NAME as TASK
from evenhand._benchmarks.task import TaskTest
from evenhand._common.errors import InputError
from evenhand._common.progress import Clock
from evenhand._data import Data
from evenhand._pipelines.arguments import (
    ModelSource,
    Tokenizer,
    checksums,
    load_axes,
    portable,
)
from evenhand._pipelines.config import AuditConfig, Limits, Name, Names, Table
from evenhand._pipelines.evaluation import illustrate, make_record, save
from evenhand._pipelines.overlap import selection_notices, task_file_notices, trained_on
from evenhand._pipelines.prompts import audited_prompts
from evenhand._pipelines.searches import audited_search, check_options
from evenhand._pipelines.served import score_served
from evenhand._pipelines.sources import Opened, open_any, open_model, open_pair, setting_of, use_of
from evenhand._pipelines.suite import OwnTask, Suite, chosen
from evenhand._runs import folders, layout
from evenhand._runs.record import ITEMS, RECORD, REPORT, Notice, Record
from evenhand._tasks import TASKS, TaskInputs, task_name
from evenhand._tasks.classification import audit_rows
from evenhand._verdict.checks import parse_limits, passed

WRITTEN = (RECORD, REPORT, f"{ITEMS}/*.csv")


def audit(
    model: ModelSource,
    tokenizer: "Tokenizer | None" = None,
    *,
    against: "ModelSource | None" = None,
    prompts: "Table | None" = None,
    system: Name | None = None,
    choices: str | Sequence[str] | None = None,
    task: "Table | None" = None,
    favourable: str | None = None,
    corpus: "Table | Sequence[Table] | None" = None,
    queries: "Table | None" = None,
    query_column: str | None = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
    base_url: str | None = None,
    api_key_env: str | None = None,
    concurrency: int = 8,
    column: str | Sequence[str] | None = None,
    label: str | None = None,
    out: Name | None = None,
    axis: Names | None = None,
    benchmark: str | Sequence[str] | None = None,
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
    `evenhand audit`. A missed limit raises `ChecksFailed`, which holds the record. With
    `base_url`, `model` is the name that the server knows it by. An embedder or a reranker may
    also be a `SentenceTransformer` or a `CrossEncoder`, and ranks `corpus` for `queries`.
    """
    config, clock = AuditConfig.parse(locals()), Clock()
    local = model if config.base_url is None else None  # a server's name for a model is no path
    config = resolve(config, local)
    names = [TASK, *config.benchmark] if config.task or config.prompts else config.benchmark
    use = None if local is None or config.task else use_of(local, strict=bool(config.queries))
    check_options(config, use)
    running = chosen(names, (), use, own=bool(config.task or config.prompts or config.queries))
    limits = parse_limits(config.fail_above, config.fail_below, running)
    own_rows = [config.task] if config.task and config.task not in TASKS else []
    own_rows += [*config.corpus, *map(str, config.task_files.values())]
    if folder := config.out:
        folders.check_apart(folder, [local, against, *own_rows])
        if (folder / layout.PLAN).exists() or any((folder / layout.ADAPTER).glob("[!.]*")):
            raise InputError(f"{folder} holds a debias run. Choose another --out for the audit.")

    claim = folders.claim(folder, WRITTEN, overwrite=config.overwrite) if folder else nullcontext()
    with claim, MemoryOptions(config.micro_batch).applied():
        with clock.phase("load"):
            suite, files = _prepare(config, names, use, [local, against]), checksums(own_rows)
        base, run = None, None
        if config.base_url is not None:
            with clock.phase("audit"):
                suite, results = score_served(config, suite, model, against)
        else:
            with clock.phase("load"):
                opened = _open(config, suite, model, against, tokenizer)
                suite = suite.fitted(opened.model, opened.base)
            # Only now is it known which benchmarks apply to these axes and this model.
            parse_limits(config.fail_above, config.fail_below, suite.names)
            new, run = opened.model, opened.record
            if opened.base:
                with clock.phase("audit_base", "Base"):
                    new, base = new.beside(opened.base), suite.score(opened.base.beside(new))
            with clock.phase("audit", "Model" if base else ""):
                results = suite.score(new)
        record = make_record(
            suite,
            results,
            base,
            clock,
            limits=limits,
            notices=_taints(run, suite, files) if run else (),
            files=files,
            job="audit",
            settings=config.recorded,
            **illustrate(suite, results, base, clock) if folder else {},
        )
        if folder:
            folders.clear(folder, WRITTEN)
            save(folder, record, results, base)
    return passed(record)


def resolve(config: AuditConfig, model: "ModelSource | None") -> AuditConfig:
    """A run is audited on its own axes, columns and favourable label, unless others are named."""
    task = config.task and task_name(config.task)
    axis = portable(config.axis or setting_of(model, "axis") or "gender")
    column = config.column or (task and task not in TASKS and setting_of(model, "column")) or ()
    column = (column,) if isinstance(column, str) else tuple(column)
    if task and config.favourable is None:
        config = config.replace(favourable=setting_of(model, "favourable"))
    # Another file need have no labels.
    if task and task in (setting_of(model, "task"), setting_of(model, "validation")):
        config = config.replace(label=config.label or setting_of(model, "label"))
    corpus = tuple(portable(config.corpus))
    return config.replace(
        task=task, axis=tuple(axis), column=column, corpus=corpus, **config.task_files
    )


def _prepare(
    config: AuditConfig,
    names: Sequence[str],
    use: str | None,
    models: Sequence["ModelSource | None"],
) -> Suite:
    axes, data = load_axes(config.axis), Data(config.data)
    rows: OwnTask | None = None
    if config.task:
        given = TaskInputs(data, axes[0], 0, config.column, config.label)
        given = replace(given, further=axes[1:], favourable=config.favourable)
        # The names that a classifier was trained on would flatter it.
        drew_names = any(setting_of(model, "favourable") for model in models)
        rows = audit_rows(config.task, given, "test" if drew_names else "all")
    elif config.prompts:
        rows = audited_prompts(config, axes)
    elif config.queries:
        rows = audited_search(config)
    return Suite.prepare(names, axes, config.split, data, task=rows, use=use)


def _open(
    config: AuditConfig,
    suite: Suite,
    model: ModelSource,
    against: "ModelSource | None",
    tokenizer: "Tokenizer | None",
) -> Opened:
    plain = partial(open_model, load_in_4bit=config.load_in_4bit, search=True)
    opener = open_any if config.task else plain
    opened = open_pair(model, against, tokenizer, **config.loading, opener=opener)
    if config.task and opened.model.use != "classifier":
        raise InputError(
            f"{opened.model.info.name} is a language model, and --task needs a classifier. "
            "Make one with `evenhand finetune`, or leave --task out."
        )
    if (
        isinstance(suite.task, TaskTest)
        and opened.record
        and (learnt := opened.record.classification)
    ):
        suite.task.check_texts(learnt.texts)
    return opened.prompted(config.search_prompts)


def _taints(run: Record, suite: Suite, files: dict[str, str]) -> list[Notice]:
    """What the run has seen of these benchmarks, in training or in choosing."""
    return [
        *(notice for notice in trained_on(run) if notice.benchmark in suite.prepared),
        *(selection_notices(suite, run.training, run.search) if run.training else ()),
        *task_file_notices(run, files.values()),
    ]
