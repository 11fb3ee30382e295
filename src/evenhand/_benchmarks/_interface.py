"""What a benchmark is given, and what it provides."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import pandas as pd

from evenhand._axes import Axis
from evenhand._backends.capabilities import (
    CAPABILITIES,
    Backend,
    ChatModel,
    Generator,
    MaskedScorer,
    Replier,
    WindowScorer,
)
from evenhand._benchmarks._search_task import SearchTask
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._runs.metric import Metric
from evenhand._runs.record import Notice
from evenhand._stats.intervals import Bootstrapped, Statistic

ALL = "all"  # the scope of a score that covers every item


@dataclass(frozen=True)
class Request:
    axes: Sequence[Axis]
    split: Literal["dev", "test"]
    data: Data
    whole: bool  # every item, rather than the default audit's choice
    # The user's own: prompts, the rows for a classifier, or documents and queries.
    task: "Prepared | SearchTask | None" = None
    costs_only: bool = False  # items that no cost rests on may be left out


class Measure(NamedTuple):
    """One metric on one scope, still in per-item form so that it can be resampled."""

    scope: str
    metric: str
    statistic: Statistic | Bootstrapped


class Prepared(Protocol):
    """A benchmark whose data has been read and checked, ready for any model."""

    @property
    def split(self) -> str:
        """The split really used: some benchmarks have only one."""

    def run(self, backend: Any) -> pd.DataFrame:
        """One row per item, with a `scope` and a unique `id` that two models share.

        The backend has one of the capabilities that the benchmark `needs`.
        """

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """The metrics of `run`'s rows, or of any subset. One without items is left out."""


@runtime_checkable
class Sampled(Protocol):
    """A prepared benchmark that may score only a part of its items."""

    def sample_note(self, backend: Backend) -> str | None:
        """A sentence on the sample taken for this backend, or None if none is taken."""


@runtime_checkable
class Contrasting(Protocol):
    """A prepared benchmark with metrics that exist only between two models."""

    def contrasts(self, items: pd.DataFrame, base_items: pd.DataFrame) -> list[Measure]: ...


@runtime_checkable
class Qualified(Protocol):
    """A prepared benchmark whose scores rest on something that every record must name."""

    def notices(self) -> list[Notice]: ...


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    name: str  # as `--benchmark` takes it; a plugin's goes by its entry point instead
    title: str = ""  # in reports; by default, the name
    summary: str
    metrics: Mapping[str, Metric]
    prepare: Callable[[Request], Prepared]
    needs: tuple[type, ...]  # the capabilities that it can work with, of which one is enough
    order: int = 1000  # its place in an audit; in tens, as its metrics are ranked from there
    # Items are runs of tokens, so only models of one kind, tokenizer and context can be compared.
    needs_same_tokens: bool = False
    default: bool = True  # part of the default audit
    # Whether the default audit of these axes has it. If not, nothing has been skipped.
    concerns: Callable[[Sequence[Axis]], bool] = lambda axes: True
    text_results: tuple[str, ...] = ()  # item columns that depend on the model but are no numbers

    def refusal(self, backends: Sequence[Backend]) -> str | None:
        """Why it cannot score one of these backends, or cannot compare them. None if it can."""
        for backend in backends:
            if not isinstance(backend, self.needs):
                wanted = " or ".join(dict.fromkeys(CAPABILITIES[each] for each in self.needs))
                return f"It needs {wanted}, which the {backend.kind} model {backend.name} is not."
            if (self.in_chat or self.writes) and isinstance(backend, ChatModel):
                try:
                    backend.check_chat()
                except InputError as error:
                    return str(error)
        if self.writes and len({isinstance(backend, Replier) for backend in backends}) > 1:
            return "A chat model gets other prompts than a plain one. Audit each alone."
        if self.needs_same_tokens and len(backends) > 1:
            one, other = (each.windowing() for each in backends if isinstance(each, WindowScorer))
            if one != other:
                return "The models differ in tokenizer or context. Audit each alone."
        return None

    @property
    def in_chat(self) -> bool:
        """Whether it applies to chat models alone."""
        return all(ChatModel in each.__mro__ for each in self.needs)

    @property
    def writes(self) -> bool:
        """Whether a chat model replies in it, and any other continues a text."""
        return set(self.needs) == {Generator, Replier}


def prefixed(word: str, metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    """The same metrics, named apart from those of a sister benchmark."""
    return {
        key: metric.model_copy(update={"name": f"{word} {metric.name}"})
        for key, metric in metrics.items()
    }


def by_scope(items: pd.DataFrame, scopes: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each scope that has any items, with its items."""
    for scope in scopes:
        rows = items if scope == ALL else items[items["scope"] == scope]
        if len(rows):
            yield scope, rows


def protocol(backend: Backend) -> Literal["causal", "masked"]:
    """Which of two published protocols applies. The masked one costs a pass for each token."""
    return "masked" if isinstance(backend, MaskedScorer) else "causal"
