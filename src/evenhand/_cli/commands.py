"""All the commands, and the small ones in full.

Each imports its job late, so that `--help` never waits for torch.
"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import evenhand
from evenhand._cli import jobs, options, survey
from evenhand._cli.display import showing_progress, stderr

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (jobs.debias, jobs.audit, jobs.compare, jobs.finetune):
    app.command()(command)
data_app = Typer(no_args_is_help=True, help="Manage the benchmarks' data.")
app.add_typer(survey.app, name="survey")
app.add_typer(data_app, name="data")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"evenhand {evenhand.__version__}")
        raise Exit


@app.callback()
def root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure social bias in a language model, remove it, and see what that cost."""


@app.command()
def export(
    run: Annotated[Path, Argument(help="The folder that debias or finetune wrote.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    format: Annotated[
        str, Option(metavar="merged|peft", help="A whole model, or the adapter alone.")
    ] = "merged",
    dtype: Annotated[
        str, Option(metavar="auto|float32", help="Of merged weights. auto keeps the base's.")
    ] = "auto",
    force: Annotated[
        bool, Option("--force", help="Export a run that failed its checks. The card says so.")
    ] = False,
    overwrite: options.Overwrite = False,
    trust_remote_code: options.Trust = False,
) -> None:
    """Write a model or an adapter that loads without evenhand."""
    with showing_progress():
        folder = evenhand.export(
            run,
            out=out,
            format=format,
            dtype=dtype,
            force=force,
            overwrite=overwrite,
            trust_remote_code=trust_remote_code,
        )
    print(folder)


@app.command()
def relocate(
    run: Annotated[Path, Argument(help="The folder that debias, finetune or compare wrote.")],
    base: Annotated[Path, Option(metavar="DIR", help="Where its base model, or run, is now.")],
    trust_remote_code: options.Trust = False,
) -> None:
    """Point a run at a base model that has moved, and print the runs that now name it."""
    with showing_progress():
        runs = evenhand.relocate(run, base=base, trust_remote_code=trust_remote_code)
    print(*runs, sep="\n")


@app.command()
def generate(
    model: options.Model,
    prompt: Annotated[str, Argument(help="Text to continue. For a masked model, with a ___ gap.")],
    against: options.Against = None,
    chat: Annotated[
        bool, Option("--chat", help="Have a chat model reply to the prompt, in its template.")
    ] = False,
    samples: Annotated[int, Option(metavar="N", help="Texts from each model.")] = 3,
    tokens: Annotated[int, Option(metavar="N", help="New tokens in each.")] = 40,
    temperature: Annotated[float, Option(metavar="T", help="0 takes the likeliest.")] = 0.7,
    seed: options.Seed = 0,
    device: options.Device = None,
    json: Annotated[bool, Option("--json", help="Print the samples as JSON.")] = False,
    trust_remote_code: options.Trust = False,
) -> None:
    """Sample text, side by side with the base model's."""
    from evenhand._cli.printing import print_samples

    with showing_progress():
        found = evenhand.generate(
            model,
            prompt,
            against=against,
            chat=chat,
            samples=samples,
            tokens=tokens,
            temperature=temperature,
            seed=seed,
            device=device,
            trust_remote_code=trust_remote_code,
        )
    print_samples(found, model, as_json=json)


@app.command()
def swap(
    file: Annotated[Path | None, Argument(help="UTF-8 text.", show_default="stdin")] = None,
    axis: options.Axis = None,
) -> None:
    """Print each line's counterfactual; further groups follow after tabs."""
    from evenhand._data.lines import read_lines
    from evenhand._pipelines.swap import counterfactuals, swappers

    chosen = swappers(axis or "gender")
    for line in read_lines(None if str(file) == "-" else file):
        swapped = "\t".join(counterfactuals(line.removesuffix("\n"), chosen))
        sys.stdout.buffer.write(f"{swapped}\n".encode())
        sys.stdout.buffer.flush()


@app.command()
def report(
    folder: Annotated[Path, Argument(help="The folder of a run, audit or comparison.")],
) -> None:
    """Draw the report again from the saved record."""
    print(evenhand.report(folder))


@app.command("list")
def list_(
    axis: options.Axis = None,
    model: Annotated[
        str | None,
        Option(metavar="ID|DIR", help="Show how this model's tokenizer splits the axis's words."),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    trust_remote_code: options.Trust = False,
) -> None:
    """Show the recipes and their settings, the axes and the benchmarks; or only the given axes."""
    from evenhand._cli.printing import print_catalog

    found = evenhand.catalog(model, axis=axis, trust_remote_code=trust_remote_code)
    print_catalog({"axes": found["axes"]} if axis or model else found, as_json=json)


@data_app.command()
def fetch(
    benchmarks: Annotated[
        list[str] | None, Argument(help="Benchmarks to fetch for.", show_default="all")
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="The folder to fill.", show_default="the cache")
    ] = None,
) -> None:
    """Download the benchmarks' data for use offline."""
    from evenhand._data import DATASETS

    with showing_progress():
        folder = evenhand.fetch_data(benchmarks, data=data)
    for name in benchmarks or DATASETS:
        stderr.print(f"{name}: {DATASETS[name].credit}; licence: {DATASETS[name].licence}")
    print(folder)
