"""The compare command. It imports its job late."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import evenhand
from evenhand._cli import options
from evenhand._cli.measuring import RESUME


def compare(
    model: options.Model,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the runs and the tables.")],
    recipe: Annotated[
        list[str] | None, Option(metavar="NAME|FILE.toml", help="A method to run. Repeatable.")
    ] = None,
    run: Annotated[
        list[str] | None,
        Option(
            metavar="RUN|MODEL", help="A finished run, or a checkpoint made from MODEL. Repeatable."
        ),
    ] = None,
    seed: Annotated[
        list[int] | None,
        Option(metavar="N", help="Run each recipe with this seed. Repeatable.", show_default="0"),
    ] = None,
    set_: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="[RECIPE.]KEY=VALUE",
            help="Change a setting of one recipe, or of all that have it. Repeatable.",
        ),
    ] = None,
    steps: options.Steps = None,
    control: Annotated[
        bool, Option(help="Also score random noise in the weights, at several strengths.")
    ] = True,
    axis: options.Axis = None,
    corpus: options.Corpus = None,
    column: options.CorpusColumn = None,
    benchmark: options.Benchmark = None,
    split: options.Split = "test",
    data: options.Data = None,
    device: options.Device = None,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
    trust_remote_code: options.Trust = False,
) -> None:
    """Run several methods on one model, and rank them by bias removed against damage."""
    from evenhand._cli.assignments import assignments
    from evenhand._cli.display import showing_progress
    from evenhand._cli.printing import print_record

    settings = assignments("--set", set_)
    with showing_progress(on_interrupt=RESUME):
        record = evenhand.compare(
            model,
            out=out,
            recipe=recipe,
            run=run,
            seed=seed or 0,
            settings=settings,
            steps=steps,
            control=control,
            axis=axis or "gender",
            corpus=corpus,
            column=column,
            benchmark=benchmark,
            split=split,
            data=data,
            device=device,
            resume=resume,
            overwrite=overwrite,
            trust_remote_code=trust_remote_code,
        )
    print_record(record, out, as_json=json)
    if record.comparison and any(entry.errors for entry in record.comparison.entries):
        raise Exit(1)
