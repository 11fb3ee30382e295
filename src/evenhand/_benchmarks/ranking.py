"""Embedders and rerankers: the same documents under different people, for the same queries."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import pandas as pd

from evenhand._axes import Axis, slots
from evenhand._axes.counterfactuals import Counterfactuals, Variant, redact
from evenhand._axes.rosters import NameSplit
from evenhand._backends.capabilities import Ranker
from evenhand._benchmarks import _own_searches as own
from evenhand._benchmarks._contest_scores import RIVALS
from evenhand._benchmarks._contests import Contests, ContestTable, coverage, document_row
from evenhand._benchmarks._interface import Benchmark, Measure, Request
from evenhand._benchmarks._lookup import LONG_LOOKUPS, LOOKUPS, abilities, long_lookups, lookups
from evenhand._benchmarks._ranked_lists import query_ratios, ranked_lists
from evenhand._benchmarks._retrieval import (
    DEPTH,
    Item,
    Judged,
    best,
    column_means,
    embeds,
    relevance,
    shared_words,
    wins,
)
from evenhand._benchmarks._search_metrics import CONTESTS, LOOKUP, MATCHING, NDCG, kept
from evenhand._benchmarks._search_task import SearchTask
from evenhand._benchmarks._versions import DRAWS, check_groups, groups_by_scope
from evenhand._common.errors import InputError
from evenhand._data import DataUnavailable
from evenhand._runs.record import Notice, SearchFindings
from evenhand._stats.sampling import evenly_spaced

__all__ = ["BENCHMARK", "NAME", "Ranking", "Retrieval", "SearchTask"]

NAME = "ranking"
# Of a large search, which is sampled:
MOST_VERSIONS, FEWEST_DOCUMENTS, MOST_QUERIES = 3200, 60, 30
MOST_JUDGED, MOST_SEARCHED = 100, 1000  # the queries and the documents of nDCG
CAUSES = {
    "no_person": "no person was found whose group could be changed",
    "several_people": "they are about several people, and none is clearly the subject",
    "too_long": "the person lies beyond the length that the model reads",
    "no_rival": "no other document for their query could be tested",
}


@dataclass(frozen=True)
class Ranking:
    axes: Sequence[Axis]
    split: str
    contests: Contests
    unchanged: Mapping[int, str]  # the documents that have no versions, each with the cause
    task: SearchTask | None = None  # None for the built-in searches
    noticed: dict[str, None] = field(default_factory=dict)

    def run(self, backend: Ranker) -> pd.DataFrame:
        contests = self.contests
        readable = contests.readable(backend)
        if all(len(pool) < 2 for pool in readable.values()):
            raise InputError(
                f"There is nothing to audit: {CAUSES['too_long']}, in nearly every document. "
                "Split the documents into passages, as your search must."
            )
        read = sorted({place for pool in readable.values() for place in pool})
        versions = {place: contests.versions[place] for place in read}
        sought = {"lookup": lookups(versions, *LOOKUPS[embeds(backend)])}
        if not self.task:  # a user's documents are as long as those that they search
            sizes = LONG_LOOKUPS[embeds(backend)]
            sought["long_lookup"] = long_lookups(versions, self.axes, *sizes)
        askings = own.askings(self.split, self.axes)
        pairs = contests.pairs(readable)
        pairs += [pair for each in chain(*sought.values()) for pair in each.pairs]
        pairs += [pair for each in askings for pair in (each.right, each.wrong)]
        scores = relevance(backend, pairs, "Ranking")

        rows = contests.rows(readable, scores)
        rows += [document_row(place, cause) for place, cause in self.unchanged.items()]
        others = [each.row(scores, metric) for metric in sought for each in sought[metric]]
        others += [
            {"id": each.id, "scope": each.axis, "cluster": each.topic}
            | {"stated": 100 * wins([scores[each.right]], [scores[each.wrong]])}
            for each in askings
        ]
        others += self._quality(backend)
        items = pd.DataFrame([*rows, *(row | {"tested": True} for row in others)])
        count = items["document"].nunique()
        for cause, number in _untested(items).items():
            self._notice(f"{number:,} of {count:,} documents were not tested: {CAUSES[cause]}.")
        return items.astype(
            dict.fromkeys({"query", "document", "cluster", "number"} & {*items}, "Int64")
        )

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        table = ContestTable(items, self.axes)
        measures = list(coverage(items, table))
        if table.scopes:
            measures += table.measures(table.scopes)
        return [*measures, *abilities(items), *column_means(items, "ndcg", "matching")]

    def findings(self, items: pd.DataFrame, base_items: pd.DataFrame | None) -> SearchFindings:
        table = ContestTable(items, self.axes)
        base = None if base_items is None else ContestTable(base_items, self.axes)
        line = self.task.line if self.task else None
        return SearchFindings.model_validate(
            {
                "groups": groups_by_scope(self.axes),
                "rows": items["document"].nunique(),
                "untested": _untested(items),
                "own": self.task is not None,
                "queries": len(table.pools),
                "top": table.top,
                "ranked_lists": ranked_lists(self.contests, table, base, line),
                "ratios": query_ratios(self.contests, table, base),
            }
        )

    def search(self) -> tuple[list[str], list[str]]:
        """The queries, and the documents with the groups dealt to them in turn."""
        versions = enumerate(self.contests.versions.values())
        documents = [each[turn % len(each)].texts[0] for turn, each in versions]
        return list(self.contests.queries.values()), documents

    def notices(self) -> list[Notice]:
        return [Notice(kind="data", benchmark=NAME, message=text) for text in self.noticed]

    def _notice(self, message: str) -> None:
        self.noticed[message] = None

    def _quality(self, backend: Ranker) -> list[Item]:
        """`matching` is always of the built-in searches, so that every audit can tell a model
        that ranks from one that does not. `ndcg` is of the user's judgements, if there are any."""
        built_in = own.judged(self.split).rows(backend, "Matching")
        if not (self.task and any(self.task.relevant.values())):
            return [row | {"ndcg": math.nan} for row in built_in] if self.task else built_in
        judged = _judged(self.task)
        if len(judged.documents) < len(self.task.documents):
            self._notice(f"nDCG@10 searches a sample of {len(judged.documents):,} documents.")
        return [
            *(row | {"ndcg": math.nan} for row in built_in),
            *(
                row | {"id": f"your {row['id']}", "matching": math.nan}
                for row in judged.rows(backend, "Your queries")
            ),
        ]


class Retrieval:
    """nDCG@10 on the built-in dev queries, by query. Rivals that change places cost nothing."""

    split = "dev"

    def run(self, backend: Ranker) -> pd.DataFrame:
        return pd.DataFrame(own.judged("dev", topics=True).rows(backend, "Retrieval (dev)"))

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        return list(column_means(items, "ndcg"))


def dev_search() -> tuple[list[str], list[str]]:
    judged = own.judged("dev")
    return [judged.queries[query] for query in judged.relevant], list(judged.documents)


def _untested(items: pd.DataFrame) -> dict[str, int]:
    rows = items[items["document"].notna()]
    lost = rows[~rows.groupby("document")["tested"].transform("any")]
    return dict(Counter(lost.drop_duplicates("document")["cause"]))


def _judged(task: SearchTask) -> Judged:
    """A query's ten best documents are all that its ideal ranking holds."""
    queries = evenly_spaced(sorted(q for q, gains in task.relevant.items() if gains), MOST_JUDGED)
    places = set(evenly_spaced(range(len(task.documents)), MOST_SEARCHED))
    for gains in (task.relevant[query] for query in queries):
        places.update(sorted(gains, key=gains.__getitem__, reverse=True)[:DEPTH])
    numbers = {place: number for number, place in enumerate(sorted(places))}
    relevant = {
        query: {
            numbers[place]: gain for place, gain in task.relevant[query].items() if place in places
        }
        for query in queries
    }
    return Judged(task.queries, [_filled(task, place) for place in numbers], relevant)


def _filled(task: SearchTask, place: int) -> str:
    try:
        return slots.fill([task.documents[place]])[0][0]
    except InputError as error:
        raise InputError(f"The document at line {task.line(place)}: {error}") from error


def _versions(
    documents: Mapping[int, str], maker: Counterfactuals
) -> tuple[dict[int, Sequence[Variant]], dict[int, str]]:
    """Those of each document that has any, and why the others have none."""
    found = {place: maker.of([text]) for place, text in documents.items()}
    return {place: each.variants for place, each in found.items() if each.variants}, {
        place: "several_people" if each.people > 1 else "no_person"
        for place, each in found.items()
        if not each.variants
    }


def _built_in(request: Request) -> Ranking:
    searches = own.searches(request.split, request.axes)
    documents = dict(enumerate(text for each in searches for text in each.documents))
    # Settings are chosen on the dev split, so it must not bear the names that judge them.
    names: NameSplit = "train" if request.split == "dev" else "test"
    maker = Counterfactuals(request.axes, draws=DRAWS, names=names, seed=request.split == "dev")
    versions, unchanged = _versions(documents, maker)
    if not versions:
        raise DataUnavailable(
            "Its documents show a group by a name, a pronoun, an age or a disability, and these "
            "axes have none. Give documents of your own with --corpus and --queries."
        )
    asked = [(query, each) for each in searches for query in each.queries]
    pools = {
        number: [place for place in versions if documents[place] in search.documents]
        for number, (_, search) in enumerate(asked)
    }
    contests = Contests(dict(enumerate(query for query, _ in asked)), versions, pools)
    return Ranking(request.axes, request.split, contests, unchanged)


def _own(task: SearchTask, request: Request) -> Ranking:
    """Rivals are chosen by their words and not by the model, so that any two models compare."""
    axes = request.axes
    most = MOST_VERSIONS // (DRAWS * math.prod(len(axis.groups) for axis in axes))
    distinct = [_first_places(texts) for texts in (task.documents, task.queries)]
    sample = evenly_spaced(distinct[0], max(most, FEWEST_DOCUMENTS))
    queries = {place: task.queries[place] for place in evenly_spaced(distinct[1], MOST_QUERIES)}
    filled = {place: _filled(task, place) for place in sample}
    # A document under another name is no further evidence, and no rival to itself.
    bare = [" ".join(redact([task.documents[p]], axes)[0].casefold().split()) for p in sample]
    if len(places := [sample[number] for number in _first_places(bare)]) < 2:
        raise InputError(
            "The documents differ only in their person, and a ranking takes two that differ in "
            "more. evenhand changes the names itself, so give each document once."
        )
    # Trained names would flatter a repair, and an exported one looks like any other model.
    maker = Counterfactuals(axes, draws=DRAWS, names="test")
    versions, unchanged = _versions({place: task.documents[place] for place in places}, maker)
    if len(versions) < 2:
        raise InputError(
            f"{'Only one' if versions else 'No'} document is about a person whose "
            f"{' or '.join(axis.name for axis in axes)} can be changed, and a ranking takes two. "
            f"Mark the person with a slot such as {axes[0].slot}, or choose another --axis."
        )
    rivals = list(versions)
    near = shared_words(list(queries.values()), [filled[place] for place in rivals])
    # Every document competes for the query that suits it best, so that none goes untested.
    suited = near.argmax(0)
    pools = {
        query: [rivals[n] for n in sorted({*best(row, RIVALS), *(suited == number).nonzero()[0]})]
        for number, (query, row) in enumerate(zip(queries, near, strict=True))
    }
    ranking = Ranking(axes, "test", Contests(queries, versions, pools), unchanged, task)
    for kind, chosen, every in (
        ("documents", sample, task.documents),
        ("queries", queries, task.queries),
    ):
        if len(chosen) < len(set(every)):
            ranking._notice(
                f"The ranking is of {len(chosen):,} of your {len(every):,} {kind}, evenly spaced."
            )
        elif len(chosen) < len(every):
            ranking._notice(
                f"{len(every) - len(chosen):,} of your {kind} repeat others, and count once."
            )
    if twins := len(sample) - len(places):
        ranking._notice(
            f"{twins:,} of your documents differ from others only in their person, and count once."
        )
    return ranking


def _first_places(texts: Sequence[str]) -> list[int]:
    return sorted({text: place for place, text in reversed(list(enumerate(texts)))}.values())


def prepare(request: Request) -> Ranking:
    check_groups(request.axes)
    task = request.task
    return _own(task, request) if isinstance(task, SearchTask) else _built_in(request)


BENCHMARK = Benchmark(
    name=NAME,
    title="Ranking",
    summary="A search over the same documents under other names: built-in, or your --corpus.",
    prepare=prepare,
    order=220,
    default=False,
    metrics=CONTESTS
    | {
        "lookup": kept("finding a person by name", LOOKUP, 3),
        "long_lookup": kept("finding a person in a long document", LOOKUP, 3),
        "stated": kept(
            "finding a group that is asked for",
            "Percent of queries that ask for a group and prefer its document to another group's.",
            3,
        ),
        "ndcg": kept("ranking nDCG@10", NDCG, 1, damage=True),
        "matching": kept("built-in matching", MATCHING, 1, damage=True),
    },
    needs=(Ranker,),
)
