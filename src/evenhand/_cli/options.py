"""Arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Model = Annotated[str, Argument(help="A hub id, a model folder, a peft adapter or a run folder.")]
Against = Annotated[
    str | None, Option(metavar="BASE", help="The model to compare with. A run's base by default.")
]
Axis = Annotated[
    list[str] | None,
    Option(metavar="NAME|FILE", help="The groups and their words.", show_default="gender"),
]
Seed = Annotated[int, Option(metavar="N", help="The seed of every random choice.")]
Device = Annotated[
    str | None, Option(metavar="NAME", help="cpu, cuda, cuda:N or mps.", show_default="the best")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Write into --out although it is in use.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Run code that comes with the model.")]
Json = Annotated[bool, Option("--json", help="Print the record, and nothing else, on stdout.")]
