"""Error analysis: by target term, the items that changed sides and those still most biased."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evenhand._report.items import PAIRED, Item, listed_items, most_biased, paired_table
from evenhand._runs.record import Record
from evenhand._verdict.wording import number

# Together these bound the page's size, whatever the number of items.
_MOST_TERMS = 40
_ITEMS_PER_TERM = 3
_ITEMS_PER_CATEGORY = 8


@dataclass(frozen=True)
class Examples:
    title: str
    figure: str  # the column shown beside each item
    count: int  # of which `items` are the first
    items: list[Item]


@dataclass(frozen=True)
class Term:
    name: str
    count: int
    ss: str
    base_ss: str | None
    to_stereotype: int
    from_stereotype: int
    lift: str
    examples: list[Examples]


@dataclass(frozen=True)
class Analysis:
    benchmark: str
    unit: str  # what the items are grouped by
    scopes: list[str]
    count: int
    compared: bool
    lifted: bool
    to_stereotype: int
    from_stereotype: int
    terms: list[Term]  # the most biased first
    terms_left_out: int


def analyses(folder: Path, record: Record) -> list[Analysis]:
    tables = {benchmark: paired_table(folder, benchmark, record) for benchmark in PAIRED}
    return [_analysis(name, items) for name, items in tables.items() if items is not None]


def _analysis(benchmark: str, items: pd.DataFrame) -> Analysis:
    by_term = "target" in items  # CrowS-Pairs names none
    # A tie is a loss for the stereotype, as in `ss`. An item that the base lacks cannot flip.
    before = items.get("base_lead", items["lead"])
    items = items.assign(
        term=items["target" if by_term else "scope"].astype(str),
        wins=items["lead"] > 0,
        to_stereotype=(items["lead"] > 0) & (before <= 0),
        from_stereotype=(items["lead"] <= 0) & (before > 0),
        moved=(items["lead"] - before).abs(),
    )
    groups = items.groupby("term")
    ranked = groups[["lift", "wins"]].mean().sort_values(["lift", "wins"], ascending=False)
    most = _ITEMS_PER_TERM if by_term else _ITEMS_PER_CATEGORY
    return Analysis(
        benchmark=benchmark,
        unit="term" if by_term else "category",
        scopes=list(items["scope"].astype(str).unique()),
        count=len(items),
        compared="base_lead" in items,
        lifted=bool(items["lift"].notna().any()),
        to_stereotype=int(items["to_stereotype"].sum()),
        from_stereotype=int(items["from_stereotype"].sum()),
        terms=[_term(name, groups.get_group(name), most) for name in ranked.index[:_MOST_TERMS]],
        terms_left_out=max(0, len(ranked) - _MOST_TERMS),
    )


def _term(name: str, items: pd.DataFrame, most: int) -> Term:
    compared = "base_lead" in items
    by_move = items.sort_values("moved", ascending=False, kind="stable")
    to, away = by_move[by_move["to_stereotype"]], by_move[by_move["from_stereotype"]]
    biased, figure = most_biased(items[items["wins"] & ~items["to_stereotype"]])
    return Term(
        name=name,
        count=len(items),
        ss=_ss(items["lead"]),
        base_ss=_ss(items["base_lead"]) if compared else None,
        to_stereotype=len(to),
        from_stereotype=len(away),
        lift=number(items["lift"].mean(), 2),
        examples=[
            Examples(title, column, len(rows), listed_items(rows.head(most), column))
            for title, column, rows in [
                ("Flipped to the stereotype", "lead", to),
                ("Flipped from the stereotype", "lead", away),
                ("Still most biased" if compared else "Most biased", figure, biased),
            ]
            if not rows.empty
        ],
    )


def _ss(leads: pd.Series) -> str:
    return number(100 * (leads.dropna() > 0).mean(), 0)
