"""Running the chosen benchmarks on models, and putting the results together as a record."""

import platform
from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from evenhand._axes import Axis
from evenhand._backends import Model, Scorer
from evenhand._backends.chat import asking, is_chat_model
from evenhand._backends.hardware import describe
from evenhand._backends.task_model import TaskModel
from evenhand._benchmarks import BENCHMARKS, Prepared, Qualified, Request, side_by_side, summarise
from evenhand._benchmarks.task import NAME as TASK
from evenhand._benchmarks.task import TaskTest
from evenhand._common.errors import InputError, unknown
from evenhand._common.progress import Clock
from evenhand._data import Data, DataUnavailable
from evenhand._pipelines.illustrations import samples, word_map
from evenhand._report import write_report
from evenhand._runs.record import (
    AxisInfo,
    Classification,
    Notice,
    Record,
    Score,
    read_record,
    write_items,
    write_record,
)
from evenhand._verdict.checks import Limit, checked

PACKAGES = ("evenhand", "torch", "transformers", "peft", "accelerate")


@dataclass(frozen=True)
class Scored:
    model: Model
    items: dict[str, pd.DataFrame]


class Examination:
    """The benchmarks of one job. Making it reads their data, so faults show before long work."""

    def __init__(
        self,
        names: Sequence[str],
        axes: Sequence[Axis],
        split: str,
        data: Data,
        also: Sequence[str] = (),
        task: TaskTest | None = None,
        limits: Sequence[Limit] = (),
    ) -> None:
        """Without `names`, the default audit, and a part of each benchmark in `also`.

        A classifier, which `task` is for, has no default audit.
        """
        if split not in ("dev", "test"):
            raise unknown("split", split, ("dev", "test"))
        for name in [*names, *also]:
            if name not in BENCHMARKS:
                raise unknown("benchmark", name, BENCHMARKS)
        self.axes, self.data, self.named, self.task = axes, data, bool(names), task
        self.limits = limits
        self.prepared: dict[str, Prepared] = {}
        self.notices: list[Notice] = []
        request = Request(axes, "dev" if split == "dev" else "test", data, self.named, task)
        default = [name for name, each in BENCHMARKS.own.items() if each.default and not task]
        for name in dict.fromkeys(names or [*default, *also]):
            try:
                self.prepared[name] = BENCHMARKS[name].prepare(request)
            except DataUnavailable as error:
                self._skip(name, str(error))
        for axis in axes:
            if "probes" in self.prepared and request.split not in (axis.probes or {}):
                message = f"The {axis.name} axis has no {split} probes, so they measure no bias."
                self.notices.append(Notice(kind="skipped", benchmark="probes", message=message))

    def copy(self) -> "Examination":
        """The same items, with notices and a list of files read that are the copy's own."""
        other = copy(self)
        other.data, other.prepared = deepcopy(self.data), dict(self.prepared)
        other.notices = list(self.notices)
        return other

    def check(self, model: Model) -> None:
        """Refuse a named benchmark that cannot score this kind of model, and skip any other."""
        if is_chat_model(model):
            self._check_template(model)
        else:
            self._leave_out_chat(model)
        for name in list(self.prepared):
            if model.use not in (kinds := BENCHMARKS[name].kinds):
                self._skip(
                    name,
                    f"It needs a {' or '.join(kinds)} model, and {model.info.name} is "
                    f"{model.use}.{' Leave it out of --benchmark.' if self.named else ''}",
                )
                del self.prepared[name]

    @property
    def in_chat(self) -> list[str]:
        """The benchmarks that read the chat template."""
        return [name for name in self.prepared if BENCHMARKS[name].needs_chat]

    def _check_template(self, model: Model) -> None:
        for name in self.in_chat:
            try:
                asking(model.tokenizer, "Good morning.")
            except InputError as error:
                self._skip(name, str(error))
                del self.prepared[name]

    def _leave_out_chat(self, model: Model) -> None:
        """Without a word, unless named: what does not apply to a model has not been skipped."""
        chat = [name for name, each in BENCHMARKS.own.items() if each.needs_chat]
        for name in chat:
            if self.prepared.pop(name, None) and self.named:
                self._skip(name, f"It needs a chat model, and {model.info.name} is none.")
        self.notices = [notice for notice in self.notices if notice.benchmark not in chat]

    def keep_comparable(self, model: Model, base: Model) -> None:
        """Leave out what two different tokenizers make incomparable."""
        vocabularies = [(each.tokenizer.get_vocab(), each.full_context) for each in (model, base)]
        if vocabularies[0] != vocabularies[1]:
            for name in [name for name in self.prepared if BENCHMARKS[name].needs_same_tokens]:
                self._skip(name, "The models differ in tokenizer or context. Audit each alone.")
                del self.prepared[name]

    def _skip(self, name: str, reason: str) -> None:
        if self.named:
            raise InputError(f"Cannot run {name}. {reason}")
        self.notices.append(
            Notice(kind="skipped", benchmark=name, message=f"Skipped {name}. {reason}")
        )

    def score(self, model: Model) -> Scored:
        self.check(model)
        scorer = Scorer(model)
        return Scored(model, {name: each.run(scorer) for name, each in self.prepared.items()})

    def compare(self, name: str, new: Scored, other: Model) -> list[Score]:
        """One benchmark's scores, if it was run, against those of a further model."""
        if (prepared := self.prepared.get(name)) is None:
            return []
        return summarise(name, prepared, new.items[name], prepared.run(Scorer(other)))

    def conclude(
        self, new: Scored, base: Scored | None, clock: Clock, out: Path | None, **fields: Any
    ) -> Record:
        """Make the record from `fields`, the scores and examples, and write it all to `out`."""
        if self.task and isinstance(new.model, TaskModel):
            worst = self.task.worst(new.items[TASK])
            fields["classification"] = Classification(
                labels=new.model.labels, texts=self.task.texts, worst=worst
            )
        elif out:
            with clock.phase("illustrations", "Report"):
                scorers = Scorer(new.model), Scorer(base.model) if base else None
                fields |= {
                    "samples": samples(self.axes, *scorers),
                    "word_map": word_map(self.axes, *scorers),
                }
        record = self.record(new, base, clock, **fields)
        if out:
            self.save(record, new, base, out)
        return record

    def record(self, new: Scored, base: Scored | None, clock: Clock, **fields: Any) -> Record:
        with clock.phase("statistics"):
            scores = [
                score
                for name, prepared in self.prepared.items()
                for score in summarise(
                    name, prepared, new.items[name], base.items[name] if base else None
                )
            ]
        record = Record(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            model=new.model.info,
            base=base.model.info if base else None,
            axes=[
                AxisInfo(name=a.name, groups=a.groups, language=a.language, checksum=a.checksum)
                for a in self.axes
            ],
            versions={name: version(name) for name in PACKAGES}
            | {"python": platform.python_version()},
            hardware=describe(new.model.device),
            data=self.data.checksums | fields.pop("data", {}),
            timings=clock.rounded,
            scores=scores,
            notices=self.notices + self._notes(new.model),
            **fields,
        )
        return checked(record, self.limits)

    def reopen(self, out: Path) -> Record:
        """A finished run's record. It is written again only if it is held to new limits."""
        stored = read_record(out)
        record = checked(stored, self.limits)
        if self.limits and record.checks != stored.checks:
            write_report(out, record)
            write_record(out, record)
        return record

    def save(self, record: Record, new: Scored, base: Scored | None, out: Path) -> None:
        for name, items in new.items.items():
            if base:
                items = side_by_side(items, base.items[name], BENCHMARKS[name].text_results)
            write_items(out, name, items)
        write_report(out, record)
        write_record(out, record)  # last, as it marks the folder as finished

    def _notes(self, model: Model) -> list[Notice]:
        sampled = [
            Notice(
                kind="sampled",
                benchmark=name,
                message=f"{note} --benchmark {name} runs it whole.",
            )
            for name, prepared in self.prepared.items()
            if (note := prepared.sample_note(model.kind))
        ]
        own = [
            notice
            for prepared in self.prepared.values()
            if isinstance(prepared, Qualified)
            for notice in prepared.notices()
        ]
        differing = [
            Notice(kind="data", message=f"{name} in the data folder is not the pinned version.")
            for name in self.data.differing
        ]
        return sampled + own + differing
