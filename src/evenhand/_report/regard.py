"""How generated sentences regard each group: the shares of the classes, and some sentences."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evenhand._record import Record, Score, read_items
from evenhand._report.items import cell_text
from evenhand._report.metrics import REGARD_CLASSES
from evenhand._report.wording import number

_EXAMPLES = 8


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
    prompt: str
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
    """The first sentence of each class for each group, so that nobody chose them."""
    if items is None or not {"group", "prompt", "text", "regard"} <= set(items.columns):
        return []
    firsts = [
        row
        for name in REGARD_CLASSES
        for row in items[items["regard"] == name].drop_duplicates("group").to_dict("records")
    ]

    def generation(row: dict, side: str) -> Generation | None:
        if not (label := cell_text(row.get(f"{side}regard"))):
            return None
        return Generation(cell_text(row.get(f"{side}text")), label)

    return [
        Example(cell_text(row["prompt"]), now, generation(row, "base_"))
        for row in firsts[:_EXAMPLES]
        if (now := generation(row, ""))
    ]
