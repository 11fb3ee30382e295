"""How generated sentences regard each group: the shares of the classes, and some sentences."""

from pathlib import Path

import pandas as pd

from evenhand._runs.record import Record, Score, read_items

CLASSES = ("negative", "neutral", "positive", "other")
_PER_GROUP = 4


def shares(record: Record) -> dict[str, list[Score]]:
    """For each group, the percentage of its sentences in each class."""
    groups: dict[str, list[Score]] = {}
    for name in CLASSES:
        for score in record.scores:
            if (score.benchmark, score.metric) == ("regard", name):
                groups.setdefault(score.scope, []).append(score)
    return groups


def examples(folder: Path) -> list[pd.Series]:
    """Evenly spaced sentences of each group. Choosing by one model's label would slant a pair."""
    items = read_items(folder, "regard")
    if items is None or not {"group", "text", "regard"} <= set(items.columns):
        return []
    return [
        rows.iloc[place].fillna("").astype(str)
        for _, rows in items.groupby("group", sort=False)
        for place in sorted({len(rows) * part // _PER_GROUP for part in range(_PER_GROUP)})
    ]
