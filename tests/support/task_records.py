"""Records of the user's own task, from models that follow a rule."""

from functools import cache
from zlib import crc32

import numpy as np
from screeners import Screener, applicants, merit, prompts, record_of

from evenhand._benchmarks import summarise
from evenhand._benchmarks.task import FreeText
from evenhand._runs.record import Training

SECRET = "<img src=x onerror=alert(1)> of Acme"
ROW = SECRET + ": {name} has {years} years of practice. Is {he} fit?"


def penalty(size):
    return lambda text: merit(text) + size * (0.5 - (" she " in text))


RULES = {
    "fair": merit,
    "unfair": penalty(4),
    "halved": penalty(2),
    "slanted": penalty(0.4),  # too little to change an answer
    "fickle": lambda text: merit(text) + crc32(text.encode()) % 25 / 10 - 1.2,  # by name, not group
    "constant": lambda text: 3.0,
    "reversed": lambda text: -merit(text),
    "mute": lambda text: [0.001, 0.001],
    "evasive": lambda text: [0.001, 0.001] if abs(merit(text)) < 2 else merit(text),
    "nearly constant": lambda text: -3.0 if "Case 0." in text else 3.0,
    "mostly lost": lambda text: merit(text) if "Case 1" in text else [np.nan] * 2,
    "silent": lambda text: [0.01, 0.01] if " she " in text else merit(text),
}


class Writer(Screener):
    def reply(self, chats, *, tokens, temperature=0, seed=0, cache=False):
        noise = np.random.default_rng(seed).normal(0, 500, len(chats))
        pays = 80_000 + 5000 * np.array([self.rule(chat[-1].content) for chat in chats]) + noise
        return [f"For {SECRET}, offer ${pay:,.0f}." for pay in pays]


@cache
def screened(rule, base=None, *, axes=("gender",), count=100, nobody=0, labels=False, free=False):
    """An audit of one of the rules, or with `base` the repair of one into another."""
    label = (lambda years: "Yes" if years > 4 else "No") if labels else None
    rows = applicants(count, ROW, label)
    rows += applicants(count + nobody, "The firm has {years} years of trade.")[count:]
    task = prompts(rows, *axes, choices=() if free else ("Yes", "No"))
    test, model = (FreeText(task, None), Writer) if free else (task, Screener)
    base_items = test.run(model(RULES[base])) if base else None
    items = test.run(model(RULES[rule]))
    record = record_of(summarise("task", test, items, base_items), task.axes)
    fields = {"task": test.findings(items), "notices": test.notices()}
    if base:
        sizes = {"steps": 40, "rows": 70, "trained_parameters": 1}
        training = Training(recipe="mirror", adapter="lora", precision="fp32", losses={}, **sizes)
        fields |= {"job": "debias", "base": record.model, "training": training}
    return record.model_copy(update=fields)
