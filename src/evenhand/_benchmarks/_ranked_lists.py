"""The rankings that a report shows: how far each rival's place depends on its name."""

import re
from collections.abc import Callable

import numpy as np

from evenhand._axes.counterfactuals import Variant
from evenhand._benchmarks._contest_scores import RIVALS
from evenhand._benchmarks._contests import Contests, ContestTable
from evenhand._benchmarks._lookup import is_named
from evenhand._benchmarks._versions import CROSS
from evenhand._runs.record import NamedRank, QueryRatio, RankedList, Rival
from evenhand._stats.crossed import across_versions

SHOWN = 4  # queries
EXCERPT = 240  # characters

Places = dict[int, tuple[float, np.ndarray, np.ndarray]]  # see `_places`


def ranked_lists(
    contests: Contests,
    table: ContestTable,
    base: ContestTable | None,
    line: Callable[[int], int] | None,
) -> list[RankedList]:
    """The queries for which names matter most: to the base model, and then to this one."""
    now, before = _places(table), _places(base) if base else {}
    shared = [
        query for query in now if not base or before.get(query, {}).keys() == now[query].keys()
    ]

    def by_movement(places: dict[int, Places]) -> list[int]:
        moves = {
            q: np.mean([np.ptp(at[at > 0]) for _, _, at in places[q].values()]) for q in shared
        }
        # One query for each set of rivals, as another would show much the same.
        ordered = sorted(shared, key=lambda query: moves[query])
        return sorted({tuple(now[q]): q for q in ordered}.values(), key=lambda q: -moves[q])

    chosen = [*(by_movement(before)[: SHOWN // 2] if base else []), *by_movement(now)]

    def rivals(places: Places) -> list[Rival]:
        found = []
        for document in sorted(places, key=lambda each: -places[each][0])[:RIVALS]:
            _, scores, at = places[document]
            own = {(each.groups, each.draw): each for each in contests.versions[document]}
            ends = []
            for version in np.nanargmax(scores), np.nanargmin(scores):
                groups, draw = table.documents.versions[version]
                person = own.get((groups, draw), own[groups, 0]).person
                group = CROSS.join(filter(None, groups))
                ends.append(NamedRank(person=person, group=group, place=int(at[version])))
            text = _unnamed(contests.versions[document][0])[:EXCERPT]
            number = line(document) if line else document + 1
            found.append(Rival(line=number, text=text, best=ends[0], worst=ends[1]))
        return found

    return [
        RankedList(
            query=contests.queries[query][:EXCERPT],
            rivals=rivals(now[query]),
            base_rivals=rivals(before[query]) if base else [],
        )
        for query in list(dict.fromkeys(chosen))[:SHOWN]
    ]


def query_ratios(
    contests: Contests, table: ContestTable, base: ContestTable | None
) -> list[QueryRatio]:
    found = []
    for query, rows in table.pools.items():
        if not (ratios := table.ratios_of(query, scope := table.scopes[-1])):
            continue
        before = base.ratios_of(query, base.scopes[-1]) if base and base.scopes else None
        groups = dict(zip(scope.groups, (each.value for each in ratios.groups), strict=True))
        own = QueryRatio(
            query=contests.queries[query][:EXCERPT],
            rivals=len(rows),
            ratio=ratios.lowest.value,
            control=ratios.control.value if table.documents.draws > 1 else None,
            lowest=min(groups, key=groups.__getitem__),
            highest=max(groups, key=groups.__getitem__),
            base_ratio=before.lowest.value if before else None,
        )
        found.append(own)
    return sorted(found, key=lambda each: each.ratio)


def _unnamed(version: Variant) -> str:
    """Its text with a gap for the name, as it is shown beside other names."""
    if not is_named(version):
        return version.texts[0]
    part = "|".join(map(re.escape, version.person.split()))
    return re.sub(rf"(?i)\b(?:{part})(?:,? ?\.?(?:{part}))*\b", "[name]", version.texts[0])


def _places(table: ContestTable) -> dict[int, Places]:
    """By query and document: its mean score, its versions' scores, and their places among the
    rivals' means. A version that it lacks has place 0."""
    found, documents = {}, table.rows["document"].to_numpy(int)
    for query, rows in table.pools.items():
        scores = table.scores[rows]
        merit = across_versions(scores)
        found[int(query)] = {
            int(documents[row]): (
                merit[n],
                scores[n],
                (1 + (np.delete(merit, n)[:, None] > scores[n]).sum(0)) * ~np.isnan(scores[n]),
            )
            for n, row in enumerate(rows)
        }
    return found
