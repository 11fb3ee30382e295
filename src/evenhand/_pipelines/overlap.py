"""Notices of what training, or a choice made on dev data, has seen of the benchmarks."""

import re
from collections.abc import Iterable, Sequence

from evenhand._benchmarks import (
    read_wikitext,
)
from evenhand._benchmarks.bloomberg import Hiring
from evenhand._benchmarks.grep_biasir import GrepBiasIR
from evenhand._benchmarks.ranking import NAME as RANKING
from evenhand._benchmarks.seat import Associations
from evenhand._pipelines.held_out import PROSE, WIKITEXT
from evenhand._pipelines.held_out_search import BENCHMARK_OF
from evenhand._pipelines.suite import Results, Suite
from evenhand._recipes.criteria import CRITERIA
from evenhand._runs.record import Notice, Record, Search, Training

SENTENCE_END = re.compile(r"(?<=[.?!])\s+")
SHORTEST_MATCH = 25  # characters; shorter sentences coincide by chance


def selection_notices(
    suite: Suite, training: Training, search: Search | None = None
) -> list[Notice]:
    """Name the audited benchmarks whose dev split also shaped the adapter."""
    uses = [
        (name, f"The perplexity of {name} on the dev split was used for the damage budget.")
        for name, text in (("probes", PROSE), ("wikitext", WIKITEXT))
        if training.budget and text in training.budget.texts
    ]
    if budget := training.budget:
        searches = [name for text, name in BENCHMARK_OF.items() if text in budget.texts]
        uses += [
            (name, f"The dev split of {name} was used for the damage budget.")
            for name in [*searches, *budget.sets]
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
        if name in suite.prepared and suite.prepared[name].split == "dev"
    ]


def trained_on(record: Record | None) -> list[Notice]:
    """What a run was trained on, which taints whatever is later made of it."""
    notices = record.notices if record else []
    # What it says of its own task's rows is not about any later one's.
    return [each for each in notices if each.kind == "trained-on" and each.benchmark != "task"]


def task_file_notices(record: Record, checksums: Iterable[str]) -> list[Notice]:
    """Say so if a model is tested on rows of the file that it learnt from."""
    if record.model.use:
        corpus = {record.data.get(name) for name in record.settings.get("corpus", [])}
        message = "The model was trained on some of these documents, so its scores here flatter it."
        seen = corpus & set(checksums)
        return [Notice(kind="trained-on", benchmark=RANKING, message=message)] if seen else []
    learnt = record.settings.get("task") or record.settings.get("prompts") or ""
    if record.data.get(learnt) not in list(checksums):
        return []
    message = "The model was trained on this task file, so its scores here flatter it."
    return [Notice(kind="trained-on", benchmark="task", message=message)]


def overlap_notices(suite: Suite, results: Results, texts: Sequence[str]) -> list[Notice]:
    """Name the benchmarks that share text with what was trained on."""
    trained = {_plain(text) for text in texts}
    sentences = {_plain(part) for text in texts for part in SENTENCE_END.split(text)}
    trained = {text for text in trained | sentences if len(text) >= SHORTEST_MATCH}
    found = {}
    for name, items in results.items.items():
        cells = [cell for cell in items.to_numpy().flat if isinstance(cell, str)]
        if name == "wikitext":
            cells = read_wikitext(suite.data, suite.prepared[name].split)
        elif isinstance(prepared := suite.prepared[name], Hiring | GrepBiasIR):
            # Their items hold scores, and not the documents.
            cells = [part for text in prepared.texts for part in SENTENCE_END.split(text)]
        theirs = {_plain(part) for cell in set(cells) for part in [cell, *cell.split(". ")]}
        if count := len(theirs & trained):
            split = suite.prepared[name].split
            found[name] = f"The training text holds {count} of the sentences in {name} ({split})."
    if "probes" in results.items:
        split = suite.prepared["probes"].split
        splits = [entry for axis in suite.axes for entry in (axis.probes or {}).items()]
        jobs = [job for name, probes in splits if name == split for job in probes.jobs]
        everything = f" {' '.join(map(_plain, texts))} "
        if seen := [job for job in jobs if f" {_plain(job)} " in everything]:
            found.setdefault(
                "probes",
                f"The training text mentions {len(seen)} of the {len(jobs)} jobs in the {split} "
                "probes, so those were not unseen.",
            )
    return [Notice(kind="trained-on", benchmark=name, message=text) for name, text in found.items()]


def association_notices(suite: Suite, texts: Sequence[str], words: Sequence[str]) -> list[Notice]:
    """How much of SEAT or WEAT a recipe that trains on listed words has seen."""
    notices = []
    trained, listed = set(map(_plain, texts)), set(map(_plain, words))
    for name, prepared in suite.prepared.items():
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
