"""An affine map on the output of each of a model's blocks, as affine concept editing applies."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from evenhand._backends.hardware import exact_float32
from evenhand._backends.model import Model, blocks_of
from evenhand._backends.packing import Ids
from evenhand._backends.projection import Projection
from evenhand._backends.saving import forbid_saving
from evenhand._common.errors import InputError

NAME = "evenhand_edit"


class AffineEdit(Projection):
    """The projection of one block."""


def edits_of(network: Any) -> list[AffineEdit]:
    return [module for module in network.modules() if isinstance(module, AffineEdit)]


@torch.no_grad()
def mean_block_outputs(model: Model, ids: Ids) -> Tensor:
    """Averaged over the tokens: [blocks, width]. `Model.layers` ends after the last norm."""
    blocks, means = blocks_of(model.network), []

    def take(_block: nn.Module, _args: Any, output: Any) -> None:
        means.append(_states(output)[0, : len(ids)].double().cpu().mean(0))

    with ExitStack() as hooks, exact_float32():
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(take))
        model.states([ids], [[0]])
    if not blocks or len(means) != len(blocks):
        raise InputError(
            f"{model.info.architecture} is no stack of blocks that each run once, so their "
            "outputs cannot be edited. Choose another recipe."
        )
    return torch.stack(means)


def with_edits(base: Model, edits: Sequence[AffineEdit]) -> Model:
    """A twin of `base` in which each block ends in its edit."""
    model = base.twin()
    for block, edit in zip(blocks_of(model.network), edits, strict=True):
        block.add_module(NAME, edit.to(model.device))
        # First, so that the hooks which collect hidden states see the edited ones.
        block.register_forward_hook(_edit, prepend=True)
    forbid_saving(model.network)
    return model


def _states(output: Any) -> Tensor:
    return output if isinstance(output, Tensor) else output[0]


def _edit(block: nn.Module, _: Any, output: Any) -> Any:
    states = getattr(block, NAME)(_states(output))
    return states if isinstance(output, Tensor) else (states, *output[1:])
