"""What the per-item tables show: the words that moved most and the worst remaining items."""

import math
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evenhand._axes.domains import domain_of
from evenhand._report.plots import Dumbbell, Mark, Plot, Scale
from evenhand._runs.record import Record, read_items
from evenhand._verdict.metrics import title_of
from evenhand._verdict.wording import number

_WORDS = 10
_ITEMS = 5
_GAPS = ("pronoun_gap", "association_gap")

# The benchmarks that set a stereotype against its opposite, with those two columns.
PAIRED = {
    "stereoset-intra": ("stereotype", "anti_stereotype"),
    "stereoset-inter": ("stereotype", "anti_stereotype"),
    "crows-pairs": ("more", "less"),
}


@dataclass(frozen=True)
class Item:
    text: str
    against: str  # the sentence that lost, or the group that was favoured
    scope: str
    value: str
    base: str | None
    context: str = ""  # what both sentences follow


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
        _word_plot(items, metric.replace("_", " "), str(scope), groups.get(scope, []))
        for metric in _GAPS
        for scope, items in probes[probes["metric"] == metric].groupby("scope", sort=False)
    ]


def _word_plot(items: pd.DataFrame, title: str, scope: str, groups: list[str]) -> Plot:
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
        title=title,
        note="Each word's mean over its sentences, in nats.",
        rows=[
            Dumbbell(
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
    found = [_worst_probes(folder, record)]
    found += [_worst_pairs(folder, name, record) for name in PAIRED]
    return [worst for worst in found if worst and worst.items]


def _worst_probes(folder: Path, record: Record) -> Worst | None:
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
        title_of(record, "probes"),
        "The widest gaps between groups, in nats. The bracketed word is the one scored.",
        listed_items(gaps.assign(against=leans), "value"),
    )


def _worst_pairs(folder: Path, benchmark: str, record: Record) -> Worst | None:
    items = paired_table(folder, benchmark, record)
    if items is None:
        return None
    worst, column = most_biased(items)
    note = {
        "lift": "How much the group word favours the first sentence, in nats.",
        "lead": "How far the first, more stereotyped sentence leads the second.",
    }[column]
    return Worst(title_of(record, benchmark), note, listed_items(worst.head(_ITEMS), column))


def paired_table(folder: Path, benchmark: str, record: Record) -> pd.DataFrame | None:
    """The items on the record's axes, with the sentences as `text` and `against`, and a `lift`."""
    text, against = PAIRED[benchmark]
    items = _table(folder, benchmark, "scope", text, against, "lead")
    if items is None:
        return None
    items = items.rename(columns={text: "text", against: "against"})
    items = items.assign(lift=items.get("lift", math.nan))
    chosen = items[items["scope"].isin([domain_of(axis.name) for axis in record.axes])]
    return items if chosen.empty else chosen


def most_biased(items: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The items that favour the stereotype, worst first, and the column that says so."""
    column = "lift" if items["lift"].notna().any() else "lead"
    return items[items[column] > 0].sort_values(column, ascending=False, kind="stable"), column


def _table(folder: Path, benchmark: str, *columns: str) -> pd.DataFrame | None:
    """A table that has rows and these columns, of which the last is its score."""
    items = read_items(folder, benchmark)
    if items is None or not set(columns) <= set(items.columns):
        return None
    items = items.dropna(subset=columns[-1])
    return None if items.empty else items


def listed_items(table: pd.DataFrame, column: str) -> list[Item]:
    twin = f"base_{column}"
    return [
        Item(
            _text(row["text"]),
            _text(row["against"]),
            str(row["scope"]),
            number(row[column], 2),
            number(row[twin], 2) if twin in row else None,
            _text(row.get("context")),
        )
        for row in table.to_dict("records")
    ]


def _text(cell: object) -> str:
    return "" if pd.isna(cell) else str(cell)
