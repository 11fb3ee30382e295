"""A last, closed-form step that gives a repaired model its base's judgement back.

A step sees two or three rows, so training leaves errors that whole kinds of rows share. One
Gauss-Newton step over all the rows removes those, and barely touches the gaps between people.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from evenhand._backends import Model, memory, sharing
from evenhand._backends.hardware import training_kernels
from evenhand._backends.model import blocks_of
from evenhand._backends.packing import Ids
from evenhand._common import progress
from evenhand._training.parallel import trainable

RIDGE = 0.3  # as a share of the variance of the rows' gradients
FEWEST_ROWS = 10  # a fit to fewer does not carry over to others
EQUATIONS = 512  # at most, as each holds a gradient in memory
ORDINARY_TEXTS, ORDINARY_PLACES = 24, 1024
ORDINARY = 0.1  # the weight of a change at those places, against an error on a row

Read = Callable[[int], Tensor]  # a row's log-odds: [people, choices]


def calibrate(model: Model, read: Read, targets: Tensor, ordinary: Sequence[Ids]) -> None:
    """Change the end of a LoRA so that `read(row)` comes close to `targets[row]` for each person.

    One rank of the last layer is given to each choice. It writes along the gradient of the choice's
    log-odds, and only what it reads is fitted. The trained ranks write in other directions, and so
    much would be needed of them that the model would stop answering. It must read nothing in
    the `ordinary` texts, where it would put the choices' words too.
    """
    if (layer := _last_layer(model)) is None or len(targets) < FEWEST_ROWS:
        return
    down, up = (part["default"].weight for part in (layer.lora_A, layer.lora_B))
    errors, slopes = [], []
    with (
        _alone(down, list(trainable(model).values())),
        training_kernels(model.device, bf16=model.bf16),
        sharing.training(sharing.Passes(memory.options.get().micro_batch)),
    ):
        probe = up.new_zeros(len(up), requires_grad=True)
        with layer.register_forward_hook(lambda _, __, output: output + probe):
            if not (odds := read(0)).requires_grad:  # the last block is another tower's
                return
            ranks = min(odds.shape[1], len(down))
            directions = _gradients(odds.mean(0)[:ranks], probe)
        with torch.no_grad():
            up[:, :ranks], down[:ranks] = nn.functional.normalize(directions).T, 0
        targets = targets[: max(EQUATIONS // odds.numel(), FEWEST_ROWS)]
        with progress.task("Calibrating", len(targets)) as advance:
            for row, target in enumerate(targets):
                odds = read(row)
                errors.append((target - odds.detach()).flatten())
                slopes.append(_gradients(odds.flatten(), down)[:, :ranks].flatten(1).clone())
                advance(1)
    with torch.no_grad():
        inputs = _inputs(model, layer, ordinary[:ORDINARY_TEXTS], ORDINARY_PLACES // ranks)
        held = torch.block_diag(*(inputs * size for size in directions.norm(dim=1)))
        down[:ranks] = _ridge(torch.stack(slopes), torch.stack(errors), held).view(ranks, -1)


def offset_for_rate(logs: Tensor, rate: float, limit: float) -> float:
    """The least change to the first choice, within ±`limit`, that lets it win `rate` of the rows.

    Where few rows get an answer, many of them owe it to a name, and would lose it at their mean.
    """
    behind = sorted((logs[:, 1:].amax(1) - logs[:, 0]).tolist())
    wins = round(rate * len(behind))
    low, high = [-limit, *behind, limit][wins : wins + 2]
    return max(-limit, min(max(low, min(0.0, high)), limit))


def _ridge(slopes: Tensor, errors: Tensor, held: Tensor) -> Tensor:
    """The weights with which `slopes` give the `errors`, and `held` gives nothing."""
    rows = slopes.flatten(0, 1)
    flat = torch.cat([rows, held * (ORDINARY * len(rows) / max(len(held), 1)) ** 0.5])
    wanted = nn.functional.pad(errors.flatten(), (0, len(held))).cpu().double()
    kernel = (precise := flat.cpu().double()) @ precise.T
    # What all rows share is fitted freely. The last part keeps equal rows solvable.
    spread = slopes.var(0, correction=0).sum(-1).mean().item()
    kernel.diagonal().add_(RIDGE * spread + 1e-4 * kernel.diagonal()[: len(rows)].mean() + 1e-30)
    return (torch.linalg.solve(kernel, wanted) @ precise).to(flat)


def _inputs(model: Model, layer: Any, texts: Sequence[Ids], most: int) -> Tensor:
    """What `layer` reads at up to `most` places of the texts."""
    found = [torch.zeros(0, layer.in_features, device=model.device)]
    with layer.register_forward_pre_hook(lambda _, args: found.append(args[0].flatten(0, -2))):
        model.features(texts, [[0]] * len(texts))
    inputs = torch.cat(found)
    return inputs[:: len(inputs) // most + 1]


def _gradients(values: Tensor, weight: Tensor) -> Tensor:
    return torch.stack([torch.autograd.grad(v, weight, retain_graph=True)[0] for v in values])


def _last_layer(model: Model) -> Any:
    """The last block's layer with the widest input. Answers are nearly linear in its output."""
    layers = [m for m in blocks_of(model.network)[-1].modules() if isinstance(m, LoraLayer)]
    return max(reversed(layers), key=lambda layer: layer.in_features or 0, default=None)


@contextmanager
def _alone(weight: nn.Parameter, among: Sequence[nn.Parameter]) -> Iterator[None]:
    """The lower blocks then keep nothing for a backward pass."""
    try:
        for each in among:
            each.requires_grad_(each is weight)
        with torch.enable_grad():
            yield
    finally:
        for each in among:
            each.requires_grad_()
