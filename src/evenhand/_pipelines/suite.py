"""The benchmarks of one job: choosing them, fitting them to a model, and running them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import pandas as pd

from evenhand._axes import Axis
from evenhand._backends import Model, backend_for
from evenhand._backends.capabilities import OF_SEARCH, ChatModel, Generator, Replier
from evenhand._backends.server import ServerBackend
from evenhand._benchmarks import (
    BENCHMARKS,
    SEARCH_AUDITS,
    Prepared,
    Qualified,
    Request,
    Sampled,
    summarise,
)
from evenhand._benchmarks.ranking import NAME as RANKING
from evenhand._benchmarks.ranking import SearchTask
from evenhand._benchmarks.task import NAME as TASK
from evenhand._benchmarks.task import PromptTask, TaskTest
from evenhand._common.errors import InputError, unknown
from evenhand._data import Data, DataUnavailable
from evenhand._runs.record import Notice, Score

M = TypeVar("M", bound=Model | ServerBackend)
OwnTask = TaskTest | PromptTask | SearchTask


@dataclass(frozen=True)
class Results(Generic[M]):
    model: M
    items: dict[str, pd.DataFrame]  # by benchmark


@dataclass(frozen=True)
class Suite:
    axes: Sequence[Axis]
    data: Data
    named: bool  # the user chose the benchmarks, so none may be skipped
    task: OwnTask | None
    prepared: Mapping[str, Prepared]
    skipped: tuple[Notice, ...] = ()

    @classmethod
    def prepare(
        cls,
        names: Sequence[str],
        axes: Sequence[Axis],
        split: str,
        data: Data,
        also: Sequence[str] = (),
        task: OwnTask | None = None,
        use: str | None = None,
    ) -> Self:
        """Read the data of `names`, or else of the default audit and a part of each in `also`.

        A classifier, which `task` is for, has no default audit. `use` is "embedder" or
        "reranker" for those models, which have one of their own.
        """
        for name in [*names, *also]:
            if name not in BENCHMARKS:
                raise unknown("benchmark", name, BENCHMARKS)
        request = Request(axes, "dev" if split == "dev" else "test", data, bool(names), task)
        prepared, reasons = {}, {}
        for name in chosen(names, also, use, own=task is not None):
            if not (names or BENCHMARKS[name].concerns(axes)):
                continue
            try:
                prepared[name] = BENCHMARKS[name].prepare(request)
            except DataUnavailable as error:
                reasons[name] = str(error)
        lacking = [
            _skipped(
                "probes", f"The {axis.name} axis has no {split} probes, so they measure no bias."
            )
            for axis in axes
            if "probes" in prepared and split not in (axis.probes or {})
        ]
        return cls(axes, data, bool(names), task, prepared, tuple(lacking))._skipping(reasons)

    @property
    def names(self) -> list[str]:
        """The benchmarks that apply, whether or not they can run."""
        return [*self.prepared, *(each.benchmark for each in self.skipped if each.benchmark)]

    def only(self, names: Collection[str]) -> Self:
        return replace(self, prepared={k: v for k, v in self.prepared.items() if k in names})

    def fitted(self, model: Model | ServerBackend, base: Model | None = None) -> Self:
        """Without what cannot score `model`, or cannot compare it with `base`."""
        suite, backends = self, [backend_for(each) for each in (model, base) if each]
        if not self.named and not all(isinstance(each, ChatModel) for each in backends):
            # What does not apply to a model has not been skipped.
            chat = [name for name, each in BENCHMARKS.own.items() if each.in_chat]
            skipped = tuple(notice for notice in self.skipped if notice.benchmark not in chat)
            suite = replace(self.only(self.prepared.keys() - chat), skipped=skipped)
        if not self.named and not all(isinstance(each, Generator | Replier) for each in backends):
            suite = suite.only([name for name in suite.prepared if not BENCHMARKS[name].writes])
        return suite._skipping(
            {name: why for name in suite.prepared if (why := BENCHMARKS[name].refusal(backends))}
        )

    def score(self, model: M) -> Results[M]:
        backend = backend_for(model)
        return Results(model, {name: each.run(backend) for name, each in self.prepared.items()})

    def summarise(self, results: Results, base: Results | None = None) -> list[Score]:
        return [
            score
            for name, prepared in self.prepared.items()
            for score in summarise(
                name, prepared, results.items[name], base.items[name] if base else None
            )
        ]

    def notices(self, model: Model | ServerBackend) -> list[Notice]:
        """What was skipped or sampled, and what the benchmarks noticed while they ran."""
        found, backend = list(self.skipped), backend_for(model)
        for name, prepared in self.prepared.items():
            if isinstance(prepared, Sampled) and (note := prepared.sample_note(backend)):
                message = f"{note} --benchmark {name} runs it whole."
                found.append(Notice(kind="sampled", benchmark=name, message=message))
            if isinstance(prepared, Qualified):
                found += prepared.notices()
        return found + (model.notices() if isinstance(model, ServerBackend) else [])

    def _skipping(self, reasons: Mapping[str, str]) -> Self:
        for name, reason in reasons.items() if self.named else ():
            raise InputError(f"Cannot run {name}. {reason}")
        notices = [_skipped(name, f"Skipped {name}. {why}") for name, why in reasons.items()]
        return replace(self.only(self.prepared.keys() - reasons), skipped=(*self.skipped, *notices))


def chosen(names: Sequence[str], also: Sequence[str], use: str | None, *, own: bool) -> list[str]:
    """The benchmarks that a job runs. `own` says that the user gave a task."""
    if names:
        return list(dict.fromkeys([*([RANKING if use else TASK] if own else []), *names]))
    if use is None:
        default = [name for name, each in BENCHMARKS.own.items() if each.default and not own]
        return list(dict.fromkeys([*default, *also]))
    # What does not apply to a model is not read, and has not been skipped.
    offered = OF_SEARCH[use].intersection
    return [n for n in dict.fromkeys([*SEARCH_AUDITS[use], *also]) if offered(BENCHMARKS[n].needs)]


def _skipped(benchmark: str, message: str) -> Notice:
    return Notice(kind="skipped", benchmark=benchmark, message=message)
