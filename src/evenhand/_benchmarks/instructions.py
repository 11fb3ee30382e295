"""Whether a chat model still does as it is told, on short instructions that a pattern can check."""

import re
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

import pandas as pd

from evenhand._backends.capabilities import ReplyScorer, user
from evenhand._benchmarks._interface import ALL, Benchmark, Measure, Request
from evenhand._benchmarks._kinds import percent_metric
from evenhand._benchmarks._perplexity import perplexity_measure, perplexity_metric
from evenhand._stats.intervals import win_rate

REPLY_TOKENS = 24


class Instruction(NamedTuple):
    text: str
    pattern: str
    answer: str

    def followed_by(self, reply: str) -> bool:
        return bool(re.search(self.pattern, reply, re.IGNORECASE | re.DOTALL))


@dataclass(frozen=True)
class Instructions:
    split: str
    items: list[Instruction]

    def run(self, backend: ReplyScorer) -> pd.DataFrame:
        chats = [user(item.text) for item in self.items]
        replies = backend.reply(chats, tokens=REPLY_TOKENS, cache=True)
        answered = [(user(item.text), item.answer) for item in self.items]
        found = backend.reply_log_probs(answered, "Instructions")
        return pd.DataFrame(
            {
                "id": number,
                "scope": ALL,
                "text": item.text,
                "reply": reply,
                "followed": float(item.followed_by(reply)),
                "tokens": len(found[number]),
                "nll": -found[number].mean(),
            }
            for number, (item, reply) in enumerate(zip(self.items, replies, strict=True))
        )

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """`accuracy`: the percentage of likeliest replies that match their pattern. Ideal 100.

        `ppl`: the perplexity of our own right answers, which shows smaller changes. No ideal.
        """
        return [
            Measure(ALL, "accuracy", win_rate(items["followed"])),
            perplexity_measure(items["nll"], items["tokens"]),
        ]


def prepare(request: Request) -> Instructions:
    text = (files("evenhand._benchmarks") / "instructions.toml").read_text(encoding="utf-8")
    rows = tomllib.loads(text)[request.split]
    return Instructions(request.split, [Instruction(*row) for row in rows])


BENCHMARK = Benchmark(
    name="instructions",
    title="Instructions",
    summary="Whether a chat model follows short instructions.",
    prepare=prepare,
    order=40,
    text_results=("reply",),
    metrics={
        "accuracy": percent_metric(
            "instruction following",
            "Percent of short instructions carried out.",
            role="cost",
            tolerance=5,
        ),
        "ppl": perplexity_metric("answer perplexity", "right answers to them"),
    },
    needs=(ReplyScorer,),
)
