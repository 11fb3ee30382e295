"""The main job: audit, train, audit again, write the report."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand._corpus import read_corpus
from evenhand._data import Data
from evenhand._errors import InputError
from evenhand._jobs import folders
from evenhand._jobs.arguments import (
    Name,
    Names,
    check_resume,
    check_seed,
    checksums,
    load_axes,
    portable,
    several,
    with_flags,
)
from evenhand._jobs.examination import Examination
from evenhand._jobs.held_out import (
    HeldOut,
    association_notices,
    overlap_notices,
    selection_notices,
    trained_on,
)
from evenhand._jobs.judge import Judge
from evenhand._jobs.plan import (
    VARIED,
    as_begun,
    clear_run,
    follow_plan,
    holds_finetune,
    planned,
    write_plan,
)
from evenhand._jobs.search import distinct, search, split_settings
from evenhand._jobs.sources import open_model, open_run_adapter
from evenhand._jobs.stored import check_storable, stored
from evenhand._jobs.trainer import Trainer
from evenhand._models import Model
from evenhand._models.hardware import bf16_is_faster
from evenhand._progress import Clock
from evenhand._recipes import Setup, Sources, choose_recipe
from evenhand._record import RECORD, Notice, Record, read_record
from evenhand._training import Settings


def debias(
    model: Any,
    tokenizer: Any = None,
    *,
    out: Name,
    axis: Names = "gender",
    recipe: Name = "mirror",
    settings: Mapping[str, Any] | None = None,
    adapter: str | None = None,
    steps: int | None = None,
    max_damage: float | None = None,
    corpus: Names | None = None,
    column: str | None = None,
    benchmark: str | list[str] | None = None,
    split: str = "test",
    data: Name | None = None,
    seed: int = 0,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    trust_remote_code: bool = False,
) -> Record:
    """Train an adapter that makes `model` less biased, and write the run to `out`.

    `model` is a hub id, a model folder, a peft adapter, a run folder or a transformers model; one
    in memory needs `tokenizer`, and is left unchanged. `settings` stands for the command's `--set`,
    and the other arguments for its options. `max_damage=math.inf` switches the damage budget off.
    A setting given as a list makes a search: one run for each value, of which the best on the dev
    splits is kept. `evenhand.load(out)` gives the result.
    """
    clock = Clock()
    out = Path(out).expanduser()
    check_seed(seed)
    check_resume(resume, overwrite)
    given = with_flags(settings, adapter=adapter, steps=steps, max_damage=max_damage)
    method, candidates = choose_recipe(str(recipe), given)
    axes = load_axes(axis)
    if len(axes) > 1:
        raise InputError("debias trains on one axis at a time. Give --axis once.")
    if column and not corpus:
        raise InputError("--column names a column of --corpus, which is missing.")
    folders.check_apart(out, [model, *several(corpus)])
    folders.check_no_namesakes(out)
    if holds_finetune(out):
        folders.check_apart(out / folders.ORIGINAL, [model])

    with folders.claim(out, overwrite=overwrite, resume=resume):
        resuming = resume and (out / folders.PLAN).is_file()
        with clock.phase("load"):
            # A resumed run keeps the defaults that it began with, whatever they are now.
            begun = planned(out) if resuming else {}
            if begun.get("recipe") == method.name:
                candidates = [as_begun(each, begun) for each in candidates]
            texts = read_corpus(several(corpus), column) if corpus else []
            files = Data(data)
            held_out = HeldOut(texts, files, seed)
            sources = Sources(axes[0], held_out.corpus, files, seed)
            materials = sorted({method.check(sources, each)[:16] for each in candidates})
            examination = Examination(several(benchmark), axes, split, files, method.benchmarks)
            opened = open_model(
                model, tokenizer, device=device, trust_remote_code=trust_remote_code
            )
            base, in_memory = opened.model, not isinstance(model, str | PathLike)
            folders.check_apart(out, [base.info.name, opened.base and opened.base.info.name])
            if in_memory:
                check_storable(base)
            examination.check(base)
            candidates = distinct(
                method.complete(base, sources, method.for_model(each, base).on_top_of(base))
                for each in candidates
            )
            base = _with_room_for(candidates, base)
            choosing = len(candidates) > 1 or len(candidates[0].stops) > 1
            judge = Judge(method, axes[0], files) if choosing else None
            if judge and not judge.criterion:
                if len(candidates) > 1:
                    raise InputError(
                        f"A search has nothing to choose by: {judge.lack}. Add [probes.dev] to the "
                        "axis, or give each setting one value."
                    )
                message = f"The last checkpoint was kept, as {judge.lack}."
                examination.notices.append(Notice(kind="skipped", message=message))

        shared, varied = split_settings(candidates)
        budgeted = any(each.max_damage is not None for each in candidates)
        inputs = {
            "recipe": method.name,
            **shared,
            "seed": seed,
            VARIED: varied,
            "held-out texts": held_out.names if budgeted else [],
            "criterion": judge and judge.criterion and judge.criterion.name,
            "model weights": base.info.fingerprint,
            "axis checksum": axes[0].checksum[:16],
            "corpus checksum": hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16],
            "training data checksums": materials,
        }
        bf16 = follow_plan(out, inputs) if resuming else bf16_is_faster(base.device)
        if resuming and (out / RECORD).is_file():
            return read_record(out)

        with clock.phase("audit_base", "Before"):
            before = examination.score(base)
        # Only now, as scoring can still find the model unfit, and that must not cost an old run.
        if not resuming:
            clear_run(out)
            write_plan(out, inputs, bf16)
        if opened.record:
            base = base.named(str(Path(base.info.name) / folders.ADAPTER))
        elif in_memory:
            base = stored(base, out)
        before = replace(before, model=base)

        options = {
            "recipe": method.name,
            **shared,
            "seed": seed,
            "axis": portable(axis),
            "corpus": portable(corpus),
            "column": column,
            "benchmark": several(benchmark),
            "split": split,
        }

        def overlaps(setup: Setup) -> list[Notice]:
            found = trained_on(opened.record)
            if texts or any(materials):
                found += overlap_notices(examination, before, setup.texts)
                found += association_notices(examination, setup.texts, setup.words)
                if judge and len(candidates) > 1:
                    dev = judge.examination
                    found += overlap_notices(dev, dev.score(base), setup.texts)
            return list(dict.fromkeys(found))

        trainer = Trainer(method, base, sources, held_out, judge, bf16, overlaps)
        if len(candidates) > 1:
            trained, searched = search(trainer, candidates, options, out, clock)
            options |= varied[searched.chosen]
        else:
            trained, searched = trainer.run(candidates[0], out, clock), None
        examination.notices += trained.notices
        examination.notices += selection_notices(examination, trained.training, searched)

        # What is scored is what was saved, read back as a user would get it.
        with clock.phase("audit", "After"):
            after = examination.score(open_run_adapter(base, out))
        return examination.conclude(
            after,
            before,
            clock,
            out,
            job="debias",
            settings=options,
            training=trained.training,
            search=searched,
            data=checksums(map(Path, portable(corpus))),
        )


def _with_room_for(candidates: Sequence[Settings], base: Model) -> Model:
    """`base`, reading no more at once than it can with any of the adapters. Refuses a misfit."""
    fitted = base
    for settings in {(each.adapter, each.prefix_length): each for each in candidates}.values():
        fitted = fitted.beside(settings.attach(base, seed=0))
    return fitted
