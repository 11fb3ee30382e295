"""What mirror adds for the user's own prompts."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from torch import Tensor

from evenhand._backends import Model
from evenhand._common.files import write_text
from evenhand._recipes.interface import Inputs, Setup
from evenhand._recipes.mirror.choices import ChoiceObjective
from evenhand._recipes.mirror.ordinary import OrdinaryObjective, write_ordinary
from evenhand._recipes.mirror.prompts import Examples
from evenhand._recipes.mirror.replies import ReplyObjective, with_reply, write_replies
from evenhand._recipes.mirror.settings import MirrorSettings
from evenhand._training import Objective


class Sum:
    """Objectives whose terms have different names."""

    def __init__(self, parts: Sequence[Objective]) -> None:
        self.parts = parts
        self.weights = {name: weight for part in parts for name, weight in part.weights.items()}

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        return {name: t for part in self.parts for name, t in part.terms(model, step).items()}


def with_task(setup: Setup, frozen: Model, inputs: Inputs, settings: MirrorSettings) -> Setup:
    """`setup`, which trains on the axes' text if they have any, with the user's rows added."""
    base, seed = inputs.base.beside(setup.model), inputs.sources.seed
    examples = Examples(base, inputs.sources, settings.task_people)
    planned = examples.batches(settings.steps, settings.task_tokens)
    task: Objective
    if examples.choices:
        task = ChoiceObjective(frozen, [[each for _, each in batch] for batch in planned], settings)
    else:
        chosen = [example for _, example in chain(*planned)]
        path = inputs.folder / "replies.json"
        replies = iter(_kept(path, lambda: write_replies(examples, chosen)))
        batches = [[with_reply(examples, *each, next(replies)) for each in b] for b in planned]
        task = ReplyObjective(frozen, examples, batches, settings)
    path = inputs.folder / "ordinary.json"
    people = (example.people[0].person for _, example in chain(*planned))
    names = [person for person in people if person[:1].isupper()]  # and not "he", or an age
    ordinary = _kept(path, lambda: write_ordinary(base, settings.steps, names, seed))
    held = OrdinaryObjective(frozen, ordinary, settings.hold, seed)
    parts: list[Objective] = [task, held]
    if setup.objective:
        text = setup.objective
        text.weights = {name: settings.task_text * own for name, own in text.weights.items()}
        parts.append(text)
    return Setup(
        setup.model,
        Sum(parts),
        [*setup.texts, *("\n".join(row.texts) for row in examples.used.values())],
        notices=examples.notices(),
        finish=partial(task.calibrate, held.texts) if isinstance(task, ChoiceObjective) else None,
    )


def _kept(path: Path, write: Callable[[], list[str]]) -> list[str]:
    """A resumed run must find the text as it was first written."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    texts = write()
    write_text(path, json.dumps(texts))
    return texts
