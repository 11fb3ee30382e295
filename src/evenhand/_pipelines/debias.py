"""The main job: audit, train, audit again, write the report."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand._backends import four_bit
from evenhand._backends.hardware import asks_for_bf16
from evenhand._backends.memory import MemoryOptions
from evenhand._common.progress import Clock
from evenhand._pipelines.arguments import Name, Names, check_resume, check_seed, several, with_flags
from evenhand._pipelines.debiasing import Brief, Debiasing
from evenhand._pipelines.sources import open_model
from evenhand._recipes import choose_recipe
from evenhand._runs import folders
from evenhand._runs.plan import holds_finetune
from evenhand._runs.record import Record
from evenhand._verdict.checks import Limits, parse_limits, passed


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
    precision: str | None = None,
    micro_batch: int | None = None,
    gradient_checkpointing: bool = False,
    load_in_4bit: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    fail_above: Limits | None = None,
    fail_below: Limits | None = None,
    trust_remote_code: bool = False,
) -> Record:
    """Train an adapter that makes `model` less biased, and write the run to `out`.

    `model` is a hub id, a model folder, a peft adapter, a run folder or a transformers model; one
    in memory needs `tokenizer`, and is left unchanged. `settings` stands for the command's `--set`,
    and the other arguments for its options. `max_damage=math.inf` switches the damage budget off.
    A setting given as a list makes a search: one run for each value, of which the best on the dev
    splits is kept. `evenhand.load(out)` gives the result. A run that misses a limit, breaks its
    budget or makes the bias worse keeps its folder and raises `ChecksFailed`.
    """
    clock = Clock()
    out = Path(out).expanduser()
    check_seed(seed)
    check_resume(resume, overwrite)
    bf16, economy = asks_for_bf16(precision), MemoryOptions(micro_batch, gradient_checkpointing)
    given = with_flags(settings, adapter=adapter, steps=steps, max_damage=max_damage)
    method, candidates = choose_recipe(str(recipe), given)
    brief = Brief(axis, several(corpus), column, several(benchmark), split, data)
    limits = parse_limits(fail_above, fail_below, brief.benchmarks, method.benchmarks)
    folders.check_apart(out, [model, *brief.corpus])
    if holds_finetune(out):
        folders.check_apart(out / folders.ORIGINAL, [model])

    with folders.claim(out, overwrite=overwrite, resume=resume), economy.applied():
        folders.check_replaceable(out, folders.in_the_way())
        with clock.phase("load"):
            examination = brief.examination(method.benchmarks)
            examination.limits = limits
            job = Debiasing(method, candidates, brief, examination, seed, out, resume)
            opened = open_model(
                model,
                tokenizer,
                device=device,
                trust_remote_code=trust_remote_code,
                load_in_4bit=load_in_4bit,
            )
            folders.check_apart(
                out, [each.info.name for each in (opened.model, opened.base) if each]
            )
            if opened.record or opened.model.adapted:
                four_bit.refuse(opened.model, "a second adapter")
            job.fit(opened, in_memory=not isinstance(model, str | PathLike))
            job.bf16 = job.bf16 if bf16 is None else bf16
        if job.finished:
            return passed(examination.reopen(out))
        with clock.phase("audit_base", "Before"):
            before = examination.score(opened.model.reserving(job.reserved))
        return passed(job.run(before, clock)[0])
