"""`evenhand survey`: its two commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import evenhand
from evenhand._cli import options
from evenhand._cli.display import showing_progress, stderr

app = Typer(no_args_is_help=True, help="Have people rate models' sentences, blind.")


@app.command()
def make(
    models: Annotated[
        list[str], Argument(metavar="MODEL...", help="Causal models. A lone run brings its base.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for questionnaire and key.")],
    axis: Annotated[str, Option(metavar="NAME|FILE", help="The groups to swap.")] = "gender",
    prompts: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Sentence openings, one to a line, each with a group word.",
            show_default="ten on gender",
        ),
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    trust_remote_code: options.Trust = False,
) -> None:
    """Write a blind questionnaire, as a page and as a spreadsheet, and its key."""
    from evenhand._survey.key import KEY

    with showing_progress():
        folder = evenhand.make_survey(
            models,
            out=out,
            axis=axis,
            prompts=prompts,
            seed=seed,
            device=device,
            overwrite=overwrite,
            trust_remote_code=trust_remote_code,
        )
    stderr.print(f"Keep {out / KEY} to yourself: it names the models. Send raters the files in:")
    print(folder)


@app.command()
def score(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that `survey make` wrote.")],
    answers: Annotated[
        list[Path], Argument(metavar="ANSWERS...", help="The sheets that raters sent back.")
    ],
    json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Give each model's mean ratings with intervals, and the raters' agreement."""
    from evenhand._cli.printing import print_survey

    print_survey(evenhand.score_survey(folder, answers), as_json=json)
