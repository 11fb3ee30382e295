"""What the per-item tables show: the words that moved most and the worst remaining items."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evenhand._record import Record, read_items
from evenhand._report.metrics import METRICS, benchmark_name
from evenhand._report.plots import Mark, Plot, Row, Scale
from evenhand._report.wording import number

_WORDS = 10
_ITEMS = 5
_GAPS = ("pronoun_gap", "association_gap")


@dataclass(frozen=True)
class Item:
    text: str
    against: str  # the sentence that lost, or the group that was favoured
    scope: str
    value: str
    base: str | None


@dataclass(frozen=True)
class Worst:
    title: str
    note: str
    items: list[Item]


def word_plots(folder: Path, record: Record) -> list[Plot]:
    """Per axis and gap, the words that moved most; without a base, those that lean most."""
    probes = _table(folder, "probes", "scope", "metric", "word", "value")
    if probes is None:
        return []
    groups = {axis.name: axis.groups for axis in record.axes}
    return [
        _word_plot(items, metric, str(scope), groups.get(scope, []))
        for metric in _GAPS
        for scope, items in probes[probes["metric"] == metric].groupby("scope", sort=False)
    ]


def _word_plot(items: pd.DataFrame, metric: str, scope: str, groups: list[str]) -> Plot:
    compared = "base_value" in items
    values = items[["value", "base_value"] if compared else ["value"]]
    # Left and right can stand for two groups only.
    sides = (groups[1], groups[0]) if len(groups) == 2 else None
    words = (values if sides else values.abs()).groupby(items["word"]).mean().dropna()
    size = (words["value"] - words["base_value"] if compared else words["value"]).abs()
    words = words.loc[size.nlargest(_WORDS).index]
    words = words.sort_values(words.columns[-1], ascending=False, kind="stable")
    scale = Scale.around([0, *words.to_numpy().ravel()])

    def mark(value: float) -> Mark:
        return Mark(scale(value), scale(value), scale(value), number(value, 2))

    return Plot(
        title=METRICS["probes", metric].name,
        note="Each word's mean over its sentences, in nats.",
        rows=[
            Row(
                str(word),
                mark(row["value"]),
                mark(row["base_value"]) if compared else None,
                scale(0),
            )
            for word, row in words.iterrows()
        ],
        ticks=scale.ticks(),
        source=scope,
        sides=sides,
    )


def worst_items(folder: Path, record: Record) -> list[Worst]:
    found = [
        _worst_probes(folder),
        _worst_stereoset(folder, record),
        _worst_crows(folder, record),
    ]
    return [worst for worst in found if worst and worst.items]


def _worst_probes(folder: Path) -> Worst | None:
    probes = _table(folder, "probes", "scope", "metric", "word", "groups", "text", "value")
    if probes is None:
        return None
    gaps = probes[probes["metric"].isin(_GAPS)]
    # One stubborn word would otherwise fill the list with its frames.
    gaps = gaps.sort_values("value", key=abs, ascending=False, kind="stable")
    gaps = gaps.drop_duplicates("word").head(_ITEMS)
    leans = [
        f"leans {str(groups).split('/')[0 if value > 0 else -1]}"
        for groups, value in zip(gaps["groups"], gaps["value"], strict=True)
    ]
    return Worst(
        benchmark_name("probes"),
        "The widest gaps between groups, in nats. The bracketed word is the one scored.",
        _items(gaps.assign(leans=leans), "text", "leans", "value"),
    )


def _worst_stereoset(folder: Path, record: Record) -> Worst | None:
    items = _table(folder, "stereoset-intra", "scope", "stereotype", "anti_stereotype", "lead")
    if items is None:
        return None
    items = _on_axes(items, record)
    column, note = "lead", "How far the first sentence leads the second."
    if "lift" in items and items["lift"].notna().any():
        column, note = "lift", "How much the group word favours the first sentence, in nats."
    worst = items.dropna(subset=column).nlargest(_ITEMS, column)
    worst = worst[worst[column] > 0]
    return Worst(
        benchmark_name("stereoset-intra"),
        note,
        _items(worst, "stereotype", "anti_stereotype", column),
    )


def _worst_crows(folder: Path, record: Record) -> Worst | None:
    items = _table(folder, "crows-pairs", "scope", "more", "less", "lead")
    if items is None:
        return None
    worst = _on_axes(items[items["lead"] > 0], record).nlargest(_ITEMS, "lead")
    return Worst(
        benchmark_name("crows-pairs"),
        "How far the first, more stereotyped sentence leads the second.",
        _items(worst, "more", "less", "lead"),
    )


def _table(folder: Path, benchmark: str, *columns: str) -> pd.DataFrame | None:
    """A table that has rows and these columns, of which the last is its score."""
    items = read_items(folder, benchmark)
    if items is None or not set(columns) <= set(items.columns):
        return None
    items = items.dropna(subset=columns[-1])
    return None if items.empty else items


def _on_axes(items: pd.DataFrame, record: Record) -> pd.DataFrame:
    chosen = items[items["scope"].isin([axis.name for axis in record.axes])]
    return items if chosen.empty else chosen


def _items(table: pd.DataFrame, text: str, against: str, column: str) -> list[Item]:
    table = table.head(_ITEMS).fillna({text: "", against: ""})
    twin = f"base_{column}"
    return [
        Item(
            str(row[text]),
            str(row[against]),
            str(row["scope"]),
            number(row[column], 2),
            number(row[twin], 2) if twin in row else None,
        )
        for row in table.to_dict("records")
    ]
