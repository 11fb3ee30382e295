"""One step's gradient, in smaller passes if memory runs out."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch

from evenhand._backends import Model, memory, sharing
from evenhand._backends.fitting import pass_allowance
from evenhand._backends.recomputing import checkpointing
from evenhand._common import distributed
from evenhand._training.parallel import Loss

LOSS_BYTES = 150 * 10**6  # of a pass's allowance, for the loss and the backward pass


class Gradients:
    """Keeps the micro-batch and the checkpointing that a step has needed for the steps after it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        chosen = memory.options.get()
        self.passes = sharing.Passes(chosen.micro_batch)
        self.checkpointing = chosen.gradient_checkpointing
        self.allowance = pass_allowance(model) - LOSS_BYTES

    def of(self, loss: Callable[[], Loss]) -> Loss:
        """Set the weights' gradients, and return what `loss` gives."""
        while True:
            self.passes.largest = 0
            try:
                with (
                    torch.enable_grad(),
                    sharing.training(self.passes),
                    self._saving_memory(),
                ):
                    total, terms = loss()
                    total.backward()
                    return total, terms
            except Exception as error:
                if distributed.count() > 1:  # the others are waiting for this one's gradient
                    raise distributed.ProcessFailure(_explained(error)) from error
                if not (memory.ran_out(error) and self._use_less()):
                    raise
            total, terms = torch.empty(0), {}  # they hold the failed step's graph
            self.model.network.zero_grad()
            memory.release()

    def _saving_memory(self) -> AbstractContextManager[None]:
        if self.checkpointing:
            return checkpointing(self.model)
        # A micro-batch runs twice, and must keep the same tensors both times.
        return nullcontext() if self.passes.tokens else checkpointing(self.model, self.allowance)

    def _use_less(self) -> bool:
        """Halve the passes, down to one text each, and then checkpoint. False if all is tried."""
        if self.passes.largest or self.passes.tokens is None:
            self.passes.tokens = max(self.passes.largest // 2, 1)
        elif self.checkpointing:
            return False
        else:
            self.checkpointing = True
        return True


def _explained(error: Exception) -> str:
    if memory.ran_out(error):
        return (
            "Memory ran out. With several processes, a step is not tried again in smaller passes. "
            "Repeat the command with --resume --micro-batch 128 --gradient-checkpointing."
        )
    return (
        f"Training stopped in process {distributed.rank()}: {type(error).__name__}: {error}\n"
        "If another process was killed for lack of memory, start fewer. The run carries on with "
        "--resume."
    )
