"""Arguments and options that several commands share."""

from pathlib import Path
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
Benchmark = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Run this benchmark whole. Repeatable.",
        show_default="a part of the quick ones",
    ),
]
Corpus = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Your text: lines, a table or a chat log. Repeatable."),
]
CorpusColumn = Annotated[str | None, Option(metavar="NAME", help="The corpus's text column.")]
Column = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="The task file's text; twice for a pair.", show_default="text"),
]
Label = Annotated[
    str | None, Option(metavar="NAME", help="The task file's label.", show_default="label")
]
Split = Annotated[str, Option(metavar="dev|test", help="The benchmarks' split.")]
Data = Annotated[
    Path | None,
    Option(metavar="DIR", help="Read benchmark data here, not from the network. Or EVENHAND_DATA."),
]
Out = Annotated[Path, Option(metavar="RUN", help="The folder for the adapter and the report.")]
Steps = Annotated[int | None, Option(metavar="N", help="Training steps.")]
Resume = Annotated[bool, Option("--resume", help="Carry on the run in --out.")]
Seed = Annotated[int, Option(metavar="N", help="The seed of every random choice.")]
Device = Annotated[
    str | None, Option(metavar="NAME", help="cpu, cuda, cuda:N or mps.", show_default="the best")
]
Precision = Annotated[
    str | None,
    Option(metavar="auto|bf16|fp32", help="Of training. Scores are fp32.", show_default="auto"),
]
MicroBatch = Annotated[
    int | None,
    Option(
        metavar="TOKENS",
        help="The most in one pass. Saves memory; the batch stays as it is.",
        show_default="what fits",
    ),
]
Checkpointing = Annotated[
    bool, Option("--gradient-checkpointing", help="Save memory by running each block twice.")
]
FourBit = Annotated[bool, Option("--load-in-4bit", help="Hold the model in 4 bits.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Write into --out although it is in use.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Run code that comes with the model.")]
Json = Annotated[bool, Option("--json", help="Print the record, and nothing else, on stdout.")]
FailAbove = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=VALUE",
        help="Exit 1 if the metric lies further than VALUE from its ideal, or, if it has none, "
        "is more than VALUE percent worse than the base model's. Repeatable.",
    ),
]
FailBelow = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="Exit 1 if the metric is under VALUE. Repeatable."),
]
