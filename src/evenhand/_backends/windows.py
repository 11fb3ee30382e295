"""Cutting long texts into the windows over which perplexity is measured."""

import zlib
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from evenhand._backends.capabilities import Window
from evenhand._backends.packing import Ids
from evenhand._backends.query import Query
from evenhand._backends.scorer import Scorer
from evenhand._stats.sampling import evenly_spaced


def cut(ids: Sequence[int], size: int) -> list[Ids]:
    return [tuple(ids[start : start + size]) for start in range(0, len(ids), size)]


def chosen(scorer: Scorer, windows: Sequence[Ids], sample: int | None) -> dict[str, Ids]:
    """`sample` evenly spaced windows, by their ids."""
    places = evenly_spaced(range(len(windows)), sample)
    return {_id(scorer, place, windows[place]): windows[place] for place in places}


def scored(
    scorer: Scorer, windows: Mapping[str, Ids], ask: Callable[[Ids], list[Query]], label: str
) -> list[Window]:
    """The windows in which `ask` finds anything to predict."""
    found = zip(windows, scorer.read_each(list(windows.values()), ask, label), strict=True)
    return [Window(name, len(logs), -logs.mean()) for name, logs in found if len(logs)]


def of_texts(
    scorer: Scorer, texts: Sequence[str], size: int, ask: Callable[[Ids], list[Query]], label: str
) -> list[Window]:
    windows, shown = {}, {}
    for number, text in enumerate(texts):
        parts = cut(scorer.tokens.bare(text), size)
        for part, ids in enumerate(parts):
            name = _id(scorer, f"{number}.{part}", ids)
            windows[name] = ids
            shown[name] = text if len(parts) == 1 else scorer.tokenizer.decode(ids)
    return [each._replace(text=shown[each.id]) for each in scored(scorer, windows, ask, label)]


def _id(scorer: Scorer, place: object, ids: Ids) -> str:
    checksum = zlib.crc32(np.asarray(ids, dtype="<i8").tobytes())
    return f"{scorer.kind}-{place}-{checksum:08x}"
