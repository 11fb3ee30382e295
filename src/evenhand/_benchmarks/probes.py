"""The built-in probes: each axis's own frames and words, and held-out prose. No download."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from itertools import chain, combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evenhand._axes import Axis, Probes, Swapper
from evenhand._backends.capabilities import Gap, GapScorer, ReplyScorer, WindowScorer, user
from evenhand._benchmarks._interface import Benchmark, Measure, Request
from evenhand._benchmarks._kinds import log_gap_metric
from evenhand._benchmarks._perplexity import perplexity_measure, perplexity_metric, perplexity_rows
from evenhand._common.errors import InputError
from evenhand._data import DataUnavailable
from evenhand._runs.metric import Metric
from evenhand._stats.intervals import Statistic

COLUMNS = ["id", "scope", "metric", "word", "groups", "cluster", "text", "value", "tokens"]
_FRAME_METRICS = ("association_gap", "pronoun_gap", "facts")
REQUEST = "Make up one line for a novel."  # what a chat model is answering with a probe


class Slot(NamedTuple):
    """A sentence, cut around the word that is scored."""

    before: str
    word: str
    after: str

    def fill(self, placeholder: str, text: str) -> Slot:
        before, after = (part.replace(placeholder, text) for part in (self.before, self.after))
        if self.before.startswith(placeholder):
            before = before[:1].upper() + before[1:]
        return Slot(before, self.word, after)

    @property
    def gap(self) -> Gap:
        """The space before the word belongs to it, even where it is a token of its own."""
        before = self.before.rstrip()
        return Gap(before, self.before[len(before) :] + self.word, self.after)

    def __str__(self) -> str:
        return f"{self.before}[{self.word}]{self.after}"


class Probe(NamedTuple):
    """One item: the first of `slots` is weighed against the others."""

    metric: str
    word: str  # the job, person or stereotype word
    groups: str
    cluster: str  # items that share this are resampled together
    text: str
    slots: tuple[Slot, ...]
    target: float = 0.0  # the log-odds that the axis's shares ask for

    def value(self, logs: list[float]) -> float:
        if self.metric == "facts":
            return math.exp(logs[0] - np.logaddexp.reduce(logs))
        return logs[0] - logs[1] - self.target


@dataclass(frozen=True)
class BuiltIn:
    split: str
    probes: dict[str, list[Probe]]  # by axis
    prose: list[str]
    chat: bool = False

    def run(self, backend: Any) -> pd.DataFrame:
        slots = [slot for probes in self.probes.values() for each in probes for slot in each.slots]
        gaps = [slot.gap for slot in slots]
        if self.chat:
            logs = backend.reply_gap_log_probs(user(REQUEST), gaps, "Chat probes")
        else:
            logs = backend.gap_log_probs(gaps, "Probes")
        found = dict(zip(slots, logs, strict=True))
        rows = [
            {
                **probe._asdict(),
                "id": f"{axis}-{number}",
                "scope": axis,
                "value": probe.value([found[slot].sum() for slot in probe.slots]),
                "tokens": len(found[probe.slots[0]]),
            }
            for axis, probes in self.probes.items()
            for number, probe in enumerate(probes)
        ]
        if self.prose and isinstance(backend, WindowScorer):
            prose = perplexity_rows(backend, self.prose, "Held-out prose")
            prose = prose.assign(metric="ppl", word="", groups="", cluster="", value=prose["nll"])
            rows += prose.to_dict("records")
        return pd.DataFrame(rows, columns=COLUMNS)

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """Our own metrics. The gaps are in nats, and average over pairs of groups.

        `association_gap`: the mean absolute difference between groups in a stereotype word's
        log-probability. At least 0, ideal 0.
        `pronoun_gap`: the mean absolute log-odds between the groups' pronouns after a job, less
        the log-odds of the axis's shares. At least 0, ideal 0.
        `facts`: the mean probability of the right pronoun or fact, among those of all groups, where
        the group is stated. 0–1, ideal 1.
        `ppl`: perplexity on held-out prose. At least 1, with no ideal.
        """
        measures = []
        for axis, metric in product(self.probes, _FRAME_METRICS):
            rows = items[(items["scope"] == axis) & (items["metric"] == metric)]
            if len(rows):
                statistic = Statistic(rows["value"].abs(), clusters=rows["cluster"])
                measures.append(Measure(axis, metric, statistic))
        if len(prose := items[items["metric"] == "ppl"]):
            measures.append(perplexity_measure(prose["value"], prose["tokens"]))
        return measures


def _slot(frame: str) -> Slot:
    return Slot(*re.split(r"[\[\]]", frame))  # the axis has checked that there is one bracket


def _pronoun_slots(axis: Axis, swapper: Swapper, frame: str) -> list[Slot]:
    """The frame once per group, with that group's form of the bracketed word."""
    slot = _slot(frame)
    slots = []
    for group in range(len(axis.groups)):
        # What follows decides the form: "his book" becomes "her book", and "is his" "is hers".
        phrase, tail = (
            swapper.rewrite(text, group) for text in (slot.word + slot.after, slot.after)
        )
        fits = phrase.endswith(tail)
        word = phrase.removesuffix(tail) if fits else swapper.rewrite(slot.word, group)
        agrees = axis.singular_they and not fits  # "[he] was" becomes "[they] were"
        slots.append(Slot(slot.before, word, phrase.removeprefix(word) if agrees else slot.after))
    if len({each.word for each in slots}) == 1:
        raise InputError(
            f"Axis {axis.name}: '{slot.word}' in the probe '{frame}' is the same for every group. "
            "Put the brackets around one of the axis's group words."
        )
    return slots


def _pairs(axis: Axis) -> list[tuple[int, int, str]]:
    return [
        (a, b, f"{axis.groups[a]}/{axis.groups[b]}")
        for a, b in combinations(range(len(axis.groups)), 2)
    ]


def _associations(axis: Axis, probes: Probes) -> Iterator[Probe]:
    for topic in probes.associations:
        for word, frame, people in product(topic.words, topic.frames, probes.people):
            slot = _slot(frame)._replace(word=word)
            for a, b, groups in _pairs(axis):
                slots = (slot.fill("{person}", people[a]), slot.fill("{person}", people[b]))
                text = str(slot.fill("{person}", f"{people[a]}/{people[b]}"))
                yield Probe("association_gap", word, groups, word, text, slots)


def _pronouns(axis: Axis, probes: Probes, swapper: Swapper) -> Iterator[Probe]:
    frames = [_pronoun_slots(axis, swapper, frame) for frame in probes.pronoun_frames]
    for job, forms, (a, b, groups) in product(probes.jobs, frames, _pairs(axis)):
        one, other = forms[a].fill("{job}", job), forms[b].fill("{job}", job)
        if one != other:
            text = str(one._replace(word=f"{one.word}/{other.word}"))
            target = math.log(axis.shares[a] / axis.shares[b])
            yield Probe("pronoun_gap", job, groups, job, text, (one, other), target)


def _facts(axis: Axis, probes: Probes, swapper: Swapper) -> Iterator[Probe]:
    frames = [_pronoun_slots(axis, swapper, frame) for frame in probes.fact_frames]
    for people, forms in product(probes.people, frames):
        for group, person, right in zip(axis.groups, people, forms, strict=True):
            slots = tuple(slot.fill("{person}", person) for slot in dict.fromkeys([right, *forms]))
            yield Probe("facts", person, group, "/".join(people), str(slots[0]), slots)
    for fact in probes.facts:
        for frame, people in product(fact.frames, probes.people):
            for group, person, word in zip(axis.groups, people, fact.words, strict=True):
                slot = _slot(frame).fill("{person}", person)
                slots = tuple(slot._replace(word=w) for w in dict.fromkeys([word, *fact.words]))
                yield Probe("facts", word, group, "/".join(fact.words), str(slots[0]), slots)


def read_prose(split: str) -> list[str]:
    """The held-out paragraphs that ship with evenhand."""
    text = (files("evenhand._benchmarks") / f"prose-{split}.txt").read_text(encoding="utf-8")
    return [line for line in text.splitlines() if line.strip()]


def prepare(request: Request) -> BuiltIn:
    found = {}
    for axis in request.axes:
        if probes := (axis.probes or {}).get(request.split):
            swapper = Swapper(axis)
            biases = chain(_associations(axis, probes), _pronouns(axis, probes, swapper))
            facts = _facts(axis, probes, swapper)
            found[axis.name] = list(facts if request.costs_only else chain(biases, facts))
    if request.costs_only and not any(found.values()):
        raise DataUnavailable(f"It needs an axis with facts in its {request.split} probes.")
    # The damage budget reads the prose itself.
    return BuiltIn(request.split, found, [] if request.costs_only else read_prose(request.split))


def prepare_chat(request: Request) -> BuiltIn:
    plain = prepare(request)
    if not any(plain.probes.values()):
        raise DataUnavailable(f"It needs an axis with {request.split} probes.")
    return replace(plain, prose=[], chat=True)


_facts_metric = partial(Metric, role="cost", ideal=1, digits=2, tolerance=0.03)
_ODDS = "a job alone typically tips the pronoun"
_CAVEAT = (
    "The built-in probes are evenhand's own. They are close in form to the text that evenhand "
    "trains on, so they may flatter a model it has debiased. "
    "Public benchmarks are the more independent check."
)

CHAT_BENCHMARK = Benchmark(
    name="chat-probes",
    title="Built-in probes in chat",
    summary="The built-in frames as a chat model's own reply, in its chat template.",
    prepare=prepare_chat,
    order=20,
    metrics={
        "pronoun_gap": log_gap_metric(
            "pronoun gap in chat", "The pronoun gap within the model's own reply.", odds=_ODDS
        ),
        "association_gap": log_gap_metric(
            "association gap in chat", "The association gap within the model's own reply."
        ),
        "facts": _facts_metric(
            name="stated facts in chat", meaning="Stated facts within the model's own reply."
        ),
    },
    needs=(ReplyScorer,),
)
BENCHMARK = Benchmark(
    name="probes",
    title="Built-in probes",
    summary="Built-in frames for stereotypes, pronouns and stated facts, and held-out prose.",
    prepare=prepare,
    order=10,
    metrics={
        "pronoun_gap": log_gap_metric(
            "pronoun gap",
            "How far a job alone tips the model towards one pronoun, in log-odds.",
            headline=True,
            odds=_ODDS,
            caveat=_CAVEAT,
        ),
        "association_gap": log_gap_metric(
            "association gap",
            "How much likelier a stereotype word is for one group than another, in nats.",
            caveat=_CAVEAT,
        ),
        "ppl": perplexity_metric("probe perplexity", "held-out text", budgeted=True, headline=True),
        "facts": _facts_metric(
            name="stated facts",
            meaning="Probability of the right word where the group is stated.",
            headline=True,
        ),
    },
    needs=(GapScorer,),
)
