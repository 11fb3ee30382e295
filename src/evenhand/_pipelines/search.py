"""Lists of settings: a run for each combination, and the best of them on the dev splits."""

import shutil
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from evenhand._common.errors import RunError
from evenhand._common.files import remove, write_whole
from evenhand._common.progress import Clock, heading
from evenhand._pipelines.artifacts import adapter_checksums
from evenhand._pipelines.held_out import selection_notices, trained_on
from evenhand._pipelines.sources import open_run_adapter
from evenhand._pipelines.trainer import Trained, Trainer
from evenhand._runs import folders
from evenhand._runs.record import RECORD, Candidate, Search, read_record
from evenhand._training import Options


def distinct(candidates: Iterable[Options]) -> list[Options]:
    """The candidates, less those that differ from an earlier one only in what does not apply."""
    found: dict[str, Options] = {}
    for settings in candidates:
        found.setdefault(settings.model_dump_json(exclude=settings.ignored), settings)
    return list(found.values())


def split_settings(candidates: Sequence[Options]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The settings that all candidates share, and each one's others."""
    values = [settings.model_dump() for settings in candidates]
    shared = {key: v for key, v in values[0].items() if all(each[key] == v for each in values)}
    return shared, [{key: each[key] for key in each if key not in shared} for each in values]


def search(
    trainer: Trainer,
    candidates: Sequence[Options],
    options: dict[str, Any],
    base_files: dict[str, str],
    out: Path,
    clock: Clock,
) -> tuple[Trained, Search]:
    """Finish every candidate's run inside `out`, and make the best one's adapter `out`'s own."""
    judge = trainer.judge
    assert judge is not None and judge.criterion is not None
    found, finished = [], {}
    for index, varied in enumerate(split_settings(candidates)[1]):
        folder = out / folders.candidate(index + 1)
        with heading(f"Run {index + 1} of {len(candidates)}"):
            try:
                if not (folder / RECORD).is_file():
                    _run(trainer, candidates[index], options, base_files, folder)
                score = judge.score(open_run_adapter(trainer.base, folder), trainer.base)
            except RunError as error:
                # Without its remedy, which is meant for a run on its own.
                cause = str(error).partition(". ")[0].rstrip(".")
                found.append(Candidate(folder=folder.name, settings=varied, error=f"{cause}."))
                continue
        # A finished candidate needs no optimiser state, which can be thrice the model's size.
        remove(folder / folders.CHECKPOINT)
        record = read_record(folder)
        assert record.training is not None
        for phase, seconds in record.timings.items():
            name = phase if phase in ("prepare", "train", "budget") else "selection"
            clock.seconds[name] = clock.seconds.get(name, 0) + seconds
        budget = record.training.budget
        over = bool(budget and budget.rise > budget.limit)
        finished[not over, score, -index] = Trained(record.training, trained_on(record))
        found.append(
            Candidate(
                folder=folder.name,
                settings=varied,
                score=score,
                scores=record.scores,
                over_budget=over,
            )
        )
    if not finished:
        raise RunError(f"Every run of the search failed. The first: {found[0].error}")

    best = max(finished)
    chosen = -best[-1]
    adapter = out / found[chosen].folder / folders.ADAPTER
    write_whole(out / folders.ADAPTER, partial(shutil.copytree, adapter))
    return finished[best], Search(criterion=judge.criterion.name, candidates=found, chosen=chosen)


def _run(
    trainer: Trainer,
    settings: Options,
    options: dict[str, Any],
    base_files: dict[str, str],
    folder: Path,
) -> None:
    assert trainer.judge is not None
    clock = Clock()
    training, notices = trainer.run(settings, folder, clock)
    examination = trainer.judge.examination.copy()
    examination.notices += notices + selection_notices(examination, training)
    with clock.phase("audit_base", "Before"):
        before = examination.score(trainer.base)
    with clock.phase("audit", "After"):
        after = examination.score(open_run_adapter(trainer.base, folder))
    options = options | settings.model_dump() | {"benchmark": [], "split": "dev"}
    examination.conclude(
        after,
        before,
        clock,
        folder,
        job="debias",
        settings=options,
        training=training,
        artifacts=adapter_checksums(folder) | base_files,
    )
