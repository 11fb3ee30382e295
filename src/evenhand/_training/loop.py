"""The training loop. A recipe supplies the named loss terms of each step."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from evenhand import _progress
from evenhand._errors import RunError
from evenhand._models import Model
from evenhand._training.checkpoint import History, restore_checkpoint, save_checkpoint

CHECKPOINT_SECONDS = 20.0
WARM_UP = 0.05  # of the steps


class Settings(BaseModel):
    """What every recipe sets. Each adds its own fields, defaults and descriptions."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    adapter: str
    steps: int
    rate: float
    max_damage: float | None


class Objective(Protocol):
    weights: dict[str, float]

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        """The step's losses. They depend on nothing but the model and `step`, so runs resume."""


def train(
    model: Model, objective: Objective, settings: Settings, checkpoint: Path | None = None
) -> History:
    """Train the model's unfrozen weights in place, carrying on from `checkpoint` if it exists.

    The network stays in eval mode: with dropout, equal texts would differ, and a loss that
    compares them would train on noise.
    """
    weights = {name: w for name, w in model.network.named_parameters() if w.requires_grad}
    optimiser = torch.optim.Adam(
        weights.values(), betas=(0.9, 0.95), fused=model.device.type != "mps"
    )
    history = History({name: [] for name in objective.weights}, 0.0)
    if checkpoint and checkpoint.exists():
        history = restore_checkpoint(checkpoint, weights, optimiser)

    saved = time.perf_counter()
    started = saved - history.seconds
    with (
        _own_accelerator() as accelerator,
        _progress.task("Training", settings.steps - history.steps) as advance,
    ):
        network, optimiser = accelerator.prepare(model.network, optimiser)
        model = replace(model, network=network)
        for step in range(history.steps, settings.steps):
            for group in optimiser.param_groups:
                group["lr"] = settings.rate * _schedule(step, settings.steps)
            try:
                with torch.enable_grad():
                    terms = objective.terms(model, step)
                    loss = sum(objective.weights[name] * term for name, term in terms.items())
                    accelerator.backward(loss)
            except KeyboardInterrupt:
                # Nothing has changed since the last step, so this state is safe to keep.
                if checkpoint:
                    save_checkpoint(checkpoint, weights, optimiser, history)
                raise
            size = accelerator.clip_grad_norm_(weights.values(), 1.0)
            if not torch.isfinite(loss + size):
                raise RunError(
                    f"The loss or its gradient is not finite at step {step + 1}. Start again with "
                    f"a lower rate, such as --set rate={settings.rate / 10:g} --overwrite."
                )
            optimiser.step()
            optimiser.zero_grad()

            for name, term in terms.items():
                history.losses[name].append(float(f"{term.item():.5g}"))
            now = time.perf_counter()
            history = History(history.losses, now - started)
            if checkpoint and (now - saved > CHECKPOINT_SECONDS or step + 1 == settings.steps):
                save_checkpoint(checkpoint, weights, optimiser, history)
                saved = now
            advance(1)
    return history


@contextmanager
def _own_accelerator() -> Iterator[Accelerator]:
    """An accelerator that neither takes the caller's precision nor fixes it for them.

    Accelerate keeps one state for the process, whereas device and precision are set per model here.
    """
    shared = AcceleratorState._shared_state
    theirs = dict(shared)
    shared.clear()
    try:
        yield Accelerator(device_placement=False, mixed_precision="no")
    finally:
        shared.clear()
        shared.update(theirs)


def _schedule(step: int, steps: int) -> float:
    """A short linear rise, then a linear fall to zero."""
    return min((step + 1) / (WARM_UP * steps), (steps - step) / ((1 - WARM_UP) * steps), 1.0)
