"""Carrying out a planned run. With lists of settings, each combination is a run within it."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evenhand._backends import memory
from evenhand._common.errors import RunError
from evenhand._common.files import remove, write_whole
from evenhand._common.progress import Clock, heading
from evenhand._pipelines.artifacts import adapter_checksums, base_checksums
from evenhand._pipelines.evaluation import illustrate, make_record, reopen, save
from evenhand._pipelines.overlap import selection_notices, trained_on
from evenhand._pipelines.planning import Run, split_settings
from evenhand._pipelines.sources import open_run_adapter
from evenhand._pipelines.stored import stored
from evenhand._pipelines.suite import Results
from evenhand._pipelines.trainer import Trained, train_adapter
from evenhand._runs import layout
from evenhand._runs.plan import begin
from evenhand._runs.record import RECORD, Candidate, Record, Search
from evenhand._training import Options
from evenhand._verdict.checks import Limit


def execute(
    run: Run, before: Results, clock: Clock, limits: Sequence[Limit] = (), *, store: bool = False
) -> tuple[Record, Results]:
    """Train, audit and report. `before` is the base model's audit; `store` says it is in memory."""
    out, base = run.config.out, before.model
    # Only now, as scoring can still find the model unfit, and that must not cost an old run.
    if not run.resuming:
        begin(out, run.plan)
    if run.parent:
        base = base.named(str(Path(base.info.name) / layout.ADAPTER))
    elif store:
        base = stored(base, out)
    # A model from memory has files only now that it is stored, here or by a comparison.
    run = replace(run, base_files=run.base_files or base_checksums(base))
    before = replace(before, model=base)

    with memory.watching(base.device) as peak:
        if len(run.candidates) > 1:
            trained = _search(run, before, clock)
        else:
            trained = train_adapter(run, run.candidates[0], before, out, clock)
        peak_memory = peak()  # now, as a GPU's would go on to count the audit
    if trained.search:
        run = _chosen(run, run.candidates[trained.search.chosen])
    return _finish(run, trained, before, clock, limits=limits, peak_memory=peak_memory)


def _chosen(run: Run, settings: Options, **options: Any) -> Run:
    return replace(run, config=run.config.replace(settings=settings.model_dump(), **options))


def _finish(
    run: Run, trained: Trained, before: Results, clock: Clock, **fields: Any
) -> tuple[Record, Results]:
    suite, out, (training, notices, search) = run.suite, run.config.out, trained
    # What is scored is what was saved, read back as a user would get it.
    with clock.phase("audit", "After"):
        after = suite.score(open_run_adapter(before.model, out))
    record = make_record(
        suite,
        after,
        before,
        clock,
        notices=[*run.notices, *notices, *selection_notices(suite, training, search)],
        trained_on=run.sources.data,
        files=run.files,
        job="debias",
        settings=run.config.recorded,
        training=training,
        search=search,
        artifacts=adapter_checksums(out) | run.base_files,
        **illustrate(suite, after, before, clock) | fields,
    )
    save(out, record, after, before)
    return record, after


def _search(run: Run, before: Results, clock: Clock) -> Trained:
    """Finish every candidate on the dev splits, and make the best one's adapter the run's own."""
    assert run.validation is not None
    out, base, found, finished = run.config.out, before.model, [], {}
    for index, varied in enumerate(split_settings(run.candidates)[1]):
        folder = out / layout.candidate(index + 1)
        with heading(f"Run {index + 1} of {len(run.candidates)}"):
            try:
                record = _candidate(run, run.candidates[index], before, folder)
                score = run.validation.score(open_run_adapter(base, folder), base)
            except RunError as error:
                # Without its remedy, which is meant for a run on its own.
                cause = str(error).partition(". ")[0].rstrip(".")
                found.append(Candidate(folder=folder.name, settings=varied, error=f"{cause}."))
                continue
        # A finished candidate needs no optimiser state, which can be thrice the model's size.
        remove(folder / layout.CHECKPOINT)
        for phase, seconds in record.timings.items():
            name = phase if phase in ("prepare", "train", "budget") else "selection"
            clock.seconds[name] = clock.seconds.get(name, 0) + seconds
        over = any(check.kind == "budget" for check in record.failures)
        finished[not over, score, -index] = record
        results = {"score": score, "scores": record.scores, "over_budget": over}
        found.append(
            Candidate.model_validate({"folder": folder.name, "settings": varied} | results)
        )
    if not finished:
        raise RunError(f"Every run of the search failed. The first: {found[0].error}")

    record, chosen = finished[max(finished)], -max(finished)[-1]
    assert record.training is not None
    adapter = out / found[chosen].folder / layout.ADAPTER
    write_whole(out / layout.ADAPTER, partial(shutil.copytree, adapter))
    search = Search(criterion=run.validation.criterion.name, candidates=found, chosen=chosen)
    return Trained(record.training, trained_on(record), search)


def _candidate(run: Run, settings: Options, before: Results, folder: Path) -> Record:
    if (folder / RECORD).is_file():
        return reopen(folder, ())
    assert run.validation is not None
    clock, dev = Clock(), run.validation.suite
    trained = train_adapter(run, settings, before, folder, clock)
    with clock.phase("audit_base", "Before"):
        before = dev.score(before.model)
    run = _chosen(replace(run, suite=dev), settings, out=folder, benchmark=(), split="dev")
    return _finish(run, trained, before, clock)[0]
