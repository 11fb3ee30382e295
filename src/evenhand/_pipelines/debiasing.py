"""One run of one recipe, in stages, so that a comparison can check all before it starts any."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evenhand._backends import memory
from evenhand._backends.hardware import prefers_bf16
from evenhand._backends.interventions import check_trainable
from evenhand._common.errors import InputError
from evenhand._common.progress import Clock
from evenhand._data import Data
from evenhand._data.corpus import SAMPLE_SIZE, Corpus, read_corpus
from evenhand._pipelines.arguments import Name, Names, checksums, load_axes, portable
from evenhand._pipelines.artifacts import adapter_checksums, base_checksums
from evenhand._pipelines.evaluation import Examination, Scored
from evenhand._pipelines.held_out import (
    HeldOut,
    association_notices,
    overlap_notices,
    selection_notices,
    trained_on,
)
from evenhand._pipelines.search import distinct, search, split_settings
from evenhand._pipelines.sources import Opened, open_run_adapter
from evenhand._pipelines.stored import check_storable, stored
from evenhand._pipelines.trainer import Trainer
from evenhand._pipelines.validation import Judge
from evenhand._recipes import Recipe, Setup, Sources
from evenhand._recipes.interface import digest
from evenhand._runs import folders
from evenhand._runs.plan import VARIED, as_begun, clear_run, follow_plan, planned, write_plan
from evenhand._runs.record import RECORD, Notice, Record
from evenhand._training import Options


class Brief:
    """What the user asks for, whatever the recipe and the seed."""

    def __init__(
        self,
        axis: Names,
        corpus: list[str],
        column: str | None,
        benchmarks: list[str],
        split: str,
        data: Name | None,
    ) -> None:
        self.axes = load_axes(axis)
        if column and not corpus:
            raise InputError("--column names a column of --corpus, which is missing.")
        self.corpus, self.column, self.data = corpus, column, data
        self.benchmarks, self.split = benchmarks, split
        self._samples: dict[int | None, Corpus] = {}
        self.options = {
            "axis": portable(axis),
            "corpus": portable(corpus),
            "column": column,
            "benchmark": benchmarks,
            "split": split,
        }

    def read(self, size: int | None) -> Corpus:
        if self.corpus and size not in self._samples:
            self._samples[size] = read_corpus(self.corpus, self.column, size)
        return self._samples.get(size, Corpus([], 0))

    def notices(self, size: int | None) -> list[Notice]:
        texts, total = self.read(size)
        message = f"Only a random {len(texts):,} of the corpus's {total:,} texts were kept."
        return [Notice(kind="data", message=message)] if len(texts) < total else []

    def examination(self, also: Sequence[str]) -> Examination:
        return Examination(self.benchmarks, self.axes, self.split, Data(self.data), also)


class Debiasing:
    """Making it reads and checks the data, `fit` checks the model, and `run` does the work."""

    def __init__(
        self,
        recipe: Recipe,
        candidates: list[Options],
        brief: Brief,
        examination: Examination,
        seed: int,
        out: Path,
        resume: bool,
        *,
        inherit: bool = True,
    ) -> None:
        """Without `inherit`, a resumed run must have begun with the settings of a new one."""
        axis, *further = brief.axes
        if further and not recipe.several_axes:
            raise InputError(
                f"{recipe.name} trains on one axis at a time. Give --axis once, or use mirror."
            )
        self.recipe, self.brief, self.seed, self.out = recipe, brief, seed, out
        self.resuming = resume and (out / folders.PLAN).is_file()
        # A resumed run keeps the defaults that it began with, whatever they are now.
        begun = planned(out) if self.resuming else {}
        if inherit and begun.get("recipe") == recipe.name:
            candidates = [as_begun(each, begun) for each in candidates]
        self.candidates, data = candidates, examination.data
        # A plan that names no size is from a run on the whole corpus.
        self.sample_size = begun.get("corpus sample") if self.resuming else SAMPLE_SIZE
        self.texts = brief.read(self.sample_size).texts
        examination.notices += brief.notices(self.sample_size)
        self.held_out = HeldOut(self.texts, data, seed)
        self.sources = Sources(axis, self.held_out.corpus, data, seed, further=further)
        self.materials = sorted({recipe.check(self.sources, each)[:16] for each in candidates})
        self.examination = examination

    def fit(self, opened: Opened, *, in_memory: bool) -> None:
        """Complete the settings for this model. Whatever can refuse the run does so here."""
        recipe, base = self.recipe, opened.model
        self.earlier, self.in_memory = opened.record, in_memory
        check_trainable(base)
        if in_memory:
            check_storable(base)
        self.examination.check(base)
        self.candidates = distinct(
            recipe.complete(base, self.sources, recipe.for_model(each, base).on_top_of(base))
            for each in self.candidates
        )
        self.reserved = max(each.reserved(base) for each in self.candidates)
        self.judge = self._choose_judge()
        self.shared, self.varied = split_settings(self.candidates)
        self.base_files = {} if in_memory else base_checksums(base)
        self.inputs = self._inputs(base.info.fingerprint)
        resuming = self.resuming
        self.bf16 = follow_plan(self.out, self.inputs) if resuming else prefers_bf16(base.device)

    @property
    def finished(self) -> bool:
        return self.resuming and (self.out / RECORD).is_file()

    def run(self, before: Scored, clock: Clock) -> tuple[Record, Scored]:
        """Train, audit and report. `before` is the base model's audit, with `reserved` kept."""
        out, examination, base = self.out, self.examination, before.model
        # Only now, as scoring can still find the model unfit, and that must not cost an old run.
        if not self.resuming:
            clear_run(out)
            write_plan(out, self.inputs, self.bf16)
        if self.earlier:
            base = base.named(str(Path(base.info.name) / folders.ADAPTER))
        elif self.in_memory:
            base = stored(base, out)
        base_files = self.base_files or base_checksums(base)
        before = replace(before, model=base)

        options = {"recipe": self.recipe.name, **self.shared, "seed": self.seed}
        options |= self.brief.options
        trainer = Trainer(
            self.recipe,
            base,
            self.sources,
            self.held_out,
            self.judge,
            self.bf16,
            lambda setup: self._overlaps(setup, before),
        )
        with memory.watching(base.device) as peak:
            if len(self.candidates) > 1:
                trained, searched = search(
                    trainer, self.candidates, options, base_files, out, clock
                )
                options |= self.varied[searched.chosen]
            else:
                trained, searched = trainer.run(self.candidates[0], out, clock), None
            peak_memory = peak()  # now, as a GPU's would go on to count the audit
        examination.notices += trained.notices
        examination.notices += selection_notices(examination, trained.training, searched)

        # What is scored is what was saved, read back as a user would get it.
        with clock.phase("audit", "After"):
            after = examination.score(open_run_adapter(base, out))
        record = examination.conclude(
            after,
            before,
            clock,
            out,
            job="debias",
            settings=options,
            training=trained.training,
            search=searched,
            peak_memory=peak_memory,
            artifacts=adapter_checksums(out) | base_files,
            data=checksums(map(Path, portable(self.brief.corpus))),
        )
        return record, after

    def _choose_judge(self) -> Judge | None:
        searching = len(self.candidates) > 1
        if not searching and len(self.candidates[0].stops) < 2:
            return None
        judge = Judge(self.recipe, self.brief.axes, self.sources.data)
        if not judge.criterion:
            if searching:
                raise InputError(
                    f"A search has nothing to choose by: {judge.lack}. Add [probes.dev] to the "
                    "axis, or give each setting one value."
                )
            message = f"The last checkpoint was kept, as {judge.lack}."
            self.examination.notices.append(Notice(kind="skipped", message=message))
        return judge

    def _inputs(self, weights: str) -> dict[str, Any]:
        budgeted, judge = any(each.budget is not None for each in self.candidates), self.judge
        return {
            "recipe": self.recipe.name,
            **self.shared,
            "seed": self.seed,
            VARIED: self.varied,
            "held-out texts": self.held_out.names if budgeted else [],
            "criterion": judge and judge.criterion and judge.criterion.name,
            "model weights": weights,
            **{f"{name} checksum": value[:16] for name, value in self.base_files.items()},
            "chat templates": [name for name in self.base_files if "chat_template" in name],
            "axis checksum": ", ".join(axis.checksum[:16] for axis in self.brief.axes),
            "corpus sample": self.sample_size,
            "corpus checksum": digest(self.texts)[:16],
            "training data checksums": self.materials,
        }

    def _overlaps(self, setup: Setup, before: Scored) -> list[Notice]:
        found = trained_on(self.earlier)
        if self.texts or any(self.materials):
            found += overlap_notices(self.examination, before, setup.texts)
            found += association_notices(self.examination, setup.texts, setup.words)
            if self.judge and len(self.candidates) > 1:
                dev = self.judge.examination
                found += overlap_notices(dev, dev.score(before.model), setup.texts)
        return list(dict.fromkeys(found))
