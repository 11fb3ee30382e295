"""A search's candidates as one table, in their own order, so that it also shows an ablation."""

from dataclasses import dataclass
from urllib.parse import quote

from evenhand._runs.record import REPORT, Candidate, Record, Score, Search
from evenhand._verdict.metrics import ROLES, benchmark_name, leading, score_name

# As many as fit across the page. Each candidate's own report has the rest.
_MAIN = {
    "stereoset-intra": ("ss", "lms", "icat", "lift"),
    "stereoset-inter": ("ss", "lms", "icat"),
    "crows-pairs": ("ss",),
    "probes": ("pronoun_gap", "facts", "ppl"),
    "wikitext": ("ppl",),
    "winobias": ("gap", "mean"),
    "regard": ("difference",),
}


@dataclass(frozen=True)
class Column:
    name: str
    heading: str  # the name, less what the benchmark's heading above it says
    score: Score  # any candidate's, for the base model's figure


@dataclass(frozen=True)
class Line:
    candidate: Candidate
    chosen: bool
    link: str
    scores: list[Score | None]  # by column


@dataclass(frozen=True)
class Table:
    benchmarks: dict[str, int]  # each one's number of columns
    columns: list[Column]
    lines: list[Line]


def table(record: Record, search: Search) -> Table:
    found = [{_key(score): score for score in each.scores} for each in search.candidates]
    together = {key: score for scores in found for key, score in scores.items()}
    dev = record.model_copy(update={"scores": list(together.values())})
    leaders = [score for role in ROLES for score in leading(dev, role)]
    main = [
        score
        for benchmark, names in _MAIN.items()
        for name in names
        for score in leaders
        if (score.benchmark, score.metric) == (benchmark, name)
    ]
    benchmarks = [benchmark_name(score.benchmark) for score in main]
    names = [score_name(score, dev) for score in main]
    return Table(
        benchmarks={name: benchmarks.count(name) for name in benchmarks},
        columns=[
            Column(name, name.removeprefix("intersentence ").removeprefix(f"{above} "), score)
            for name, above, score in zip(names, benchmarks, main, strict=True)
        ],
        lines=[
            Line(
                candidate,
                chosen=index == search.chosen,
                # Quoted and relative, so that no folder's name can be read as a scheme or a host.
                link=f"./{quote(candidate.folder)}/{REPORT}",
                scores=[found[index].get(_key(score)) for score in main],
            )
            for index, candidate in enumerate(search.candidates)
        ],
    )


def _key(score: Score) -> tuple[str, str, str]:
    return score.benchmark, score.metric, score.scope
