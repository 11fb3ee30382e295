"""Several methods on one model and the same items, in one table and plot."""

import errno
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand._backends import Model, four_bit, fsdp, memory
from evenhand._backends.interventions import check_trainable
from evenhand._backends.noise import with_noise
from evenhand._benchmarks import BENCHMARKS
from evenhand._common.errors import InputError, RunError
from evenhand._common.files import remove
from evenhand._common.progress import Clock, heading
from evenhand._pipelines.arguments import (
    Name,
    Names,
    check_one_axis,
    check_resume,
    check_seed,
    several,
    with_flags,
)
from evenhand._pipelines.debiasing import Brief, Debiasing
from evenhand._pipelines.evaluation import Examination, Scored
from evenhand._pipelines.methods import MOST_RUNS, Guest, choose_recipes, guest_labels
from evenhand._pipelines.ranking import Items, Ranking, Results
from evenhand._pipelines.sources import Opened, open_model, open_run_adapter
from evenhand._pipelines.stored import check_storable, stored
from evenhand._recipes import Recipe
from evenhand._report import warnings
from evenhand._report.leaderboard import BASE
from evenhand._runs import folders
from evenhand._runs.folders import METHODS
from evenhand._runs.plan import PlanChanged, clear_run, follow_plan, holds_comparison, write_plan
from evenhand._runs.record import TABLES, Entry, Record, read_record
from evenhand._training import Options

# The damage control climbs these until it does more harm than any method, but takes three at least.
STRENGTHS = (0.025, 0.05, 0.1, 0.2, 0.4, 0.8)
FEWEST_STRENGTHS = 3


def compare(
    model: Any,
    tokenizer: Any = None,
    *,
    out: Name,
    recipe: Names | None = None,
    run: Names | None = None,
    seed: int | Sequence[int] = 0,
    settings: Mapping[str, Any] | None = None,
    steps: int | None = None,
    control: bool = True,
    axis: Names = "gender",
    corpus: Names | None = None,
    column: str | None = None,
    benchmark: str | list[str] | None = None,
    split: str = "test",
    data: Name | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    trust_remote_code: bool = False,
) -> Record:
    """Run each `recipe` on `model` with each `seed`, and rank them with each finished `run`.

    A `run` is a run folder of the same model, or a checkpoint or adapter made from it. In
    `settings`, "cda.rate" is for one recipe and "rate" for all that have it. A method that fails
    does not stop the others: see `errors` in the record's `comparison.entries`.
    """
    clock, out = Clock(), Path(out).expanduser()
    fsdp.refuse("compare", "Launch it without FSDP, or make each run with debias.")
    check_resume(resume, overwrite)
    seeds = _seeds(seed)
    recipes = choose_recipes(several(recipe), with_flags(settings, steps=steps))
    guests = [Guest.of(source, trust_remote_code) for source in several(run)]
    if not 1 <= len(recipes) * len(seeds) + len(guests) <= MOST_RUNS:
        raise InputError(f"Name 1 to {MOST_RUNS} runs to compare, with --recipe and --run.")
    labels = guest_labels(several(run), [*recipes, BASE])
    brief = Brief(axis, several(corpus), column, several(benchmark), split, data)
    check_one_axis(brief.axes, "Methods are compared")
    _check_out(out, [model, *several(run), *brief.corpus], resume)

    with folders.claim(out, overwrite=overwrite, resume=resume):
        owned = [f"{METHODS}/{label}-seed{each}" for label in recipes for each in seeds]
        folders.check_replaceable(out, folders.in_the_way(*TABLES, *owned))
        resuming = resume and holds_comparison(out)
        with clock.phase("load"):
            also = [name for method, _ in recipes.values() for name in method.benchmarks]
            also += [name for guest in guests for name in guest.benchmarks]
            examination = brief.examination(also)
            opened = open_model(
                model, tokenizer, device=device, trust_remote_code=trust_remote_code
            )
            base, in_memory = opened.model, not isinstance(model, str | PathLike)
            _check_out(out, [each.info.name for each in (base, opened.base) if each], resume)
            check_trainable(base)
            four_bit.refuse(base, "compare")
            if in_memory:
                check_storable(base)
            examination.check(base)
            plan = {"job": "compare", "model weights": base.info.fingerprint}
            plan |= {"benchmarks": ", ".join(brief.benchmarks) or "(default)", "split": split}
            if resuming:
                follow_plan(out, plan)
            jobs = {
                label: _jobs(label, chosen, seeds, brief, examination, opened, out, resuming)
                for label, chosen in recipes.items()
            }
            for size in dict.fromkeys(job.sample_size for runs in jobs.values() for job in runs):
                examination.notices += brief.notices(size)
            reserved = [guest.check(base, examination) for guest in guests]
            reserved += [job.reserved for runs in jobs.values() for job in runs]

        # All read long texts in the same windows, so that every item is paired.
        with clock.phase("audit_base", "Base"):
            items = examination.score(base.reserving(max(reserved))).items
        if not resuming:
            clear_run(out)
            write_plan(out, plan, bf16=False)
        base = (stored(base, out) if in_memory else base).reserving(max(reserved))
        before = Scored(base, items)
        options = {"recipe": list(recipes), "run": several(run), "seed": seeds, **brief.options}
        record = examination.record(before, None, clock, job="compare", settings=options)
        ranking = Ranking(record, examination.prepared, items)

        with clock.phase("methods"):
            for label in recipes:
                ranking.add(_run_recipe(label, jobs.pop(label), before, out))
            for label, guest in zip(labels, guests, strict=True):
                ranking.add(_score_guest(label, guest, before, examination))
        if control and ranking.damage and ranking.plotted and ranking.tested:
            with clock.phase("control"):
                _add_noise(ranking, base, examination, seeds[0])
        record = record.model_copy(
            update={"comparison": ranking.conclude(), "timings": clock.rounded}
        )
        examination.save(record, before, None, out)
        return record


def _seeds(seed: int | Sequence[int]) -> list[int]:
    seeds = list(dict.fromkeys(seed)) if isinstance(seed, Sequence) else [seed]
    for each in seeds:
        check_seed(each)
    return seeds or [0]


def _check_out(out: Path, sources: Sequence[object], resume: bool) -> None:
    folders.check_apart(out, sources)
    if resume and (out / folders.PLAN).exists() and not holds_comparison(out):
        raise InputError(f"{out} holds other work than a comparison. Choose another --out.")


def _jobs(
    label: str,
    chosen: tuple[Recipe, list[Options]],
    seeds: Sequence[int],
    brief: Brief,
    examination: Examination,
    opened: Opened,
    out: Path,
    resuming: bool,
) -> list[Debiasing]:
    """A recipe's run for each seed, checked and ready."""
    homes = {seed: out / METHODS / f"{label}-seed{seed}" for seed in seeds}
    # Seeds are averaged, so old ones may not keep settings that a new one would lack.
    inherit = all((home / folders.PLAN).is_file() for home in homes.values())
    jobs = []
    for seed, home in homes.items():
        try:
            job = Debiasing(
                *chosen, brief, examination.copy(), seed, home, resuming, inherit=inherit
            )
            job.fit(opened, in_memory=False)
        except PlanChanged as error:
            raise InputError(
                f"{label} {error.change}. Repeat that with --resume, or remove {home} to start "
                "this run again and keep the others."
            ) from error
        jobs.append(job)
    return jobs


def _run_recipe(label: str, jobs: list[Debiasing], before: Scored, out: Path) -> Results:
    def finish(job: Debiasing) -> tuple[Items, Record]:
        with folders.claim(job.out, overwrite=True):
            if job.finished:
                record = read_record(job.out)
                after = job.examination.score(open_run_adapter(before.model, job.out))
            else:
                record, after = job.run(before, Clock())
            remove(job.out / folders.STATE)  # it can be thrice the model's size
        return after.items, record

    results = Results(Entry(name=label, kind="recipe"))
    for job in jobs:
        title = label if len(jobs) == 1 else f"{label}, seed {job.seed}"
        if _attempt(results, title, before.items, partial(finish, job)):
            results.entry.runs.append(job.out.relative_to(out).as_posix())
            results.entry.seeds.append(job.seed)
    return results


def _score_guest(label: str, guest: Guest, before: Scored, examination: Examination) -> Results:
    record = guest.record
    results = Results(Entry(name=label, kind="run" if record else "checkpoint"))
    if record:
        results.entry.runs.append(str(Path(guest.source).expanduser().resolve()))
        results.entry.seeds.append(record.settings["seed"])
    else:
        results.entry.warnings.append("What it was trained on, and from which model, is unknown.")
    base, items = before.model, before.items
    _attempt(results, label, items, lambda: (examination.score(guest.open(base)).items, record))
    return results


def _attempt(
    results: Results, title: str, base: Items, work: Callable[[], tuple[Items, Record | None]]
) -> bool:
    """Add what `work` gives to `results`, or else its error. Say whether it succeeded."""
    memory.release()
    try:
        with heading(title):
            items, record = work()
        _check_paired(items, base)
    except Exception as error:  # another package's recipe can fail in any way
        if _disk_is_full(error):
            raise  # it would fail every other method too
        ours = isinstance(error, InputError | RunError)
        results.entry.errors.append(f"{title}: {error if ours else repr(error)}")
        return False
    results.items.append(items)
    if record:
        results.records.append(record)
        known = results.entry.warnings
        skipped = {notice.message for notice in record.notices if notice.kind == "skipped"}
        known += [check.message for check in record.failures if check.message not in known]
        known += [each for each in warnings(record) if each not in {*known, *skipped}]
    return True


def _check_paired(items: Items, base: Items) -> None:
    """The tests pair rows by their place, and another package's can be any that it likes."""
    for name in items.keys() - BENCHMARKS.own.keys():
        if items[name]["id"].tolist() != base[name]["id"].tolist():
            raise RunError(
                f"{name} gave other items than for the base model. It must name the same ones "
                "for every model."
            )


def _disk_is_full(error: Exception) -> bool:
    # safetensors and tokenizers give the system's error only as text.
    full = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
    return isinstance(error, OSError) and any(
        error.errno == code or f"os error {code})" in str(error) for code in full
    )


def _add_noise(ranking: Ranking, base: Model, examination: Examination, seed: int) -> None:
    assert ranking.damage is not None
    worst = max(entry.damage.value for entry in ranking.entries if entry.damage)
    needed = {score.benchmark for score in (ranking.damage, *ranking.plotted)}
    examination = examination.copy()
    examination.prepared = {k: v for k, v in examination.prepared.items() if k in needed}
    for count, strength in enumerate(STRENGTHS, 1):
        name = f"noise {strength:.1%}"
        memory.release()
        with heading(name.capitalize()), suppress(RunError):
            items = examination.score(with_noise(base, strength, seed)).items
            entry = ranking.add(Results(Entry(name=name, kind="noise", seeds=[seed]), [items]))
            if count >= FEWEST_STRENGTHS and entry.damage and entry.damage.value > worst:
                break
