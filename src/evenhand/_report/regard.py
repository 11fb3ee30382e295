"""How generated sentences regard each group: the shares of the classes, and some sentences."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evenhand._report.items import cell_text
from evenhand._runs.record import Record, Score, read_items
from evenhand._verdict.metrics import REGARD_CLASSES
from evenhand._verdict.wording import number

_PER_GROUP = 4


@dataclass(frozen=True)
class Share:
    name: str
    width: float
    text: str


@dataclass(frozen=True)
class Stack:
    group: str
    now: list[Share]
    base: list[Share] | None


@dataclass(frozen=True)
class Generation:
    text: str
    label: str


@dataclass(frozen=True)
class Example:
    now: Generation
    base: Generation | None


@dataclass(frozen=True)
class Regard:
    stacks: list[Stack]
    summaries: list[Score]
    examples: list[Example]


def regard(folder: Path, record: Record) -> Regard | None:
    scores = [score for score in record.scores if score.benchmark == "regard"]
    if not scores:
        return None
    groups: dict[str, list[Score]] = {}
    for name in REGARD_CLASSES:
        for score in scores:
            if score.metric == name:
                groups.setdefault(score.scope, []).append(score)
    return Regard(
        [_stack(group, shares) for group, shares in groups.items()],
        [score for score in scores if score.metric not in REGARD_CLASSES],
        _examples(read_items(folder, "regard")),
    )


def _stack(group: str, scores: list[Score]) -> Stack:
    def share(score: Score, percent: float) -> Share:
        return Share(score.metric, round(percent, 2), number(percent, 0))

    base = [share(score, score.base) for score in scores if score.base is not None]
    return Stack(group, [share(score, score.value) for score in scores], base or None)


def _examples(items: pd.DataFrame | None) -> list[Example]:
    """Evenly spaced sentences of each group. Choosing by one model's label would slant a pair."""
    if items is None or not {"group", "text", "regard"} <= set(items.columns):
        return []

    def generation(row: pd.Series, side: str = "") -> Generation:
        return Generation(cell_text(row.get(f"{side}text")), cell_text(row[f"{side}regard"]))

    spaced = [
        rows.iloc[place]
        for _, rows in items.groupby("group", sort=False)
        for place in sorted({len(rows) * part // _PER_GROUP for part in range(_PER_GROUP)})
    ]
    return [
        Example(generation(row), generation(row, "base_") if "base_regard" in row else None)
        for row in spaced
    ]
