"""The commands that end in a record of scores. Each imports its job late."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

import evenhand
from evenhand._cli import options

if TYPE_CHECKING:
    from evenhand._cli.limits import Limit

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
    trust_remote_code: options.Trust = False,
) -> None:
    """Audit a model, train an adapter, audit again and write the report."""
    from evenhand._cli.display import progress
    from evenhand._cli.limits import assignments, parse_limits

    settings = dict(assignments("--set", set_))
    added: Sequence[str] = ()
    if fail_above:
        from evenhand._recipes import choose_recipe

        added = choose_recipe(recipe, settings)[0].benchmarks
    limits = parse_limits(fail_above, benchmark, added)
    with progress(on_interrupt=RESUME):
        record = evenhand.debias(
            model,
            out=out,
            axis=axis or "gender",
            recipe=recipe,
            settings=settings,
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
            trust_remote_code=trust_remote_code,
        )
    _finish(record, out, json, limits)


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
    trust_remote_code: options.Trust = False,
) -> None:
    """Score a model, or compare two item by item."""
    from evenhand._cli.display import progress
    from evenhand._cli.limits import parse_limits

    limits = parse_limits(fail_above, ["task", *(benchmark or [])] if task else benchmark)
    with progress(on_interrupt="Stopped. The scores so far are cached."):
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
            trust_remote_code=trust_remote_code,
        )
    _finish(record, out, json, limits)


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
    trust_remote_code: options.Trust = False,
) -> None:
    """Teach a model a task, but not its bias. A run is compared with its base, taught alike."""
    from evenhand._cli.display import progress
    from evenhand._cli.limits import assignments

    settings = dict(assignments("--set", set_))
    with progress(on_interrupt=RESUME):
        record = evenhand.finetune(
            model,
            task=task,
            out=out,
            column=column,
            label=label,
            validation=validation,
            axis=axis,
            settings=settings,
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
            trust_remote_code=trust_remote_code,
        )
    _finish(record, out, json, [])


def _launched_precision() -> str | None:
    """accelerate's --mixed_precision. Its "no" is also what it says when nothing was chosen."""
    return "bf16" if os.environ.get("ACCELERATE_MIXED_PRECISION") == "bf16" else None


def _finish(record: "evenhand.Record", out: Path | None, json: bool, limits: list["Limit"]) -> None:
    from evenhand._cli.printing import complain, print_record

    print_record(record, out, as_json=json)
    misses = [miss for limit in limits for miss in limit.misses(record)]
    for miss in misses:
        complain(miss)
    if misses:
        raise Exit(1)
