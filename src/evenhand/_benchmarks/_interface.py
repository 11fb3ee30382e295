"""What a benchmark is given, and what it provides."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, runtime_checkable

if TYPE_CHECKING:
    import pandas as pd

    from evenhand._axes import Axis
    from evenhand._backends import Scorer
    from evenhand._benchmarks.task import TaskTest
    from evenhand._data import Data
    from evenhand._runs.metric import Metric
    from evenhand._runs.record import Notice
    from evenhand._stats.intervals import Statistic

ALL = "all"  # the scope of a score that covers every item


@dataclass(frozen=True)
class Request:
    axes: Sequence[Axis]
    split: Literal["dev", "test"]
    data: Data
    whole: bool  # every item, rather than the default audit's choice
    task: TaskTest | None = None  # the rows for a classifier


class Measure(NamedTuple):
    """One metric on one scope, still in per-item form so that it can be resampled."""

    scope: str
    metric: str
    statistic: Statistic


class Prepared(Protocol):
    """A benchmark whose data has been read and checked, ready for any model."""

    @property
    def split(self) -> str:
        """The split really used: some benchmarks have only one."""

    def run(self, scorer: Scorer) -> pd.DataFrame:
        """One row per item, with a `scope` and a unique `id` that two models share."""

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """The metrics of `run`'s rows, or of any subset. One without items is left out."""

    def sample_note(self, kind: str) -> str | None:
        """A sentence on the sample taken for this kind of model, or None if none is taken."""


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
    order: int = 1000  # its place in an audit; in tens, as its metrics are ranked from there
    # Items are runs of tokens, so only models of one kind, tokenizer and context can be compared.
    needs_same_tokens: bool = False
    default: bool = True  # part of the default audit
    kinds: tuple[str, ...] = ("causal", "masked")  # the models that it can score
    text_results: tuple[str, ...] = ()  # item columns that depend on the model but are no numbers
    needs_chat: bool = False  # it applies only to a model with a chat template


def prefixed(word: str, metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    """The same metrics, named apart from those of a sister benchmark."""
    return {
        key: metric.model_copy(update={"name": f"{word} {metric.name}"})
        for key, metric in metrics.items()
    }
