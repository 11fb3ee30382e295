"""Training in stages, and keeping the stage whose model scores highest."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import ValidationError

from evenhand._backends import Model
from evenhand._common.errors import InputError
from evenhand._common.files import remove, write_text
from evenhand._runs.record import Selection
from evenhand._training.checkpoint import History, restore_checkpoint, save_checkpoint
from evenhand._training.loop import Objective, train, trainable
from evenhand._training.settings import Settings


def train_and_select(
    model: Model,
    objective: Objective,
    settings: Settings,
    checkpoint: Path,
    *,
    stops: Sequence[int],
    criterion: str,
    score: Callable[[Model], float],
) -> tuple[History, Selection]:
    """Train to each of `stops` and score there. The model ends as it was at the best of them."""
    log = checkpoint.with_name("selection.json")

    def kept(step: int) -> Path:
        return checkpoint.with_name(f"step-{step}.safetensors")

    found = Selection(criterion=criterion, steps=[], scores=[], step=0)
    if log.exists():
        try:
            logged = Selection.model_validate_json(log.read_bytes())
        except ValidationError as error:
            raise InputError(f"{log} is damaged. Start again with --overwrite.") from error
        if checkpoint.exists() and kept(logged.step).exists():
            found = logged
        else:  # one of the two was deleted, to train from the start
            remove(checkpoint)
            remove(log)

    for stop in stops[len(found.steps) :]:
        history = train(model, objective, settings, checkpoint, until=stop)
        earlier, scores = found.step, [*found.scores, score(model)]
        best = stops[scores.index(max(scores))]
        if best == stop:
            save_checkpoint(kept(stop), trainable(model), None, history)
        found = Selection(criterion=criterion, steps=[*found.steps, stop], scores=scores, step=best)
        write_text(log, found.model_dump_json())
        if best != earlier:
            remove(kept(earlier))
    history = restore_checkpoint(checkpoint, {}, None)
    restore_checkpoint(kept(found.step), trainable(model), None)
    return history, found
