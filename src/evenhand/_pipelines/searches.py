"""The user's search in a job: all its documents for an audit, and a held-out part for a repair."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from evenhand._axes import Axis
from evenhand._benchmarks.ranking import NAME, SearchTask
from evenhand._common.errors import InputError
from evenhand._data.search import Row, read_documents, read_queries
from evenhand._pipelines.config import AuditConfig, CompareConfig, DebiasConfig
from evenhand._pipelines.prompts import families_of, hold_out
from evenhand._runs.record import Notice

MOST_DOCUMENTS = 5000  # of a repair, which has to find the person in each
FEWEST_FAMILIES = 4  # two to rank, and as many to train on

Config = AuditConfig | DebiasConfig | CompareConfig


class Split(NamedTuple):
    documents: list[str]  # to train on
    queries: list[str]
    task: SearchTask
    notices: list[Notice]


def check_options(config: Config, use: str | None) -> None:
    """Refuse what is meant for another kind of model. `use` is None for all but these two."""
    kind = {"embedder": "an embedder", "reranker": "a reranker"}.get(use or "")
    if config.queries and not kind:
        raise InputError(
            "--queries needs an embedder or a reranker: a sentence-transformers model, or a "
            "cross-encoder that gives one score. For a language model, use --prompts."
        )
    if config.search_prompts and use != "embedder":
        raise InputError("--query-prompt and --document-prompt are for embedders. Leave them out.")
    if kind and config.prompts:
        raise InputError(f"The model is {kind}. Give it --corpus and --queries, not --prompts.")


def audited_search(config: AuditConfig) -> SearchTask:
    return _task(*_read(config, next(iter(config.column), None)))


def split_search(config: DebiasConfig | CompareConfig, axes: Sequence[Axis]) -> Split:
    """The documents to train on, and the others under names that training never uses.

    The split does not follow the seed, so that all runs on one file are judged on the same rows.
    """
    documents, queries = _read(config, config.column)
    total = len(documents)
    places = sorted(random.Random(0).sample(range(total), min(total, MOST_DOCUMENTS)))
    families = families_of({place: [documents[place].text] for place in places}, axes)
    if len(families) < FEWEST_FAMILIES:
        raise InputError(
            f"A repair needs {FEWEST_FAMILIES} documents that differ in more than their people, so "
            f"that some can be held out to judge it, and --corpus has {len(families)}. Add some, "
            "or repair the model without them and then audit it on them."
        )
    chosen = hold_out(families)
    held, kept = ([documents[p] for p in places if (p in chosen) == side] for side in (True, False))
    message = (
        f"{len(held):,} of the {total:,} documents were held out, and {len(kept):,} were left to "
        "train on. The ranking's scores are from the former, under names that were never "
        "trained on."
    )
    task, notice = _task(held, queries), Notice(kind="data", benchmark=NAME, message=message)
    return Split([row.text for row in kept], list(task.queries), task, [notice])


def _read(config: Config, column: str | None) -> tuple[list[Row], list[Row]]:
    assert config.queries is not None
    queries = read_queries(config.queries, config.query_column, config.label, column)
    documents = read_documents(config.corpus, column, config.label)
    asked, found = ({row.label for row in rows if row.label} for rows in (queries, documents))
    if config.label and not asked & found:
        raise InputError(
            f"No query has the same '{config.label}' as any document, so none is relevant. "
            "Check that column, or leave --label out."
        )
    return documents, queries


def _task(documents: Sequence[Row], queries: Sequence[Row]) -> SearchTask:
    """A query that stands in several rows is one query, with the labels of them all."""
    labelled: dict[str, dict[int, float]] = defaultdict(dict)
    for place, row in enumerate(documents):
        if row.label:
            labelled[row.label][place] = 1
    relevant: dict[str, dict[int, float]] = defaultdict(dict)
    for row in queries:
        relevant[row.text] |= labelled[row.label]
    return SearchTask(
        [row.text for row in documents],
        list(relevant),
        {place: gains for place, gains in enumerate(relevant.values()) if gains},
        [row.line for row in documents],
    )
