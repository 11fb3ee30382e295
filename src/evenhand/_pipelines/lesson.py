"""One fine-tune, from its first step to its record."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from evenhand._backends import Model
from evenhand._backends.adapters import save_adapter
from evenhand._backends.portable import restore_files
from evenhand._backends.task_model import WEIGHTS, save_task_model
from evenhand._common.files import write_whole
from evenhand._common.progress import Clock
from evenhand._pipelines.artifacts import adapter_checksums, base_checksums
from evenhand._pipelines.evaluation import Examination, Scored
from evenhand._pipelines.lineage import file_sources
from evenhand._pipelines.sources import open_run_adapter, open_run_classifier
from evenhand._runs import folders
from evenhand._runs.record import Record
from evenhand._tasks import TaskData, TaskSettings
from evenhand._training.loop import summary, train


@dataclass(frozen=True)
class Lesson:
    """All that the two fine-tunes of a comparison have in common."""

    name: str
    rows: TaskData
    settings: TaskSettings
    seed: int
    bf16: bool
    examination: Examination
    options: dict[str, Any]
    files: dict[str, str]  # the user's, with their checksums
    trust_remote_code: bool

    def teach(
        self,
        pupil: Model,
        start: Model,
        origin: Model,
        control: Scored | None,
        clock: Clock,
        out: Path,
        heading: str,
    ) -> Record:
        """Fine-tune `pupil`, which was made of `start`, and finish the run in `out`."""
        settings, examination = self.settings, self.examination
        base_files = {} if self.rows.test else base_checksums(origin)  # a classifier is whole
        model = settings.attach(pupil, seed=self.seed, bf16=self.bf16)
        objective = self.rows.objective(model, settings.batch, self.seed)
        with clock.phase("train", heading):
            history = train(model, objective, settings, out / folders.STATE)
        clock.seconds["train"] = history.seconds  # with what was done before a resume
        save = _save_classifier if self.rows.test else save_adapter
        write_whole(out / folders.ADAPTER, partial(save, model, base=origin))
        training = summary(self.name, model, settings, history, len(self.rows))
        del model
        with clock.phase("audit", heading):
            scored = examination.score(self.taught(origin, out))
        with clock.phase("audit", "Before fine-tuning"):
            since_start = examination.compare("seat", scored, start)
        return examination.conclude(
            scored,
            control,
            clock,
            out,
            job="finetune",
            settings=self.options | {"origin": origin.info.model_dump()},
            training=training,
            since_start=since_start,
            data=self.files,
            artifacts=adapter_checksums(out) | base_files,
        )

    def taught(self, origin: Model, out: Path) -> Model:
        """What is scored is what was saved, read back as a user would get it."""
        if self.rows.test:
            return open_run_classifier(
                out, origin.device, self.trust_remote_code, self.options["length"]
            )
        return open_run_adapter(origin, out)


def _save_classifier(model: Model, folder: Path, *, base: Model) -> None:
    """With its base's files, so that it can be exported when the base is gone."""
    tokenizer = deepcopy(model.tokenizer)
    tokenizer.model_max_length = base.tokenizer.model_max_length
    model = replace(model, tokenizer=tokenizer)
    save_task_model(model, folder)
    checkpoint = folder / WEIGHTS if (folder / WEIGHTS).is_dir() else folder
    restore_files(model, checkpoint, file_sources(base))
