"""An affine map on a model's last hidden layer, as INLP, SentenceDebias and LEACE apply."""

from typing import Any

from torch import Tensor, nn

from evenhand._backends.model import Model, body_of
from evenhand._backends.saving import forbid_saving
from evenhand._common.errors import InputError

NAME = "evenhand_projection"


class Projection(nn.Module):
    """h − (h − centre) · readᵀ · write. `read` and `write` are [directions, width]."""

    def __init__(self, read: Tensor, write: Tensor, centre: Tensor) -> None:
        super().__init__()
        self.read, self.write, self.centre = (
            nn.Parameter(each.float().contiguous().clone(), requires_grad=False)
            for each in (read, write, centre)
        )

    @classmethod
    def without(cls, directions: Tensor) -> "Projection":
        """The orthogonal projection that removes orthonormal `directions`."""
        return cls(directions, directions, directions.new_zeros(directions.shape[1]))

    @property
    def fitted(self) -> int:
        """How many numbers define it. An orthogonal one is its directions alone."""
        if self.read.equal(self.write) and not self.centre.any():
            return self.read.numel()
        return sum(weight.numel() for weight in self.parameters())

    def forward(self, states: Tensor) -> Tensor:
        change = (states - self.centre) @ self.read.T @ self.write
        return states - change.to(states.dtype)


def projection_of(network: Any) -> Projection | None:
    return next((module for module in network.modules() if isinstance(module, Projection)), None)


def with_projection(base: Model, projection: Projection) -> Model:
    """A twin of `base` whose every pass ends in `projection`, before the head.

    An embedder has none, and applies the projection to its finished vectors.
    """
    model = base.twin()
    body = body_of(model.network)
    body.add_module(NAME, projection.to(model.device))
    forbid_saving(model.network)
    if model.use == "embedder":
        return model
    body.register_forward_hook(_project)
    calls: list[None] = []
    with projection.register_forward_hook(lambda *_: calls.append(None)):
        model.features([model.tokens.lead], [[0]])
    if not calls:
        raise InputError(
            f"{base.info.architecture} would ignore a projection. Choose another recipe."
        )
    return model


def _project(body: Any, _: Any, output: Any) -> Any:
    states = getattr(body, NAME)(output[0])
    if isinstance(output, tuple):
        return states, *output[1:]
    output["last_hidden_state"] = states
    if layers := output.get("hidden_states"):
        output["hidden_states"] = (*layers[:-1], states)
    return output
