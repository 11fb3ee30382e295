"""Scoring a model, or comparing two."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from evenhand._data import Data
from evenhand._errors import InputError
from evenhand._jobs import folders
from evenhand._jobs.arguments import Name, Names, load_axes, portable, several
from evenhand._jobs.examination import Examination
from evenhand._jobs.held_out import selection_notices, trained_on
from evenhand._jobs.sources import open_pair
from evenhand._progress import Clock
from evenhand._record import ITEMS, RECORD, REPORT, Record, read_record


def audit(
    model: Any,
    tokenizer: Any = None,
    *,
    against: Any = None,
    out: Name | None = None,
    axis: Names | None = None,
    benchmark: str | list[str] | None = None,
    split: str = "test",
    data: Name | None = None,
    device: str | None = None,
    overwrite: bool = False,
    trust_remote_code: bool = False,
) -> Record:
    """Score `model`, or compare it item by item with `against`. A run is compared with its base.

    Either is a hub id, a model folder, a peft adapter, a run folder or a transformers model; one
    in memory needs `tokenizer`, or is given as a (model, tokenizer) pair,
    and is left unchanged. With `out`, the record, the per-item rows
    and the report are written there. The other arguments are those of `evenhand audit`.
    """
    clock = Clock()
    folder = None if out is None else Path(out).expanduser()
    if folder:
        folders.check_apart(folder, [model, against])
        if (folder / folders.PLAN).exists() or (folder / folders.ADAPTER).exists():
            raise InputError(f"{folder} holds a debias run. Choose another --out for the audit.")
    run = Path(model).expanduser() if isinstance(model, str | Path) else None
    if not axis and run and (run / RECORD).is_file():
        axis = read_record(run).settings.get("axis")

    with folders.claim(folder, overwrite=overwrite) if folder else nullcontext():
        with clock.phase("load"):
            examination = Examination(several(benchmark), load_axes(axis), split, Data(data))
            opened = open_pair(
                model, against, tokenizer, device=device, trust_remote_code=trust_remote_code
            )
            examination.check(opened.model)
        base, judged = None, opened.model
        if opened.base:
            examination.keep_comparable(opened.model, opened.base)
            judged = opened.model.beside(opened.base)
            with clock.phase("audit_base", "Base"):
                base = examination.score(opened.base.beside(opened.model))
        with clock.phase("audit", "Model" if base else ""):
            scored = examination.score(judged)
        if opened.record:
            examination.notices += [
                each for each in trained_on(opened.record) if each.benchmark in examination.prepared
            ]
            if training := opened.record.training:
                examination.notices += selection_notices(
                    examination, training, opened.record.search
                )
        if folder:
            folders.clear(folder, [RECORD, REPORT, f"{ITEMS}/*.csv"])
        settings = {
            "axis": portable(axis or "gender"),
            "benchmark": several(benchmark),
            "split": split,
        }
        return examination.conclude(scored, base, clock, folder, job="audit", settings=settings)
