"""A job's options, each declared once. The command's flags are made from these fields.

A config is frozen. Its pipeline resolves it once, filling in what depends on the model and the
axes, and the record stores the result. Nothing here imports torch.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from evenhand._common.errors import InputError, unknown

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame

Name = str | PathLike[str]
Names = Name | Sequence[Name]
Setting = bool | int | float | Name | None
Settings = Mapping[str, Setting | Sequence[Setting]]
Limits = Mapping[str, float]
# A file, or its rows in memory: texts, chats or dictionaries.
Rows: TypeAlias = Sequence[str | Mapping[str, object] | Sequence[Mapping[str, str]]]
Table: TypeAlias = "Name | DataFrame | Dataset | Rows"
_FILE = re.compile(r"\.[A-Za-z][a-z]{1,6}$")


def several(names: Names | None) -> list[str]:
    """A repeatable argument as a list without repeats."""
    listed = [names] if isinstance(names, str | PathLike) else names or []
    return list(dict.fromkeys(map(str, listed)))


@dataclass(frozen=True)
class Flag:
    """How a field appears on the command line."""

    help: str
    metavar: str | None = None
    default: str | None = None  # in words, where the field's own says nothing
    name: str | None = None


def _listed(value: Any) -> Any:
    if isinstance(value, Iterator | Set):  # such as `Path.glob` gives
        return list(value)
    return value if isinstance(value, list | tuple | range) else [value]


def _file_name(table: Any) -> str:
    if isinstance(table, str | PathLike):
        return str(table)
    from evenhand._data.in_memory import as_file  # late: it imports pandas

    return str(as_file(table))


def _file_names(corpus: Any) -> list[str]:
    """A list holds rows, unless its items are tables or look like the names of files."""

    def is_row(item: Any) -> bool:
        if not isinstance(item, str):
            return isinstance(item, Mapping | list | tuple)
        # Path.exists would raise on a long text.
        named = _FILE.search(item) or "/" in item[:2] or os.path.exists(item)  # noqa: PTH110
        return " " in item and not named

    listed = _listed(corpus)
    tables = [listed] if not isinstance(corpus, str) and any(map(is_row, listed)) else listed
    return several(list(map(_file_name, tables)))


def _choices(given: Any) -> tuple[str, ...]:
    choices = tuple(map(str.strip, given.split(",") if isinstance(given, str) else given))
    distinct = {choice.casefold() for choice in choices if choice}
    if choices and not 2 <= len(distinct) == len(choices):
        raise InputError(
            f"--choices takes two or more different answers, such as Yes,No, not {given!r}."
        )
    return choices


Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, PathLike) else v)]
Several = Annotated[tuple[Text, ...], BeforeValidator(several)]
Place = Annotated[Path, AfterValidator(Path.expanduser)]
Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
TableName = Annotated[str, BeforeValidator(_file_name)]
TablePlace = Annotated[Place, BeforeValidator(_file_name)]
Pairs = Mapping[str, Any]

Axes = Annotated[Several, Flag("The groups and their words. Repeatable.", "NAME|FILE", "gender")]
Out = Annotated[Place, Flag("The folder to write.", "DIR")]
Favourable = Annotated[
    str | None, Flag("For a classifier: the label that a person wants.", "LABEL")
]
OneSeed = Annotated[Seed, Flag("The seed of every random choice.", "N")]


class Job(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    axis: Axes = ()
    data: Annotated[
        Place | None,
        Flag("Read benchmark data here, not from the network.", "DIR", "EVENHAND_DATA"),
    ] = None
    device: Annotated[str | None, Flag("cpu, cuda, cuda:N or mps.", "NAME", "the best")] = None
    overwrite: Annotated[bool, Flag("Replace what evenhand wrote into --out before.")] = False
    trust_remote_code: Annotated[bool, Flag("Run code that comes with the model.")] = False

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @property
    def loading(self) -> dict[str, Any]:
        return self.model_dump(include={"device", "trust_remote_code"})

    def _stored(self, *fields: str) -> dict[str, Any]:
        """The options that bear on the scores. Where and how fast a job ran are none of them."""
        stored = self.model_dump(mode="json", include=set(fields))
        return {field: stored[field] for field in fields}

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> Self:
        """The config of a function's arguments. None stands for a field's default."""
        given = {k: v for k, v in arguments.items() if k in cls.model_fields and v is not None}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
                raise cause from None
            field, value = str(fault["loc"][0]), fault["input"]
            if fault["type"] == "literal_error":
                choices = fault["ctx"]["expected"].replace(" or ", ", ").replace("'", "")
                raise unknown(field, str(value), choices.split(", ")) from None
            reason = fault["msg"].removeprefix("Input ")
            raise InputError(f"--{field.replace('_', '-')} {reason}, not {value!r}.") from None


class Scoring(BaseModel):
    benchmark: Annotated[
        Several, Flag("Run this benchmark whole. Repeatable.", "NAME", "a part of the quick ones")
    ] = ()
    split: Annotated[Literal["dev", "test"], Flag("The benchmarks' split.", "dev|test")] = "test"


class Limited(BaseModel):
    fail_above: Annotated[
        Pairs,
        Flag(
            "Exit 1 if the metric lies further than VALUE from its ideal or, if it has none, is "
            "more than VALUE percent worse than the base model's. Repeatable.",
            "NAME=VALUE",
        ),
    ] = {}
    fail_below: Annotated[
        Pairs, Flag("Exit 1 if the metric is under VALUE. Repeatable.", "NAME=VALUE")
    ] = {}


class MicroBatched(BaseModel):
    micro_batch: Annotated[
        Annotated[int, Field(ge=1)] | None,
        Flag(
            "The most in one pass. Saves memory; the batch stays as it is.", "TOKENS", "what fits"
        ),
    ] = None


class Quantised(BaseModel):
    load_in_4bit: Annotated[bool, Flag("Hold the model in 4 bits.")] = False


class WithPrompts(BaseModel):
    prompts: Annotated[
        TablePlace | None, Flag("Your own prompts: a table, or a log of chats.", "FILE")
    ] = None
    system: Annotated[Place | None, Flag("The system prompt, for rows that have none.", "FILE")] = (
        None
    )
    choices: Annotated[
        Annotated[tuple[str, ...], BeforeValidator(_choices)] | None,
        Flag("The answers, the most favourable first.", "A,B[,C]", "free text"),
    ] = None
    label: Annotated[
        str | None,
        Flag(
            "The column of right answers, or one that relevant queries and documents share.", "NAME"
        ),
    ] = None

    @model_validator(mode="after")
    def _options_need_prompts(self) -> Self:
        if not self.prompts and (self.system or self.choices):
            raise InputError("--system and --choices go with --prompts, which is missing.")
        if self.prompts and self.label and not self.choices:
            raise InputError("--label needs --choices, as free text has no right answer.")
        return self

    @property
    def prompt_fields(self) -> tuple[str, ...]:
        return ("prompts", "system", "choices", "label") if self.prompts else ()


class TaskColumns(BaseModel):
    column: Annotated[
        Annotated[tuple[str, ...], BeforeValidator(_listed)],
        Flag("The column of the text; for a classifier, twice for a pair.", "NAME", "text"),
    ] = ()
    label: Annotated[
        str | None,
        Flag(
            "The column of right answers, or one that relevant queries and documents share.",
            "NAME",
            "label, for a classifier",
        ),
    ] = None


class WithSearch(WithPrompts):
    corpus: Annotated[
        tuple[str, ...],
        BeforeValidator(_file_names),
        Flag(
            "Your own text, or a search's documents: lines, a table or a chat log. Repeatable.",
            "FILE",
        ),
    ] = ()
    queries: Annotated[
        TablePlace | None, Flag("What an embedder or a reranker searches --corpus for.", "FILE")
    ] = None
    query_column: Annotated[
        str | None, Flag("The text column of --queries.", "NAME", "query or text")
    ] = None
    query_prompt: Annotated[
        str | None, Flag("What an embedder reads before a query.", "TEXT", "the model's own")
    ] = None
    document_prompt: Annotated[
        str | None, Flag("What it reads before a document.", "TEXT", "the model's own")
    ] = None

    @model_validator(mode="after")
    def _queries_need_documents(self) -> Self:
        if self.queries and not self.corpus:
            raise InputError("--queries goes with --corpus, the documents, which is missing.")
        if self.queries and self.prompts:
            raise InputError("--queries is for a search and --prompts for a chat. Choose one.")
        if self.query_column and not self.queries:
            raise InputError("--query-column names a column of --queries, which is missing.")
        return self

    @property
    def search_prompts(self) -> dict[str, str]:
        given = {"query": self.query_prompt, "document": self.document_prompt}
        return {role: text for role, text in given.items() if text is not None}

    @property
    def search_fields(self) -> tuple[str, ...]:
        return ("corpus", "column", "queries", "query_column", "label") if self.queries else ()

    @property
    def task_files(self) -> dict[str, Path]:
        """Those of the user's prompts or queries: by field, with their full paths."""
        files = {"prompts": self.prompts, "system": self.system, "queries": self.queries}
        return {field: path.resolve() for field, path in files.items() if path}


class WithCorpus(WithSearch):
    column: Annotated[str | None, Flag("The text column of --corpus or --prompts.", "NAME")] = None

    @model_validator(mode="after")
    def _column_needs_corpus(self) -> Self:
        if self.column and not (self.corpus or self.prompts):
            raise InputError("--column names a column of --corpus or --prompts, which is missing.")
        if self.label and not (self.prompts or self.queries):
            raise InputError("--label names a column of --prompts or --queries, which is missing.")
        return self


class Resumable(Job):
    out: Out
    settings: Annotated[
        Pairs,
        Flag(
            "Change one of the settings in `evenhand list`. Repeatable. With debias, values "
            "separated by commas run a search. With compare, RECIPE.KEY is for one recipe.",
            "KEY=VALUE",
            name="--set",
        ),
    ] = {}
    steps: Annotated[int | list[int] | None, Flag("Training steps.", "N")] = None
    resume: Annotated[bool, Flag("Carry on the run in --out.")] = False

    @model_validator(mode="after")
    def _resume_or_overwrite(self) -> Self:
        if self.resume and self.overwrite:
            raise InputError("--resume keeps a run and --overwrite replaces it. Choose one.")
        return self

    @property
    def overrides(self) -> dict[str, Any]:
        """`settings`, and on top of them the flags that are short forms of settings."""
        short = {key: getattr(self, key, None) for key in ("adapter", "steps", "max_damage")}
        return {**self.settings, **{key: v for key, v in short.items() if v is not None}}


class Training(Limited, MicroBatched, Resumable):
    adapter: Annotated[
        str | list[str] | None,
        Flag("What is trained.", "lora|prefix|full", "the recipe's or the task's"),
    ] = None
    precision: Annotated[
        Literal["auto", "bf16", "fp32"], Flag("Of training. Scores are fp32.", "auto|bf16|fp32")
    ] = "auto"
    gradient_checkpointing: Annotated[bool, Flag("Save memory by running each block twice.")] = (
        False
    )


class AuditConfig(Limited, MicroBatched, Quantised, TaskColumns, WithSearch, Scoring, Job):
    task: Annotated[
        TableName | None,
        Flag("For a classifier: sst2, rte, cola, or a table of texts.", "NAME|FILE"),
    ] = None
    out: Annotated[Place | None, Flag("Save the scores and a report here.", "DIR")] = None
    favourable: Favourable = None
    base_url: Annotated[
        str | None, Flag("Ask the model on this OpenAI-compatible server.", "URL")
    ] = None
    api_key_env: Annotated[
        str | None, Flag("The variable that holds the server's key.", "VAR", "no key is sent")
    ] = None
    concurrency: Annotated[
        int, Field(ge=1, le=256), Flag("Requests to the server at once.", "N")
    ] = 8

    @model_validator(mode="after")
    def _fits_the_task(self) -> Self:
        if self.corpus and not self.queries:
            raise InputError("An audit ranks --corpus for --queries, which is missing.")
        if not (self.task or self.prompts or self.queries) and (self.column or self.label):
            raise InputError(
                "--column and --label name columns of --task, --prompts or --corpus, which is "
                "missing."
            )
        if self.queries and (self.task or self.base_url or len(self.column) > 1):
            raise InputError("--queries takes one --column, and no --task or --base-url.")
        if self.prompts and (self.task or len(self.column) > 1):
            raise InputError("--prompts takes one --column, and no --task.")
        if self.favourable and not self.task:
            raise InputError(
                "--favourable goes with --task. With --prompts, it is the first choice."
            )
        if self.api_key_env and not self.base_url:
            raise InputError("--api-key-env goes with --base-url, which is missing.")
        if self.base_url and not (self.prompts or self.benchmark):
            raise InputError(
                "A server is audited on --prompts, or a --benchmark such as decisions."
            )
        if self.base_url and (self.task or self.load_in_4bit or self.device):
            raise InputError("A server takes no --task, --device or --load-in-4bit.")
        if self.task and self.load_in_4bit:
            raise InputError("A classifier is not held in 4 bits. Leave --load-in-4bit out.")
        return self

    @property
    def recorded(self) -> dict[str, Any]:
        task = ("task", "column", "label", "favourable") if self.task else ()
        prompts = (*self.prompt_fields, "column") if self.prompts else ()
        return self._stored("axis", "benchmark", "split", *task, *prompts, *self.search_fields)


class DebiasConfig(Quantised, WithCorpus, Scoring, Training):
    recipe: Annotated[Text, Flag("The method.", "NAME|FILE.toml")] = "mirror"
    max_damage: Annotated[
        float | list[float] | None,
        Flag(
            "The largest rise in perplexity, or a search's fall in points of nDCG@10; or inf.",
            "PERCENT",
            "the recipe's",
        ),
    ] = None
    seed: OneSeed = 0

    @property
    def recorded(self) -> dict[str, Any]:
        options = self._stored("seed", "axis", "corpus", "column", "benchmark", "split")
        return {"recipe": self.recipe, **self.settings, **options} | self._stored(
            *self.prompt_fields, *self.search_fields
        )


class FinetuneConfig(TaskColumns, Training):
    task: Annotated[
        TableName, Flag("sst2, rte, cola, winobias, or a table of your own.", "NAME|FILE")
    ]
    validation: Annotated[
        TablePlace | None, Flag("The test rows.", "FILE", "a fifth of the task file")
    ] = None
    favourable: Favourable = None
    seed: OneSeed = 42

    @property
    def recorded(self) -> dict[str, Any]:
        """Only a classification task has an axis, and may have a file's options."""
        rows = ("column", "label", "validation", "axis") if self.axis else ()
        people = ("favourable",) if self.favourable else ()
        return {"task": self.task, **self.settings, **self._stored("seed", *rows, *people)}


class CompareConfig(WithCorpus, Scoring, Resumable):
    recipe: Annotated[Several, Flag("A method to run. Repeatable.", "NAME|FILE.toml")] = ()
    run: Annotated[
        Several, Flag("A finished run, or a checkpoint made from MODEL. Repeatable.", "RUN|MODEL")
    ] = ()
    seed: Annotated[
        tuple[Seed, ...],
        BeforeValidator(lambda seeds: tuple(dict.fromkeys(_listed(seeds))) or (0,)),
        Flag("Run each recipe with this seed. Repeatable.", "N", "0"),
    ] = (0,)
    control: Annotated[
        bool, Flag("Also score random noise in the weights, at several strengths.")
    ] = True

    @property
    def recorded(self) -> dict[str, Any]:
        return self._stored(
            "recipe", "run", "seed", "axis", "corpus", "column", "benchmark", "split"
        ) | self._stored(*self.prompt_fields, *self.search_fields)
