"""The training loop. A recipe supplies the named loss terms of each step."""

import time
import traceback
from collections.abc import Callable
from functools import lru_cache, partial
from math import ceil
from pathlib import Path
from typing import Protocol, cast

import numpy as np
import torch
from torch import Tensor, nn

from evenhand._backends import Model, memory
from evenhand._backends.fitting import sparing_memory
from evenhand._backends.hardware import training_kernels
from evenhand._common import distributed, progress
from evenhand._common.errors import RunError
from evenhand._runs.record import Training
from evenhand._training.checkpoint import History, restore_checkpoint, save_checkpoint
from evenhand._training.gradients import Gradients
from evenhand._training.parallel import Loss, prepare, take_back, trainable, unsharded
from evenhand._training.settings import Settings

CHECKPOINT_SECONDS = 20.0  # between checkpoints, for each second that one takes to write
WARM_UP = 0.05  # of the steps


class Objective(Protocol):
    weights: dict[str, float]

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        """The step's losses. They depend on nothing but the model and `step`, so runs resume.

        Among several processes, each must find the same values: by computing the whole batch, or
        its own rows with a `Shard`'s reductions.
        """


def rows_of_step(rows: int, batch: int, seed: int, step: int) -> list[int]:
    """Which rows a step takes. Each epoch has every row once, in an order of its own."""
    epoch, turn = divmod(step, ceil(rows / batch))
    return _order(rows, seed, epoch)[turn * batch : (turn + 1) * batch].tolist()


@lru_cache(1)
def _order(rows: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(rows)


def train(
    model: Model,
    objective: Objective,
    settings: Settings,
    checkpoint: Path | None = None,
    *,
    until: int | None = None,
    after_step: Callable[[int], None] | None = None,
) -> History:
    """Train the model's unfrozen weights in place, carrying on from `checkpoint` if it exists.

    `until` pauses after that many steps. The network stays in eval mode: with dropout, equal texts
    would differ, and a loss that compares them would train on noise.
    """
    assert settings.steps is not None

    def loss_at(model: Model, step: int) -> Loss:
        terms = objective.terms(model, step)
        return cast(Tensor, sum(objective.weights[name] * terms[name] for name in terms)), terms

    prepared, forward = prepare(model, loss_at)
    steps, end, weights = settings.steps, until or settings.steps, trainable(prepared)
    warm_up = WARM_UP * steps if settings.warm_up is None else settings.warm_up
    optimiser = settings.make_optimiser(prepared)
    history = History({name: [] for name in objective.weights}, 0.0)
    if checkpoint and checkpoint.exists():
        history = restore_checkpoint(checkpoint, weights, optimiser)

    started = time.perf_counter() - history.seconds
    due = time.perf_counter() + CHECKPOINT_SECONDS
    label = "Training" if until is None else f"Training to step {end} of {steps}"
    gradients = Gradients(prepared)
    with (
        sparing_memory(model),
        training_kernels(model.device, bf16=model.bf16),
        progress.task(label, end - history.steps) as advance,
    ):
        for step in range(history.steps, end):
            for group in optimiser.param_groups:
                group["lr"] = settings.rate * _schedule(step, steps, warm_up)
            try:
                loss, terms = gradients.of(partial(forward, step))
            except BaseException as error:
                lacking = memory.ran_out(error)
                stopped = lacking or isinstance(error, KeyboardInterrupt)
                # Nothing has changed since the last step, so this state is safe to keep.
                if checkpoint and stopped and distributed.count() == 1:
                    traceback.clear_frames(error.__traceback__)  # they hold the step's tensors
                    save_checkpoint(checkpoint, weights, optimiser, history)
                if lacking:
                    raise RunError(_advice(step)) from error
                raise
            size = unsharded(nn.utils.clip_grad_norm_(weights.values(), 1.0))
            if not torch.isfinite(loss + size):
                raise RunError(
                    f"The loss or its gradient is not finite at step {step + 1}. Start again with "
                    f"a lower rate, such as --set rate={settings.rate / 10:g} --overwrite."
                )
            optimiser.step()
            optimiser.zero_grad()
            if after_step:
                after_step(step)

            for name, term in terms.items():
                history.losses[name].append(float(f"{term.item():.5g}"))
            now = time.perf_counter()
            history = History(history.losses, now - started)
            if checkpoint and distributed.agreed(now >= due or step + 1 == end):
                save_checkpoint(checkpoint, weights, optimiser, history)
                due = now + CHECKPOINT_SECONDS * max(1, time.perf_counter() - now)
            advance(1)
    if prepared is not model:
        take_back(model, weights)
    return history


def summary(name: str, model: Model, settings: Settings, history: History, rows: int) -> Training:
    """What a record says of training `model` by the recipe or task called `name`."""
    return Training(
        recipe=name,
        adapter=settings.adapter,
        steps=history.steps,
        rows=rows,
        trained_parameters=sum(weight.numel() for weight in trainable(model).values()),
        precision="bf16" if model.bf16 else "fp32",
        losses=history.losses,
    )


def _advice(step: int) -> str:
    return (
        f"Memory ran out at step {step + 1}, even with one text at a time and gradient "
        "checkpointing. The run is saved: free some memory, or choose a larger --device or another "
        "--precision, and repeat the command with --resume. Or start again with less to hold: "
        "--adapter lora, a smaller batch or, for debias, --load-in-4bit."
    )


def _schedule(step: int, steps: int, warm_up: float) -> float:
    """A linear rise, then a linear fall to zero."""
    if step + 1 <= warm_up:
        return (step + 1) / warm_up
    return min((steps - step) / (steps - warm_up), 1.0)
