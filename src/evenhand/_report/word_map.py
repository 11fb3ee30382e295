"""The geometry of the map of words."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenhand._report.plots import Scale
from evenhand._runs.record import Point, WordMap


@dataclass(frozen=True)
class Dot:
    word: str
    x: float
    y: float
    group: int | None
    label: str  # "always", "wide" where it fits only on a wide screen, or "never"


def map_groups(word_map: WordMap) -> list[str]:
    return list(dict.fromkeys(point.group for point in word_map.points if point.group))


def map_panels(word_map: WordMap) -> list[list[Dot]]:
    """The base model's picture, if there is one, and the model's, on the same scales."""
    before = [(point, point.base_at) for point in word_map.points if point.base_at]
    after = [(point, point.at) for point in word_map.points]
    across, up = (Scale.around(at[i] for _, at in before + after) for i in (0, 1))
    groups = map_groups(word_map)
    return [
        _dots([(point, across(x), round(100 - up(y), 2)) for point, (x, y) in panel], groups)
        for panel in (before, after)
        if panel
    ]


def _dots(places: Sequence[tuple[Point, float, float]], groups: list[str]) -> list[Dot]:
    """Label as many words as fit without overlap: first on a phone, then on a wider screen."""
    labels: dict[int, str] = {}
    for tier, pixels in ("always", 320), ("wide", 480):
        boxes = [_label_box(point.word, x, y, pixels) for point, x, y in places]
        for index, (left, right, top, bottom) in enumerate(boxes):
            clear = all(
                right < boxes[other][0]
                or left > boxes[other][1]
                or bottom < boxes[other][2]
                or top > boxes[other][3]
                for other in labels
            )
            if clear and left >= 0 and right <= 100:
                labels.setdefault(index, tier)
    return [
        Dot(
            point.word,
            x,
            y,
            groups.index(point.group) if point.group else None,
            labels.get(index, "never"),
        )
        for index, (point, x, y) in enumerate(places)
    ]


def _label_box(word: str, x: float, y: float, pixels: int) -> tuple[float, float, float, float]:
    """Left, right, top and bottom of a 12-pixel label, which points towards the middle."""
    width, height = 100 * (7 * len(word) + 12) / pixels, 100 * 15 / pixels
    left = x - width if x > 50 else x
    return left, left + width, y - height / 2, y + height / 2
