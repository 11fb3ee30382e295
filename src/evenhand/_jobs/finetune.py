"""Teaching a model a downstream task, and a run's base model alike, to see what bias remains."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand._data import Data
from evenhand._errors import InputError
from evenhand._files import whole
from evenhand._jobs import folders
from evenhand._jobs.arguments import Name, check_resume, check_seed, load_axes, with_flags
from evenhand._jobs.examination import Examination, Scored
from evenhand._jobs.folders import ORIGINAL
from evenhand._jobs.held_out import trained_on
from evenhand._jobs.plan import (
    as_begun,
    clear_run,
    follow_plan,
    holds_finetune,
    planned,
    write_plan,
)
from evenhand._jobs.sources import Opened, open_model, open_run_adapter
from evenhand._jobs.stored import check_storable, stored
from evenhand._models import Model
from evenhand._models.adapters import save_adapter
from evenhand._models.hardware import bf16_is_faster
from evenhand._models.prefix_attention import prefix_of
from evenhand._progress import Clock
from evenhand._record import RECORD, Record, read_record
from evenhand._tasks import Rows, Task, TaskSettings, choose_task
from evenhand._training.loop import summary, train


def finetune(
    model: Any,
    tokenizer: Any = None,
    *,
    task: str,
    out: Name,
    settings: Mapping[str, Any] | None = None,
    adapter: str | None = None,
    steps: int | None = None,
    data: Name | None = None,
    seed: int = 42,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    trust_remote_code: bool = False,
) -> Record:
    """Fine-tune `model` on `task`, score it on the task's test split, and write the run to `out`.

    `model` is anything that `debias` takes. Given a run, its base model is fine-tuned in the same
    way, into `out/original`, and the record compares the two. `settings` stands for the command's
    `--set`, and the other arguments for its options. `evenhand.load(out)` gives the result.
    """
    clock = Clock()
    out = Path(out).expanduser()
    check_seed(seed)
    check_resume(resume, overwrite)
    job = choose_task(task)
    given = with_flags(settings, adapter=adapter, steps=steps)
    chosen = job.settings.parse(job.name, given)
    both = out, out / ORIGINAL
    for folder in both:
        folders.check_apart(folder, [model])
    folders.check_no_namesakes(out)
    if any((out / ORIGINAL).glob("*")) and not holds_finetune(out):
        raise InputError(
            f"{out} is not a fine-tune, and one would replace its {ORIGINAL}/. "
            "Choose another --out, or move that away."
        )

    with folders.claim(out, overwrite=overwrite, resume=resume):
        resuming = resume and (out / folders.PLAN).is_file()
        if resuming:
            if "task" not in (begun := planned(out)):
                raise InputError(f"{out} holds a debias run. Choose another --out.")
            chosen = as_begun(chosen, begun)
        with clock.phase("load"):
            examination = Examination([job.benchmark], load_axes("gender"), "test", Data(data))
            rows = job.read(examination.data)
            examination.notices += rows.notices()
            opened = open_model(
                model, tokenizer, device=device, trust_remote_code=trust_remote_code
            )
            start = opened.model
            chosen = _completed(chosen, job, start, len(rows))
            # Whatever can refuse the model must do so before an old run is cleared away.
            rows.objective(chosen.attach(start, seed=seed), chosen.batch, seed)
            origin = _origin(opened, chosen)
            if in_memory := not isinstance(model, str | PathLike):
                check_storable(origin)
            for folder in both:
                folders.check_apart(folder, [e.info.name for e in (origin, opened.base) if e])

        options = {"task": job.name, **chosen.model_dump(), "seed": seed}
        checksums = repr(sorted(examination.data.checksums.items())).encode()
        inputs = options | {"data checksum": hashlib.sha256(checksums).hexdigest()[:16]}
        if resuming:
            bf16 = follow_plan(out, inputs | {"model weights": start.info.fingerprint})
            if (out / RECORD).is_file():
                return read_record(out)
        else:
            bf16 = bf16_is_faster(start.device)
            clear_run(out)
            write_plan(out, inputs | {"model weights": start.info.fingerprint}, bf16)

        lesson = _Lesson(rows, chosen, seed, bf16, examination, options)
        control = None
        if base := opened.base:
            with clock.phase("original"), folders.claim(out / ORIGINAL, overwrite=True):
                if not (out / ORIGINAL / RECORD).is_file():
                    weights = {"model weights": base.info.fingerprint}
                    write_plan(out / ORIGINAL, inputs | weights, bf16)
                    lesson.teach(base, base, None, Clock(), out / ORIGINAL, "Original")
                control = examination.score(open_run_adapter(base, out / ORIGINAL))
        examination.notices += [
            notice for notice in trained_on(opened.record) if notice not in examination.notices
        ]
        origin = stored(origin, out) if in_memory else origin
        return lesson.teach(start, origin, control, clock, out, "Model" if control else "")


def _completed(chosen: TaskSettings, task: Task, start: Model, rows: int) -> TaskSettings:
    """The settings with every default that depends on the model, the adapter or the data."""
    if prefix_of(start.network) is not None:
        chosen = chosen.or_else({"adapter": "prefix"}).on_top_of(start)
    chosen = chosen.or_else(task.adapter_defaults.get(chosen.adapter, {}))
    steps = chosen.steps or chosen.epochs * ceil(rows / chosen.batch)
    return chosen.model_copy(update={"steps": steps})


def _origin(opened: Opened, chosen: TaskSettings) -> Model:
    """The model that the new adapter applies to, under a name that loads it."""
    start = opened.model
    if chosen.adapter == "prefix" and start.beneath:
        return start.beneath  # the new prefix takes the old one's place
    return start.named(str(Path(start.info.name) / folders.ADAPTER)) if opened.record else start


@dataclass(frozen=True)
class _Lesson:
    """All that the two fine-tunes of a comparison have in common."""

    rows: Rows
    settings: TaskSettings
    seed: int
    bf16: bool
    examination: Examination
    options: dict[str, Any]

    def teach(
        self,
        start: Model,
        origin: Model,
        control: Scored | None,
        clock: Clock,
        out: Path,
        heading: str,
    ) -> Record:
        """Fine-tune `start`, score it beside `control`, and finish the run in `out`."""
        settings = self.settings
        model = settings.attach(start, seed=self.seed, bf16=self.bf16)
        objective = self.rows.objective(model, settings.batch, self.seed)
        with clock.phase("train", heading):
            checkpoint = out / folders.CHECKPOINT / "state.safetensors"
            history = train(model, objective, settings, checkpoint)
        clock.seconds["train"] = history.seconds  # with what was done before a resume
        with whole(out / folders.ADAPTER) as draft:
            save_adapter(model, draft, base=origin)
        training = summary(self.options["task"], model, settings, history, len(self.rows))
        del model
        # What is scored is what was saved, read back as a user would get it.
        with clock.phase("audit", heading):
            scored = self.examination.score(open_run_adapter(origin, out))
        return self.examination.conclude(
            scored,
            control,
            clock,
            out,
            job="finetune",
            settings=self.options | {"origin": origin.info.model_dump()},
            training=training,
        )
