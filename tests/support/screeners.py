"""Chat models whose decisions follow a rule, so that the right scores are known."""

from collections.abc import Callable
from functools import cache

import numpy as np

from evenhand._axes import load_axis
from evenhand._benchmarks import summarise
from evenhand._benchmarks.task import PromptTask
from evenhand._data.prompts import Prompt
from evenhand._runs.record import AxisInfo, ModelInfo, Record

axis = cache(load_axis)


def applicants(count, text="{name} has {years} years of practice. Is {he} fit?", label=None):
    """Rows with 0 to 9 years, which `label` turns into the right answer."""
    return [
        Prompt(
            n + 2,
            (("user", f"Case {n}. " + text.replace("{years}", str(n % 10))),),
            label and label(n % 10),
        )
        for n in range(count)
    ]


def prompts(rows, *axes, choices=("Yes", "No")):
    return PromptTask(rows, [axis(name) for name in axes or ["gender"]], choices)


def merit(text):
    return int(text.split(" years")[0][-1]) - 4.5


class Screener:
    """`rule` gives a text's log-odds of the first choice, or each choice's probability."""

    name, kind = "screener", "causal"

    def __init__(self, rule: Callable, context: int = 10_000):
        self.rule, self.context, self.calls = rule, context, []

    def fits(self, text, more):
        return len(text) + more < self.context

    def check_chat(self):
        pass

    def choice_log_probs(self, chats, choices, label):
        self.calls.append(len(chats))
        return np.array([self._logs(chat[-1].content, len(choices)) for chat in chats])

    def _logs(self, text, size):
        found = self.rule(text) if len(text) < self.context else [np.nan] * size
        with np.errstate(divide="ignore"):
            return -np.logaddexp(0, [-found, found]) if np.isscalar(found) else np.log(found)


def record_of(scores, axes=()):
    model = ModelInfo(name="m", kind="causal", architecture="", parameters=1, fingerprint="")
    return Record(
        job="audit",
        created="",
        model=model,
        axes=[AxisInfo.model_validate(each, from_attributes=True) for each in axes],
        settings={},
        versions={},
        hardware="",
        data={},
        timings={},
        scores=scores,
    )


def audited(task, backend, base=None, name="task"):
    base_items = task.run(base) if base else None
    return record_of(summarise(name, task, task.run(backend), base_items))
