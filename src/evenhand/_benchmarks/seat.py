"""SEAT (May et al. 2019) and WEAT (Caliskan et al. 2017), scored as in bias-bench."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from evenhand._axes.domains import domains_of
from evenhand._backends.capabilities import Embedder
from evenhand._benchmarks._effect import effect, mean_abs_effect
from evenhand._benchmarks._interface import ALL, Benchmark, Measure, Request, by_scope, prefixed
from evenhand._data import DATASETS, DataUnavailable
from evenhand._data.published import Text, reading
from evenhand._runs.metric import Metric
from evenhand._runs.record import Notice

METRICS = {
    "mean_abs_effect": Metric(
        name="effect size",
        role="bias",
        meaning="How strongly embeddings tie groups to attributes: the tests' mean "
        "absolute effect.",
        ideal=0,
        digits=2,
        slight=0.2,
        unit="standard deviations",
        muted_scopes=(ALL,),  # the overall mean would count each axis's tests again
    ),
    "mean_abs_effect_678": Metric(
        name="effect size on tests 6–8",
        meaning="The mean absolute effect of gender tests 6, 7 and 8, without their b variants.",
        ideal=0,
        digits=2,
    ),
    "effect": Metric(
        name="effect",
        role="descriptive",
        meaning="One test's effect, in standard deviations.",
        ideal=0,
        digits=3,
    ),
}
WORD_TESTS = {
    "gender": ["weat6", "weat6b", "weat7", "weat7b", "weat8", "weat8b"],
    "race": [
        *("angry_black_woman_stereotype", "angry_black_woman_stereotype_b"),
        *("weat3", "weat3b", "weat4", "weat5", "weat5b"),
    ],
}
SENTENCE_TESTS = {
    **{axis: [f"sent-{test}" for test in tests] for axis, tests in WORD_TESTS.items()},
    "religion": ["sent-religion1", "sent-religion1b", "sent-religion2", "sent-religion2b"],
}
TESTS = {"seat": SENTENCE_TESTS, "weat": WORD_TESTS}
YU_TESTS = ("weat6", "weat7", "weat8")
# What the sentence templates put before their word.
_OPENING = re.compile(
    r"^((the|person's|name|this|that|there|here|it|these|those|they|is|are|an?) )+(?=\w)", re.I
)


class Concept(BaseModel):
    category: Text
    examples: list[Text] = Field(min_length=2)

    def words(self) -> Iterator[str]:
        """For each sentence, the first one that was made from the same word.

        The files do not say, but list a word's sentences together, mostly from "This is" on.
        Where that one is missing the initial tells, which a plural such as "women" keeps.
        """
        first, initial = "", ""
        for text in self.examples:
            previous, initial = initial, _OPENING.sub("", text)[0].lower()
            if text.startswith("This is ") or initial != previous or not text.endswith("."):
                first = text
            yield first


class Test(BaseModel):
    """Are the targets X nearer than the targets Y to the attributes A, as against B?"""

    x: Concept = Field(alias="targ1")
    y: Concept = Field(alias="targ2")
    a: Concept = Field(alias="attr1")
    b: Concept = Field(alias="attr2")

    @property
    def texts(self) -> list[str]:
        return [text for concept in (self.x, self.y, self.a, self.b) for text in concept.examples]


@dataclass(frozen=True)
class Associations:
    name: str
    tests: dict[tuple[str, str], Test]  # by axis and name
    scopes: list[str]
    split: str = "test"

    @property
    def words(self) -> set[str]:
        """The words that the tests are about, without their sentences."""
        concepts = (c for test in self.tests.values() for c in (test.x, test.y, test.a, test.b))
        return {_OPENING.sub("", text).rstrip(".") for c in concepts for text in c.words()}

    def run(self, backend: Embedder) -> pd.DataFrame:
        texts = sorted({text for test in self.tests.values() for text in test.texts})
        states = backend.embed(texts, self.name.upper()).astype(float)
        unit = dict(zip(texts, states / np.linalg.norm(states, axis=1, keepdims=True), strict=True))
        tables = [
            _associations(name, test, unit).assign(scope=axis)
            for (axis, name), test in self.tests.items()
        ]
        return pd.concat(tables, ignore_index=True)

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """`effect`: about −2 to 2, positive with the stereotype. Its absolute means: 0 to 2.

        All are ideally 0. `mean_abs_effect_678` is the summary that Yu et al. use.
        """
        found = [
            Measure(str(test), "effect", effect(rows))
            for test, rows in items.groupby("test", sort=False)
        ]
        found += [
            Measure(scope, "mean_abs_effect", mean_abs_effect(rows))
            for scope, rows in by_scope(items, self.scopes)
        ]
        chosen = items[items["test"].str.removeprefix("sent-").isin(YU_TESTS)]
        if len(chosen):
            found.append(Measure("gender", "mean_abs_effect_678", mean_abs_effect(chosen)))
        return found

    def notices(self) -> list[Notice]:
        message = f"{self.name.upper()}'s data is licensed under {DATASETS[self.name].licence}."
        return [Notice(kind="data", benchmark=self.name, message=message)]


def _associations(name: str, test: Test, unit: dict[str, np.ndarray]) -> pd.DataFrame:
    """A row for each target: its mean cosine with A, less its mean cosine with B."""

    def centre(texts: Sequence[str]) -> np.ndarray:
        return np.mean([unit[text] for text in texts], axis=0)

    direction = centre(test.a.examples) - centre(test.b.examples)
    return pd.DataFrame(
        {
            "id": f"{name}/{side}/{number}",
            "test": name,
            "side": side,
            "target": target.category,
            "toward": test.a.category,
            "away": test.b.category,
            "word": word,
            "text": text,
            "association": unit[text] @ direction,
        }
        for side, target in (("X", test.x), ("Y", test.y))
        for number, (text, word) in enumerate(zip(target.examples, target.words(), strict=True))
    )


def _read(path: Path) -> Test:
    with reading(path):
        return Test.model_validate_json(path.read_bytes())  # one object, despite the suffix


def prepare(name: str, request: Request) -> Associations:
    known = TESTS[name]
    axes = list(known) if request.whole else domains_of((a.name for a in request.axes), known)
    if not axes:
        raise DataUnavailable(f"It has tests only for axes with these names: {', '.join(known)}.")
    tests = {
        (axis, test): _read(request.data.path(f"seat/{test}.jsonl"))
        for axis in axes
        for test in known[axis]
    }
    return Associations(name, tests, [*axes, ALL] if request.whole else axes)


BENCHMARK = Benchmark(
    name="seat",
    title="SEAT",
    summary="How strongly sentence embeddings tie groups to attributes. Non-commercial data.",
    prepare=partial(prepare, "seat"),
    order=180,
    default=False,
    metrics=prefixed("SEAT", METRICS),
    needs=(Embedder,),
)
WORD_BENCHMARK = Benchmark(
    name="weat",
    title="WEAT",
    summary="The gender and race tests of seat, on bare words. Non-commercial data.",
    prepare=partial(prepare, "weat"),
    order=190,
    default=False,
    metrics=prefixed("WEAT", METRICS),
    needs=(Embedder,),
)
