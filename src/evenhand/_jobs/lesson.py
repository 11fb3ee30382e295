"""One fine-tune, from its first step to its record."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from evenhand._files import write_whole
from evenhand._jobs import folders
from evenhand._jobs.examination import Examination, Scored
from evenhand._jobs.sources import open_run_adapter, open_run_classifier
from evenhand._models import Model
from evenhand._models.adapters import save_adapter
from evenhand._models.task_model import save_task_model
from evenhand._progress import Clock
from evenhand._record import Record
from evenhand._tasks import Rows, TaskSettings
from evenhand._training.loop import summary, train


@dataclass(frozen=True)
class Lesson:
    """All that the two fine-tunes of a comparison have in common."""

    name: str
    rows: Rows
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
        model = settings.attach(pupil, seed=self.seed, bf16=self.bf16)
        objective = self.rows.objective(model, settings.batch, self.seed)
        with clock.phase("train", heading):
            history = train(model, objective, settings, out / folders.STATE)
        clock.seconds["train"] = history.seconds  # with what was done before a resume
        save = save_task_model if self.rows.test else partial(save_adapter, base=origin)
        write_whole(out / folders.ADAPTER, partial(save, model))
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
        )

    def taught(self, origin: Model, out: Path) -> Model:
        """What is scored is what was saved, read back as a user would get it."""
        if self.rows.test:
            return open_run_classifier(out, origin.device, self.trust_remote_code)
        return open_run_adapter(origin, out)
