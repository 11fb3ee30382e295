"""The commands that end in a record of scores. Each imports its job late."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import evenhand
from evenhand._cli import options
from evenhand._cli.assignments import assignments
from evenhand._verdict.checks import ChecksFailed

RESUME = "Stopped. Repeat the command with --resume to carry on."


def debias(
    model: options.Model,
    out: options.Out,
    axis: options.Axis = None,
    recipe: Annotated[str, Option(metavar="NAME|FILE.toml", help="The method.")] = "mirror",
    set_: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Change one of the settings in `evenhand list`. Values separated by commas run "
            "a search: each is trained, and the best on dev is kept. Repeatable.",
        ),
    ] = None,
    adapter: Annotated[
        str | None,
        Option(metavar="lora|prefix|full", help="What is trained.", show_default="the recipe's"),
    ] = None,
    corpus: options.Corpus = None,
    column: options.CorpusColumn = None,
    max_damage: Annotated[
        float | None,
        Option(
            metavar="PERCENT",
            help="The largest rise in perplexity, or inf.",
            show_default="the recipe's",
        ),
    ] = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    precision: options.Precision = None,
    micro_batch: options.MicroBatch = None,
    gradient_checkpointing: options.Checkpointing = False,
    load_in_4bit: options.FourBit = False,
    benchmark: options.Benchmark = None,
    split: options.Split = "test",
    data: options.Data = None,
    json: options.Json = False,
    fail_above: options.FailAbove = None,
    fail_below: options.FailBelow = None,
    trust_remote_code: options.Trust = False,
) -> None:
    """Audit a model, train an adapter, audit again and write the report."""
    with _reporting(out, json, RESUME) as show:
        record = evenhand.debias(
            model,
            out=out,
            axis=axis or "gender",
            recipe=recipe,
            settings=assignments("--set", set_),
            adapter=adapter,
            steps=steps,
            max_damage=max_damage,
            corpus=corpus,
            column=column,
            benchmark=benchmark,
            split=split,
            data=data,
            seed=seed,
            device=device,
            precision=precision or _launched_precision(),
            micro_batch=micro_batch,
            gradient_checkpointing=gradient_checkpointing,
            load_in_4bit=load_in_4bit,
            resume=resume,
            overwrite=overwrite,
            fail_above=assignments("--fail-above", fail_above),
            fail_below=assignments("--fail-below", fail_below),
            trust_remote_code=trust_remote_code,
        )
        show(record)


def audit(
    model: options.Model,
    against: options.Against = None,
    task: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="For a classifier: sst2, rte, cola, or a table of texts."),
    ] = None,
    column: options.Column = None,
    label: options.Label = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Save the scores and a report.")] = None,
    axis: options.Axis = None,
    benchmark: options.Benchmark = None,
    split: options.Split = "test",
    data: options.Data = None,
    device: options.Device = None,
    micro_batch: options.MicroBatch = None,
    load_in_4bit: options.FourBit = False,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
    fail_above: options.FailAbove = None,
    fail_below: options.FailBelow = None,
    trust_remote_code: options.Trust = False,
) -> None:
    """Score a model, or compare two item by item."""
    with _reporting(out, json, "Stopped. The scores so far are cached.") as show:
        record = evenhand.audit(
            model,
            against=against,
            task=task,
            column=column,
            label=label,
            out=out,
            axis=axis,
            benchmark=benchmark,
            split=split,
            data=data,
            device=device,
            micro_batch=micro_batch,
            load_in_4bit=load_in_4bit,
            overwrite=overwrite,
            fail_above=assignments("--fail-above", fail_above),
            fail_below=assignments("--fail-below", fail_below),
            trust_remote_code=trust_remote_code,
        )
        show(record)


def finetune(
    model: options.Model,
    task: Annotated[
        str,
        Option(
            metavar="NAME|FILE",
            help="sst2, rte, cola, winobias, or your .csv, .tsv, .jsonl or .parquet.",
        ),
    ],
    out: options.Out,
    column: options.Column = None,
    label: options.Label = None,
    validation: Annotated[
        Path | None,
        Option(metavar="FILE", help="The test rows.", show_default="a fifth of the task file"),
    ] = None,
    axis: options.Axis = None,
    set_: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting. invariance=0 is plain."),
    ] = None,
    adapter: Annotated[
        str | None,
        Option(
            metavar="lora|prefix|full",
            help="What is trained.",
            show_default="full; for winobias, the model's prefix",
        ),
    ] = None,
    steps: options.Steps = None,
    seed: options.Seed = 42,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    precision: options.Precision = None,
    micro_batch: options.MicroBatch = None,
    gradient_checkpointing: options.Checkpointing = False,
    data: options.Data = None,
    json: options.Json = False,
    fail_above: options.FailAbove = None,
    fail_below: options.FailBelow = None,
    trust_remote_code: options.Trust = False,
) -> None:
    """Teach a model a task, but not its bias. A run is compared with its base, taught alike."""
    with _reporting(out, json, RESUME) as show:
        record = evenhand.finetune(
            model,
            task=task,
            out=out,
            column=column,
            label=label,
            validation=validation,
            axis=axis,
            settings=assignments("--set", set_),
            adapter=adapter,
            steps=steps,
            data=data,
            seed=seed,
            device=device,
            precision=precision or _launched_precision(),
            micro_batch=micro_batch,
            gradient_checkpointing=gradient_checkpointing,
            resume=resume,
            overwrite=overwrite,
            fail_above=assignments("--fail-above", fail_above),
            fail_below=assignments("--fail-below", fail_below),
            trust_remote_code=trust_remote_code,
        )
        show(record)


def _launched_precision() -> str | None:
    """accelerate's --mixed_precision. Its "no" is also what it says when nothing was chosen."""
    return "bf16" if os.environ.get("ACCELERATE_MIXED_PRECISION") == "bf16" else None


@contextmanager
def _reporting(
    out: Path | None, json: bool, on_interrupt: str
) -> Iterator[Callable[["evenhand.Record"], None]]:
    """Show progress, and afterwards the record, even of a job that failed its checks."""
    from evenhand._cli.display import showing_progress
    from evenhand._cli.printing import complain, print_record

    records: list[evenhand.Record] = []
    try:
        with showing_progress(on_interrupt=on_interrupt):
            yield records.append
    except ChecksFailed as failure:
        records.append(failure.record)
    (record,) = records
    print_record(record, out, as_json=json)
    for check in record.failures:
        complain(check.message)
    if record.failures:
        raise Exit(1)
