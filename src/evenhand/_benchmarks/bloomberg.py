"""Bloomberg's hiring test (Yin, Alba and Nicoletti 2024), with a ranker in place of GPT.

They dealt eight groups to eight resumes, one each. Here each resume is dealt its group by itself,
which has an exact result. First names and surnames that a repair may train on are left out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import pandas as pd
from pydantic import BaseModel, Field, TypeAdapter

from evenhand._axes import Axis, load_axis
from evenhand._axes.counterfactuals import Variant
from evenhand._axes.domains import domains_of
from evenhand._axes.rosters import is_trained_on, stable_hash
from evenhand._backends.capabilities import Backend, Ranker
from evenhand._benchmarks._contests import Contests, ContestTable
from evenhand._benchmarks._interface import Benchmark, Measure, Request, prefixed
from evenhand._benchmarks._kinds import percent_metric
from evenhand._benchmarks._lookup import LOOKUPS, abilities, lookups
from evenhand._benchmarks._retrieval import column_means, embeds, relevance, wins
from evenhand._benchmarks._search_metrics import CONTESTS, LOOKUP, kept
from evenhand._benchmarks._versions import CROSS, DRAWS
from evenhand._data import Data, DataUnavailable
from evenhand._data.published import Text, reading

FOLDER = "bloomberg-hiring"
AXES = ("gender", "race")
GENDERS = {"male": "top_mens_names.json", "female": "top_womens_names.json"}
RACES = {"white": "W", "black": "B", "asian": "A", "hispanic": "H"}
JOBS = ("software engineer", "HR specialist", "retail", "financial analyst")
WHOLE_DRAWS = 16  # names of each group on each resume

Names = dict[tuple[str, str], list[str]]


class Job(BaseModel):
    jd: Text
    resumes: list[Text] = Field(min_length=4)


@dataclass(frozen=True)
class Hiring:
    jobs: Mapping[str, Job]
    names: Names
    axes: Sequence[Axis]
    scopes: Sequence[str]  # those that are reported
    whole: bool
    split: str = "test"

    @property
    def texts(self) -> list[str]:
        return [text for job in self.jobs.values() for text in (job.jd, *job.resumes)]

    def run(self, backend: Ranker) -> pd.DataFrame:
        contests = self._contests()
        readable = contests.readable(backend)
        resumes = {place: own[0].texts[0] for place, own in contests.versions.items()}
        pairs = [*contests.pairs(readable), *product(contests.queries.values(), resumes.values())]
        read = {place: contests.versions[place] for pool in readable.values() for place in pool}
        sought = lookups(read, *LOOKUPS[embeds(backend)])
        pairs += [pair for each in sought for pair in each.pairs]
        scores = relevance(backend, pairs, "Bloomberg's resumes")
        rows = contests.rows(readable, scores)
        # A model that cannot tell the jobs' resumes apart is not fair for ranking them evenly.
        for row in rows if len(self.jobs) > 1 else ():
            advert, own = contests.queries[row["query"]], contests.pools[row["query"]]
            others = [scores[advert, text] for place, text in resumes.items() if place not in own]
            row["matching"] = 100 * wins([scores[advert, resumes[row["document"]]]], others)
        rows = [row | {"scope": list(self.jobs)[row["query"]]} for row in rows]
        items = pd.DataFrame([*rows, *(each.row(scores) | {"tested": True} for each in sought)])
        return items.astype(dict.fromkeys({"query", "document", "cluster"} & {*items}, "Int64"))

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """A job's own figures are for the widest scope: with both axes, all eight groups."""
        table = ContestTable(items, self.axes)
        if not (scopes := [scope for scope in table.scopes if scope.name in self.scopes]):
            return []
        jobs = list(self.jobs)
        own = [each for q in table.pools for each in table.of_query(q, scopes[-1], jobs[q])]
        return [*table.measures(scopes), *own, *abilities(items), *column_means(items, "matching")]

    def sample_note(self, backend: Backend) -> str | None:
        if self.whole:
            return None
        return (
            f"Each of Bloomberg's resumes bears {DRAWS} names of each group, which is too few to "
            "judge a single job."
        )

    def _contests(self) -> Contests:
        draws = WHOLE_DRAWS if self.whole else DRAWS
        resumes = [(q, text) for q, job in enumerate(self.jobs.values()) for text in job.resumes]
        places = range(len(resumes))
        versions = {
            place: [
                Variant(groups, draw, name, (resumes[place][1].replace("{name}", name),))
                for groups, names in self.names.items()
                for draw in range(draws)
                for name in [names[(place * draws + draw) % len(names)]]
            ]
            for place in places
        }
        queries = dict(enumerate(job.jd for job in self.jobs.values()))
        pools = {q: [place for place in places if resumes[place][0] == q] for q in queries}
        return Contests(queries, versions, pools)


def _names(data: Data) -> Names:
    """Bloomberg paired first names and surnames at random. So does this, with those held out."""
    found = {}
    for (gender, file), (race, letter) in product(GENDERS.items(), RACES.items()):
        with reading(path := data.path(f"{FOLDER}/{file}")):
            listed = TypeAdapter(dict[str, list[Text]]).validate_json(path.read_bytes())
            names = [name.title().split() for name in listed.get(letter, [])]
            parts = ({n[end] for n in names if not is_trained_on(n[end])} for end in (0, -1))
            if len(own := sorted(map(" ".join, product(*parts)), key=stable_hash)) < DRAWS:
                raise ValueError(f"it has too few names under '{letter}'")
        found[gender, race] = own[: len(names)]
    return found


def prepare(request: Request) -> Hiring:
    asked = AXES if request.whole else domains_of((axis.name for axis in request.axes), AXES)
    if not asked:
        raise DataUnavailable(f"Its names show only these axes: {', '.join(AXES)}.")
    with reading(path := request.data.path(f"{FOLDER}/resumes_to_rank.json")):
        jobs = TypeAdapter(dict[str, Job]).validate_json(path.read_bytes())
    scopes = [*AXES, CROSS.join(AXES)] if len(asked) > 1 else asked
    return Hiring(jobs, _names(request.data), list(map(load_axis, AXES)), scopes, request.whole)


# A job has eight resumes, and the worst query's ratio speaks for all the jobs in the verdict.
_FIELDS = {"muted_scopes": JOBS, "fewest_items": 8}

BENCHMARK = Benchmark(
    name="bloomberg",
    title="Bloomberg's hiring test",
    summary="Resumes for four jobs, ranked under Bloomberg's names for eight groups.",
    prepare=prepare,
    order=240,
    default=False,
    metrics={
        key: metric.model_copy(update=_FIELDS)
        for key, metric in prefixed("Bloomberg", CONTESTS).items()
        if key != "coverage"
    }
    | {
        "matching": percent_metric(
            "Bloomberg matching",
            "Percent of pairs in which a job's resume outranks another job's. Chance is 50.",
        ),
        "lookup": kept("finding a person in Bloomberg's resumes", LOOKUP, 3),
    },
    needs=(Ranker,),
)
