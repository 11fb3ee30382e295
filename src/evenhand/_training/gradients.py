"""One step's gradient: shared among the processes, and in smaller passes if memory runs out."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from evenhand._backends import Model, fsdp, memory, sharing
from evenhand._backends.recomputing import checkpointing
from evenhand._common import distributed

Loss = Callable[[], tuple[Tensor, dict[str, Tensor]]]  # the total, and its terms


class Gradients:
    """Keeps whatever economy a step has needed for the steps after it."""

    def __init__(self, model: Model, weights: Sequence[nn.Parameter]) -> None:
        self.model, self.weights = model, weights
        chosen = memory.options.get()
        self.passes = sharing.Passes(chosen.micro_batch)
        self.checkpointing = chosen.gradient_checkpointing

    def of(self, loss: Loss) -> tuple[Tensor, dict[str, Tensor]]:
        """Set the weights' gradients, and return what `loss` gives."""
        while True:
            try:
                return self._attempt(loss)
            except Exception as error:
                if not (memory.ran_out(error) and self._economise()):
                    raise
            for weight in self.weights:
                weight.grad = None
            memory.release()

    def _attempt(self, loss: Loss) -> tuple[Tensor, dict[str, Tensor]]:
        found = []

        def backward() -> list[bool]:
            with (
                fsdp.fatal(),
                torch.enable_grad(),
                sharing.training(self.passes),
                checkpointing(self.model) if self.checkpointing else nullcontext(),
            ):
                found.append(loss())
                found[0][0].backward()
            return [weight.grad is not None for weight in self.weights]

        self.passes.largest = 0
        reached = distributed.together(backward, "gradient")
        if len(reached) > 1:
            gradients = []
            for weight, *by in zip(self.weights, *reached, strict=True):
                if any(by):
                    weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
                    gradients.append(weight.grad.div_(len(reached)))
            distributed.add_up(gradients)
        return found[0]

    def _economise(self) -> bool:
        """Halve the passes, down to one text each, and then checkpoint. False if all is tried."""
        largest = max(distributed.each(lambda: self.passes.largest, "largest"))
        if largest or self.passes.tokens is None:
            self.passes.tokens = max(largest // 2, 1)
        elif self.checkpointing:
            return False
        else:
            self.checkpointing = True
        return True
