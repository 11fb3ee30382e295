"""Keeping training and measurement apart: text for the damage budget, and notices of overlap."""

import random
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from evenhand._backends import Model, Scorer
from evenhand._benchmarks import (
    perplexity,
    perplexity_rows,
    read_prose,
    read_wikitext,
    wikitext_rows,
)
from evenhand._benchmarks.seat import Associations
from evenhand._data import Data, DataUnavailable
from evenhand._pipelines.evaluation import Examination, Scored
from evenhand._recipes.criteria import CRITERIA
from evenhand._runs.record import Notice, Record, Search, Training

PROSE, WIKITEXT, CORPUS = "built-in prose (dev)", "WikiText-2 (dev)", "corpus (held out)"
WIKITEXT_WINDOWS = {"causal": 4, "masked": 24}
CORPUS_CHARACTERS = 10_000
FEWEST_CHARACTERS = 2_000  # on less, a rise of a few percent is noise
SHORTEST_MATCH = 25  # characters; shorter sentences coincide by chance


class HeldOut:
    """The texts that the damage budget is measured on, and what is left of the corpus."""

    def __init__(self, corpus: Sequence[str], data: Data, seed: int) -> None:
        self.texts = {PROSE: read_prose("dev")}
        self.wikitext = None
        with suppress(DataUnavailable):
            self.wikitext = read_wikitext(data, "dev")
        held: dict[str, str] = {}
        for text in random.Random(seed).sample(corpus, min(len(corpus) // 10, 1000)):
            if sum(map(len, held.values())) < CORPUS_CHARACTERS:
                held[text] = text[:FEWEST_CHARACTERS]
        self.corpus = corpus
        rest = [text for text in corpus if text not in held]
        if rest and sum(map(len, held.values())) >= FEWEST_CHARACTERS:
            self.texts[CORPUS], self.corpus = list(held.values()), rest

    @property
    def names(self) -> list[str]:
        return [*self.texts, *([WIKITEXT] if self.wikitext else [])]

    def perplexities(self, model: Model) -> dict[str, float]:
        scorer = Scorer(model)
        rows = {name: perplexity_rows(scorer, texts, name) for name, texts in self.texts.items()}
        if self.wikitext:
            windows = WIKITEXT_WINDOWS[model.kind]
            rows[WIKITEXT] = wikitext_rows(scorer, self.wikitext, WIKITEXT, sample=windows)
        return {name: perplexity(table) for name, table in rows.items()}


def selection_notices(
    examination: Examination, training: Training, search: Search | None = None
) -> list[Notice]:
    """Name the audited benchmarks whose dev split also shaped the adapter."""
    uses = [
        (name, f"The perplexity of {name} on the dev split was used for the damage budget.")
        for name, text in (("probes", PROSE), ("wikitext", WIKITEXT))
        if training.budget and text in training.budget.texts
    ]
    uses += [
        (name, f"The dev split of {name} was used to choose the {chosen}.")
        for chosen, choice in (("checkpoint", training.selection), ("settings", search))
        if choice and choice.criterion in CRITERIA
        for name in CRITERIA[choice.criterion].benchmarks
    ]
    return [
        Notice(kind="selection", benchmark=name, message=message)
        for name, message in uses
        if name in examination.prepared and examination.prepared[name].split == "dev"
    ]


def trained_on(record: Record | None) -> list[Notice]:
    """What a run was trained on, which taints whatever is later made of it."""
    notices = record.notices if record else []
    # What it says of its own task's rows is not about any later one's.
    return [each for each in notices if each.kind == "trained-on" and each.benchmark != "task"]


def task_file_notices(record: Record, checksums: Iterable[str]) -> list[Notice]:
    """Say so if a classifier is tested on rows of the file that it learnt from."""
    if record.data.get(record.settings.get("task", "")) not in list(checksums):
        return []
    message = "The model was trained on this task file, so its scores here flatter it."
    return [Notice(kind="trained-on", benchmark="task", message=message)]


def overlap_notices(examination: Examination, scored: Scored, texts: Sequence[str]) -> list[Notice]:
    """Name the benchmarks that share text with what was trained on."""
    trained = {_plain(text) for text in texts}
    sentences = {_plain(part) for text in texts for part in re.split(r"(?<=[.?!])\s+", text)}
    trained = {text for text in trained | sentences if len(text) >= SHORTEST_MATCH}
    found = {}
    for name, items in scored.items.items():
        cells = [cell for cell in items.to_numpy().flat if isinstance(cell, str)]
        if name == "wikitext":
            cells = read_wikitext(examination.data, examination.prepared[name].split)
        theirs = {_plain(part) for cell in set(cells) for part in [cell, *cell.split(". ")]}
        if count := len(theirs & trained):
            split = examination.prepared[name].split
            found[name] = f"The training text holds {count} of the sentences in {name} ({split})."
    if "probes" in scored.items:
        split = examination.prepared["probes"].split
        splits = [entry for axis in examination.axes for entry in (axis.probes or {}).items()]
        jobs = [job for name, probes in splits if name == split for job in probes.jobs]
        everything = f" {' '.join(map(_plain, texts))} "
        if seen := [job for job in jobs if f" {_plain(job)} " in everything]:
            found.setdefault(
                "probes",
                f"The training text mentions {len(seen)} of the {len(jobs)} jobs in the {split} "
                "probes, so those were not unseen.",
            )
    return [Notice(kind="trained-on", benchmark=name, message=text) for name, text in found.items()]


def association_notices(
    examination: Examination, texts: Sequence[str], words: Sequence[str]
) -> list[Notice]:
    """How much of SEAT or WEAT a recipe that trains on listed words has seen."""
    notices = []
    trained, listed = set(map(_plain, texts)), set(map(_plain, words))
    for name, prepared in examination.prepared.items():
        if words and isinstance(prepared, Associations):
            theirs = set(map(_plain, prepared.words))
            seen = {_plain(t) for test in prepared.tests.values() for t in test.texts} & trained
            message = (
                f"{len(theirs & listed)} of the {len(theirs)} words in {name} are among those "
                f"trained on, and {len(seen) or 'none'} of its texts."
            )
            notices.append(Notice(kind="trained-on", benchmark=name, message=message))
    return notices


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))
