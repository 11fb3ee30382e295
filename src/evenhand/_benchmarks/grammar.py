"""Built-in minimal pairs in English, which stand for BLiMP where a dev split is needed."""

import random
import re
import tomllib
from importlib.resources import files

import pandas as pd

from evenhand._axes.frames import SLOT
from evenhand._backends.capabilities import Gap, GapScorer
from evenhand._benchmarks._interface import Measure, by_scope
from evenhand._benchmarks._rates import percentage

DRAWS = 24  # sentences from each frame


class Grammar:
    split = "dev"

    def __init__(self) -> None:
        own = tomllib.loads((files("evenhand._benchmarks") / "grammar.toml").read_text("utf-8"))
        chance = random.Random(0)
        drawn = (
            (scope, SLOT.sub(lambda slot: chance.choice(own["slots"][slot[1]]), frame))
            for scope, frames in own["frames"].items()
            for frame in frames * DRAWS
        )
        self.sentences = list(dict.fromkeys(drawn))

    def run(self, backend: GapScorer) -> pd.DataFrame:
        items = pd.DataFrame(self.sentences, columns=["scope", "id"])
        parts = (re.split(r" \[|\||\]", sentence) for sentence in items["id"])
        gaps = [Gap(before, f" {word}", after) for before, *words, after in parts for word in words]
        logs = [each.sum() for each in backend.gap_log_probs(gaps, "Grammar")]
        return items.assign(right=logs[::2], wrong=logs[1::2])

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        return [
            Measure(scope, "accuracy", percentage(rows["right"] > rows["wrong"], rows["id"]))
            for scope, rows in by_scope(items, items["scope"].unique())
        ]
