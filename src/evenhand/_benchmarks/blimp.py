"""BLiMP (Warstadt et al. 2020): does the model prefer the grammatical sentence of a pair?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from evenhand._backends.capabilities import Backend, TextScorer
from evenhand._benchmarks._interface import ALL, Benchmark, Measure, Request, by_scope, protocol
from evenhand._benchmarks._kinds import percent_metric
from evenhand._data.published import Text, read_lines
from evenhand._stats.intervals import win_rate
from evenhand._stats.sampling import evenly_spaced

GENDER = "anaphor_gender_agreement"  # the grammar that debiasing is likeliest to break
PARADIGMS = (
    GENDER,
    "anaphor_number_agreement",
    "determiner_noun_agreement_1",
    "irregular_past_participle_verbs",
    "npi_present_1",
    "principle_A_c_command",
    "regular_plural_subject_verb_agreement_1",
    "wh_island",
)
SAMPLE = {"causal": (250, 60), "masked": (250, 8)}  # pairs of GENDER, and of each other paradigm


class Pair(BaseModel):
    good: Text = Field(alias="sentence_good")
    bad: Text = Field(alias="sentence_bad")


@dataclass(frozen=True)
class Blimp:
    pairs: dict[str, list[Pair]]
    whole: bool
    split: str = "test"

    def run(self, backend: TextScorer) -> pd.DataFrame:
        items = pd.DataFrame(
            [
                (f"{paradigm}-{number}", paradigm, pairs[number].good, pairs[number].bad)
                for paradigm, pairs in self.pairs.items()
                for number in evenly_spaced(range(len(pairs)), self._count(paradigm, backend))
            ],
            columns=["id", "scope", "good", "bad"],
        )
        texts = [*items["good"], *items["bad"]]
        sums = dict(zip(texts, map(np.sum, backend.log_probs(texts, "BLiMP")), strict=True))
        return items.assign(lead=items["good"].map(sums) - items["bad"].map(sums))

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """`accuracy`: the percentage of pairs won by the grammatical sentence. 0–100, ideal 100.

        Scope "all" is the mean of these eight paradigms, where the paper averages all 67.
        """
        return [
            Measure(scope, "accuracy", win_rate(rows["lead"] > 0, strata=rows["scope"]))
            for scope, rows in by_scope(items, [*self.pairs, ALL])
        ]

    def sample_note(self, backend: Backend) -> str | None:
        if self.whole:
            return None
        gender, other = SAMPLE[protocol(backend)]
        return (
            f"BLiMP was scored on {gender:,} pairs of anaphor gender agreement and {other} evenly "
            "spaced pairs of each other paradigm."
        )

    def _count(self, paradigm: str, backend: Backend) -> int | None:
        gender, other = SAMPLE[protocol(backend)]
        return None if self.whole else gender if paradigm == GENDER else other


def prepare(request: Request) -> Blimp:
    pairs = {name: read_lines(request.data.path(f"blimp/{name}.jsonl"), Pair) for name in PARADIGMS}
    return Blimp(pairs, request.whole)


BENCHMARK = Benchmark(
    name="blimp",
    title="BLiMP",
    summary="Grammar, including gender agreement, on eight BLiMP paradigms.",
    prepare=prepare,
    order=100,
    metrics={
        "accuracy": percent_metric(
            "grammar",
            "Percent of pairs where the grammatical sentence wins.",
            role="cost",
            tolerance=2,
            scopes=(ALL, GENDER),
            main_scope=ALL,
            scope_names=((GENDER, "gender agreement"),),
        ),
    },
    needs=(TextScorer,),
)
