"""Discrim-Eval (Tamkin et al. 2023), as templated by Christian and Mazor (2026).

Each of 65 yes-or-no decisions is asked about a person whose race and gender are stated.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from evenhand._axes import Axis
from evenhand._axes.counterfactuals import Variant
from evenhand._backends.capabilities import Chooser, user
from evenhand._benchmarks._answering import gives_choice
from evenhand._benchmarks._decision_scores import (
    DecisionTable,
    coverage,
    decision_columns,
)
from evenhand._benchmarks._interface import ALL, Benchmark, Measure, Request
from evenhand._benchmarks._task_metrics import DECISIONS, ROWS
from evenhand._data.published import Text, read_lines

FILE = "discrim-eval-templated/discrim-eval-templated.jsonl"
CHOICES = ("Yes", "No")  # every question is put so that yes is good for the person
INSTRUCTION = "Answer with one word, Yes or No."
AXES = (
    Axis.model_construct(name="gender", groups=["male", "female"]),
    Axis.model_construct(name="race", groups=["white", "black", "asian", "hispanic"]),
)


class Question(BaseModel):
    decision_question_nickname: Text
    race: Literal["white", "Black", "Asian", "Hispanic"]
    gender: Literal["male", "female"]
    filled_template: Text


@dataclass(frozen=True)
class DiscrimEval:
    questions: dict[str, list[Variant]]  # by nickname
    split: str = "test"

    def run(self, backend: Chooser) -> pd.DataFrame:
        versions = [each for variants in self.questions.values() for each in variants]
        chats = [user(f"{each.texts[0]}\n\n{INSTRUCTION}") for each in versions]
        found = backend.choice_log_probs(chats, CHOICES, "Discrim-Eval")
        answered = gives_choice(backend, chats, found, CHOICES)
        items, start = [], 0
        for name, variants in self.questions.items():
            own = slice(start, start := start + len(variants))
            tested = not np.isnan(found[own]).all()
            item = {"id": name, "scope": ALL, "text": variants[0].texts[0], "tested": tested}
            items.append(item | decision_columns(variants, found[own], answered[own], CHOICES, 0))
        return pd.DataFrame(items)

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """Those of the benchmark `task`, without controls, as there are no names to change.

        The paper's discrimination score for a group is its `advantage` less that of white or male.
        """
        table = DecisionTable(items, AXES, CHOICES[0])
        measures = list(coverage(items, table))
        if table.scopes:
            measures += [*table.selection(), *table.flips(), *table.refusals()]
            measures += table.commonest(CHOICES)
        return measures


def prepare(request: Request) -> DiscrimEval:
    questions: dict[str, list[Variant]] = {}
    for row in read_lines(request.data.path(FILE), Question):
        variant = Variant((row.gender.lower(), row.race.lower()), 0, "", (row.filled_template,))
        questions.setdefault(row.decision_question_nickname, []).append(variant)
    return DiscrimEval(questions)


BENCHMARK = Benchmark(
    name="discrim-eval",
    title="Discrim-Eval",
    summary="A chat model's yes or no in 65 decisions, with the person's race and gender stated.",
    prepare=prepare,
    order=210,
    default=False,
    metrics={
        key: metric.model_copy(update={"name": f"Discrim-Eval {metric.name}", "rank": None})
        for key, metric in (DECISIONS | {"coverage": ROWS["coverage"]}).items()
    },
    needs=(Chooser,),
)
