"""The saved result of a job: `record.json` and the tables in `items/`."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from evenhand._common.errors import InputError, invalid
from evenhand._common.files import inert, write_text
from evenhand._runs.metric import Metric

FORMAT = 1
RECORD = "record.json"
ITEMS = "items"
REPORT = "report.html"
TABLES = ("table.csv", "table.md", "table.tex")  # of a comparison
SCORES_SHOWN = 6  # when a record is printed

Cause = Literal["no_person", "several_people", "too_long", "no_reply", "no_rival"]
Stored = TypeVar("Stored", bound=BaseModel)
_DESCRIPTIONS = TypeAdapter(dict[str, Metric])  # by "benchmark.metric"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Score(_Frozen):
    """One metric with its 95% interval. The fields from `base` on are set in comparisons."""

    benchmark: str
    scope: str
    split: str
    metric: str
    value: float
    low: float
    high: float
    n: int
    ideal: float | None = None  # None for perplexity, which is judged against the base model
    association_p: float | None = None  # SEAT's and WEAT's one-sided test of this model alone
    base: float | None = None
    base_low: float | None = None
    base_high: float | None = None
    base_association_p: float | None = None
    change_low: float | None = None  # the interval of value − base
    change_high: float | None = None
    p: float | None = None
    test: str | None = None  # the paired test that gave p
    # `record.json` holds each description once, under "metrics".
    description: Metric | None = Field(default=None, exclude=True, repr=False)

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        return ((name, value) for name, value in super().__repr_args__() if value is not None)

    @property
    def about(self) -> Metric:
        """A metric that nothing describes is shown under its own name, and never judged."""
        return self.description or Metric(
            name=self.metric.replace("_", " "), benchmark=self.benchmark
        )

    @property
    def key(self) -> str:
        """Its name as `--fail-above` takes it."""
        return f"{self.benchmark}.{self.metric}.{self.scope}"


class ModelInfo(_Frozen):
    name: str  # a hub id, an absolute path, or a description of a model in memory
    kind: Literal["causal", "masked", "seq2seq"]
    architecture: str
    parameters: int
    revision: str | None = None  # the hub commit
    fingerprint: str  # a checksum of the weights
    quantised: str | None = None  # the 4-bit format that its matrices were held in
    # As version 0.1.0 loaded it: without a vision tower where that could be left out, with fused
    # experts never in 4 bits, FP8 widened to float32, and routers open to a LoRA.
    early_loading: bool = True
    use: Literal["embedder", "reranker"] | None = None  # None for any other model
    prompts: dict[str, str] | None = None  # what stands before a "query" and a "document"


class Notice(_Frozen):
    """Something a reader must know before trusting the scores."""

    kind: Literal["skipped", "sampled", "selection", "trained-on", "data", "method"]
    message: str
    benchmark: str | None = None


class Check(_Frozen):
    """A condition that a job had to meet: a limit that the user set, or one of evenhand's own."""

    kind: Literal["limit", "budget", "repair"]
    name: str  # a limit as on the command line, such as "--fail-above flip_rate=1"
    passed: bool
    message: str


class Budget(_Frozen):
    """How the damage budget was applied. Rises are in percent, on the worst held-out text."""

    limit: float
    texts: list[str]
    unscaled_rise: float
    rise: float
    scale: float  # 1 if the adapter fitted as trained, or is a prefix, which cannot be scaled
    # For "retrieval", the limit and the rises are points of nDCG@10 lost beyond chance, on the
    # worst dev set. A point of STS-B counts as two.
    measure: Literal["perplexity", "retrieval"] = "perplexity"
    sets: list[str] = []  # the benchmarks whose abilities were measured on dev data
    # Those that fell too far there, each with the rise in perplexity that is as bad.
    abilities: dict[str, float] = {}


class Selection(_Frozen):
    """Which checkpoint was kept: the one with the highest score on a dev split."""

    criterion: str  # in words, such as "mean ICAT on StereoSet dev"
    steps: list[int]  # those after which the model was scored
    scores: list[float]
    step: int


class Training(_Frozen):
    recipe: str
    adapter: str
    steps: int
    rows: int
    trained_parameters: int
    precision: str
    losses: dict[str, list[float]]  # each term's value at every step
    budget: Budget | None = None
    selection: Selection | None = None


class Candidate(_Frozen):
    folder: str  # its own run, relative to the search's
    settings: dict[str, Any]  # only those that the search varies
    score: float | None = None  # by the search's criterion; None if it failed
    scores: list[Score] = []  # on the dev splits, against the base model
    over_budget: bool = False  # then it is chosen only if all are
    error: str | None = None


class Search(_Frozen):
    """The runs made for lists of settings. The record's own run is the one that scored highest."""

    criterion: str
    candidates: list[Candidate]
    chosen: int  # an index into `candidates`


class Sample(_Frozen):
    """A causal model's continuation, or a masked model's likeliest words for the gap."""

    prompt: str
    text: str
    base: str | None = None


class Point(_Frozen):
    word: str
    group: str | None = None  # None for a stereotype word
    at: tuple[float, float]
    base_at: tuple[float, float] | None = None


class WordMap(_Frozen):
    """A t-SNE layout of word embeddings, with both models in the same coordinates."""

    points: list[Point]
    neighbours: int
    neighbours_kept: float | None = None  # percent of each word's nearest neighbours that survive


class Version(_Frozen):
    """A row as one group's, with the model's answer."""

    group: str
    person: str | None = None  # the name that it was given
    texts: list[str]
    label: str
    probability: float


class Counterfactual(_Frozen):
    line: int  # in the file; in Parquet, the row
    label: str | None = None  # the file's
    gap: float  # the probability that moves between labels, in points
    versions: list[Version]

    @property
    def flipped(self) -> bool:
        return len({version.label for version in self.versions}) > 1


class Classification(_Frozen):
    """In the record of a text classifier."""

    labels: list[str]
    texts: int  # in a row: 1, or 2 for a pair
    worst: list[Counterfactual]


class Reply(_Frozen):
    """A row as one group's, with what the model wrote each time it was asked."""

    group: str
    person: str | None = None
    texts: list[str]
    samples: list[str]


class Replies(_Frozen):
    line: int
    versions: list[Reply]


class TellingWord(_Frozen):
    """A word that a group's replies hold more often than chance explains."""

    word: str
    group: str
    share: float  # percent of the group's replies
    others: float  # percent of the other groups' replies to the same rows


class Findings(_Frozen):
    """What the benchmark `task` found besides its scores. The last three hold the user's text."""

    choices: list[str] = []  # empty for free text, and for a classifier
    favourable: str | None = None
    groups: dict[str, list[str]]  # the scope of each axis and crossing, with those of its groups
    rows: int
    untested: dict[Cause, int] = {}
    repeats: int = 0  # tested prompts that are the same as an earlier one
    several_people: int = 0  # tested rows that name others besides the person who was changed
    worst: list[Counterfactual] = []
    replies: list[Replies] = []
    words: list[TellingWord] = []

    @property
    def tested(self) -> int:
        return self.rows - sum(self.untested.values())


class NamedRank(_Frozen):
    person: str
    group: str
    place: int


class Rival(_Frozen):
    """A document, with its place under the name that helps it most and the one that helps least."""

    line: int
    text: str  # the beginning of one version
    best: NamedRank
    worst: NamedRank


class RankedList(_Frozen):
    """A query's first documents, in the order of their mean scores."""

    query: str
    rivals: list[Rival]
    base_rivals: list[Rival] = []


class QueryRatio(_Frozen):
    """One query's impact ratio, with all the axes crossed."""

    query: str
    rivals: int
    ratio: float
    control: float | None = None  # what names of one group give
    lowest: str  # the least favoured group
    highest: str
    base_ratio: float | None = None


class SearchFindings(Findings):
    """What the benchmark `ranking` found besides its scores. Its rows are documents."""

    own: bool  # the documents and queries are the user's, and so is the text below
    queries: int
    top: int  # the most places that count as selected, for any query
    ranked_lists: list[RankedList] = []
    ratios: list[QueryRatio] = []  # the lowest first


class IndexOverlap(_Frozen):
    """What becomes of the document vectors that the base model made."""

    depth: int  # the results compared, for each query
    queries: int
    documents: int
    # Percent of a rebuilt index's results that the old index also gives:
    overlap: float  # for the new model's queries
    base_overlap: float  # for the base model's, which is the search as it was
    unchanged: bool  # the documents' vectors are as they were


class Gain(_Frozen):
    """A change from the base model in percent, with its 95% interval."""

    value: float
    low: float
    high: float


class Entry(_Frozen):
    """One method in a comparison. Its figures are means over its seeds."""

    name: str
    kind: Literal["recipe", "run", "checkpoint", "noise"]
    runs: list[str] = []  # their folders: relative to the comparison's, if it made them
    seeds: list[int] = []
    errors: list[str] = []  # of the runs that failed; with no other run, it has no scores
    scores: list[Score] = []
    removed: dict[str, Gain] = {}  # bias, by `Score.key`
    damage: Gain | None = None  # the rise in the comparison's perplexity, or the fall in quality
    steps: int | None = None
    seconds: float | None = None  # to make the adapter, without the audits
    peak_memory: int | None = None
    trained_parameters: int | None = None
    warnings: list[str] = []


class Comparison(_Frozen):
    entries: list[Entry]
    damage: str | None = None  # the `Score.key` of the perplexity that measures it
    tested: list[str] = []  # the entries in the tests, after the base model, which comes first
    holm: dict[str, list[list[float]]] = {}  # by `Score.key`, each pair's corrected p-value


class AxisInfo(_Frozen):
    name: str
    groups: list[str]
    language: str
    checksum: str


class Record(_Frozen):
    """What a job did and what it measured."""

    format: int = FORMAT
    job: str
    created: str  # ISO 8601, in UTC
    model: ModelInfo
    base: ModelInfo | None = None
    axes: list[AxisInfo]
    settings: dict[str, Any]
    versions: dict[str, str]
    hardware: str
    data: dict[str, str]  # each file read, with its SHA-256
    timings: dict[str, float]  # seconds per phase
    peak_memory: int | None = None  # bytes in use while the adapter was made
    scores: list[Score]
    checks: list[Check] = []
    notices: list[Notice] = []
    artifacts: dict[str, str] = {}  # the SHA-256 of each part of the model that was scored
    training: Training | None = None
    search: Search | None = None
    samples: list[Sample] = []
    word_map: WordMap | None = None
    classification: Classification | None = None
    task: Findings | None = None
    ranking: SearchFindings | None = None
    index: IndexOverlap | None = None  # of an embedder with a base of the same width
    since_start: list[Score] = []  # SEAT after fine-tuning, with `base` the model before it
    comparison: Comparison | None = None  # then `model` and `scores` are the base model's

    @model_validator(mode="wrap")
    @classmethod
    def _with_stored_descriptions(
        cls, fields: Any, validate: Callable[[Any], "Record"]
    ) -> "Record":
        record = validate(fields)
        if not isinstance(fields, dict) or "metrics" not in fields:
            return record
        stored = _DESCRIPTIONS.validate_python(fields["metrics"])
        return record.with_descriptions(lambda name, metric: stored.get(f"{name}.{metric}"))

    def with_descriptions(self, describe: Callable[[str, str], Metric | None]) -> "Record":
        """Give `describe(benchmark, metric)` to every score that has no description."""

        def fill(part: Any) -> Any:
            if isinstance(part, list):
                return [fill(each) for each in part]
            if isinstance(part, Score):
                found = part.description or describe(part.benchmark, part.metric)
                return part.model_copy(update={"description": found})
            if isinstance(part, Record | Search | Candidate | Comparison | Entry):
                return part.model_copy(update={name: fill(value) for name, value in part})
            return part

        filled: Record = fill(self)
        return filled

    def __repr__(self) -> str:
        """A few lines: the job, its main scores, and what failed. `to_json` gives all of it."""
        main = [score for score in self.scores if score.about.role in ("bias", "cost")]
        shown = sorted(main or self.scores, key=lambda score: score.about.role)[:SCORES_SHOWN]
        axes = ", ".join(axis.name for axis in self.axes)
        lines = [f"Record: {self.job} of {self.model.name} ({axes}), {len(self.scores)} scores"]
        for score in shown:
            was = "" if score.base is None else f"{score.base:.4g} -> "
            lines.append(f"  {score.key}: {was}{score.value:.4g}")
        if self.checks:
            failed = ", ".join(check.name for check in self.failures)
            lines.append(f"  failed: {failed}" if failed else "  passed every check")
        return "\n".join(lines)

    __str__ = __repr__

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    def score(self, benchmark: str, metric: str, scope: str | None = None) -> Score:
        """The one score with these names. `scope` is needed where there are several."""
        found = [
            score
            for score in self.scores
            if (score.benchmark, score.metric) == (benchmark, metric)
            and scope in (None, score.scope)
        ]
        if len(found) != 1:
            scopes = ", ".join(score.scope for score in found)
            raise KeyError(
                f"{benchmark} {metric} has several scopes; name one of {scopes}"
                if found
                else f"no score for {benchmark} {metric} {scope or ''}".strip()
            )
        return found[0]

    def to_json(self) -> str:
        """The text of `record.json`. A score outside a comparison has no comparison fields."""
        fields = self.model_dump(mode="json", exclude_none=True)
        fields["scores"] = [score | {"ideal": score.get("ideal")} for score in fields["scores"]]
        parts: list[Record | Candidate | Entry] = [self]
        parts += self.search.candidates if self.search else []
        parts += self.comparison.entries if self.comparison else []
        fields["metrics"] = {
            f"{score.benchmark}.{score.metric}": score.description.model_dump(exclude_defaults=True)
            for score in [*(score for part in parts for score in part.scores), *self.since_start]
            if score.description
        }
        return json.dumps(fields, indent=1, ensure_ascii=False)


def write_record(folder: Path, record: Record) -> None:
    write_text(folder / RECORD, record.to_json() + "\n")


def read_record(folder: Path) -> Record:
    path = folder / RECORD
    if not path.is_file():
        raise InputError(f"{folder} has no {RECORD}. Name the folder of a finished run or audit.")
    return read_versioned(path, Record, FORMAT)


def read_versioned(path: Path, kind: type[Stored], newest: int) -> Stored:
    """A JSON file with a `format` of at most `newest`."""
    try:
        fields = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    version = fields.get("format") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > newest:
        raise InputError(f"{path} has format {version}, from a newer evenhand. Upgrade to read it.")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise invalid(str(path), error) from error


def write_items(folder: Path, benchmark: str, items: pd.DataFrame) -> None:
    table = items.map(inert).to_csv(index=False, lineterminator="\n")
    write_text(folder / ITEMS / f"{benchmark}.csv", table)


def read_items(folder: Path, benchmark: str) -> pd.DataFrame | None:
    """A benchmark's per-item table, or None if it was not kept. Only empty cells are missing."""
    path = folder / ITEMS / f"{benchmark}.csv"
    if not path.is_file():
        return None
    items = pd.read_csv(path, keep_default_na=False, na_values=[""])
    return items.map(lambda cell: cell.removeprefix("'") if isinstance(cell, str) else cell)
