"""The main job: audit, train, audit again, write the report."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand._corpus import read_corpus
from evenhand._data import Data
from evenhand._errors import InputError
from evenhand._files import whole
from evenhand._jobs import folders
from evenhand._jobs.arguments import Name, Names, check_seed, load_axes, portable, several
from evenhand._jobs.examination import Examination
from evenhand._jobs.held_out import HeldOut, overlap_notices, selection_notices
from evenhand._jobs.plan import follow_plan, write_plan
from evenhand._jobs.sources import open_model, open_run_adapter
from evenhand._models import Model, load_model
from evenhand._models.adapters import save_lora
from evenhand._models.hardware import bf16_is_faster
from evenhand._models.saving import save_model
from evenhand._progress import Clock
from evenhand._recipes import Inputs, choose_recipe
from evenhand._record import RECORD, Budget, Record, Training, read_record
from evenhand._training import train
from evenhand._training.budget import fit_budget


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
    `evenhand.load(out)` gives the result.
    """
    clock = Clock()
    out = Path(out).expanduser()
    check_seed(seed)
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite replaces it. Choose one.")
    flags = {"adapter": adapter, "steps": steps, "max_damage": max_damage}
    given = {**(settings or {}), **{key: flag for key, flag in flags.items() if flag is not None}}
    method, chosen = choose_recipe(str(recipe), given)
    axes = load_axes(axis)
    if len(axes) > 1:
        raise InputError("debias trains on one axis at a time. Give --axis once.")
    if column and not corpus:
        raise InputError("--column names a column of --corpus, which is missing.")
    folders.check_apart(out, [model, *several(corpus)])
    folders.check_no_namesakes(out)

    with folders.claim(out, overwrite=overwrite, resume=resume):
        with clock.phase("load"):
            texts = read_corpus(several(corpus), column) if corpus else []
            method.check(axes[0], texts)
            examination = Examination(several(benchmark), axes, split, Data(data))
            held_out = HeldOut(texts, examination.data, seed)
            opened = open_model(
                model, tokenizer, device=device, trust_remote_code=trust_remote_code
            )
            base = opened.model
            method.check_model(base)
            chosen = method.for_model(chosen, base)
            folders.check_apart(out, [base.info.name, opened.base and opened.base.info.name])

        options = {"recipe": method.name, **chosen.model_dump(), "seed": seed}
        inputs = options | {
            "held-out texts": held_out.names if chosen.max_damage is not None else [],
            "model weights": base.info.fingerprint,
            "axis checksum": axes[0].checksum[:16],
            "corpus checksum": hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16],
        }
        resuming = resume and (out / folders.PLAN).is_file()
        bf16 = follow_plan(out, inputs) if resuming else bf16_is_faster(base.device)
        if resuming and (out / RECORD).is_file():
            return read_record(out)

        with clock.phase("audit_base", "Before"):
            before = examination.score(base)
        # Only now, as scoring can still find the model unfit, and that must not cost an old run.
        if not resuming:
            folders.clear(out, folders.RUN_ENTRIES)
            write_plan(out, inputs, bf16)
        if opened.record:
            base = base.named(str(Path(base.info.name) / folders.ADAPTER))
        elif not isinstance(model, str | PathLike):
            base = _stored(base, out)
        before = replace(before, model=base)

        checkpoint = out / folders.CHECKPOINT
        with clock.phase("prepare", "Preparing"):
            setup = method.set_up(
                Inputs(base, axes[0], held_out.corpus, seed, bf16, checkpoint), chosen
            )
        history = train(setup.model, setup.objective, chosen, checkpoint / "state.safetensors")
        clock.seconds["train"] = history.seconds
        with clock.phase("budget", "Damage budget"):
            budget = _save_within_budget(setup.model, base, held_out, chosen.max_damage, out)

        training = Training(
            recipe=method.name,
            adapter=chosen.adapter,
            steps=chosen.steps,
            rows=len(setup.texts),
            trained_parameters=sum(
                weight.numel()
                for weight in setup.model.network.parameters()
                if weight.requires_grad
            ),
            precision="bf16" if bf16 else "fp32",
            losses=history.losses,
            budget=budget,
        )
        if texts:
            examination.notices += overlap_notices(examination, before, setup.texts)
        if budget:
            examination.notices += selection_notices(examination, budget)
        del setup

        # What is scored is what was saved, read back as a user would get it.
        with clock.phase("audit", "After"):
            after = examination.score(open_run_adapter(base, out))
        options |= {
            "axis": portable(axis),
            "corpus": portable(corpus),
            "column": column,
            "benchmark": several(benchmark),
            "split": split,
        }
        checksums = {name: _sha256(Path(name)) for name in portable(corpus)}
        return examination.conclude(
            after,
            before,
            clock,
            out,
            job="debias",
            settings=options,
            training=training,
            data=checksums,
        )


def _save_within_budget(
    trained: Model, base: Model, held_out: HeldOut, limit: float | None, out: Path
) -> Budget | None:
    def save(scale: float) -> None:
        with whole(out / folders.ADAPTER) as draft:
            save_lora(trained, draft, base=base.info.name, revision=base.info.revision, scale=scale)

    def rises_at(scale: float) -> dict[str, float]:
        save(scale)
        found = held_out.perplexities(open_run_adapter(base, out))
        return {name: 100 * (found[name] / original[name] - 1) for name in found}

    budget = None
    if limit is not None:
        original = held_out.perplexities(base)
        budget = fit_budget(rises_at, limit)
    save(budget.scale if budget else 1.0)
    return budget


def _stored(base: Model, out: Path) -> Model:
    """Give a model in memory a name that it can be loaded by, saving it only if it has none."""
    if origin := base.network.name_or_path:
        with suppress(InputError):
            found = load_model(origin, device="cpu")
            same_words = found.tokenizer.get_vocab() == base.tokenizer.get_vocab()
            if found.info.fingerprint == base.info.fingerprint and same_words:
                return replace(base, info=found.info)
    with whole(out / folders.BASE) as draft:
        save_model(base, draft)
    return base.named(str((out / folders.BASE).resolve()))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
