"""Dropout for the few losses that want it. The training loop leaves it off."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from evenhand._backends.hardware import seeded
from evenhand._backends.model import Model


def set_rates(model: Model, *, hidden: float, attention: float) -> int:
    """Set the dropout of a model that evenhand owns, and count the places that took it."""
    places = 0
    for parent in model.network.modules():
        in_attention = "Attention" in type(parent).__name__
        for name, child in parent.named_children():
            if isinstance(child, nn.Dropout):
                child.p = attention if in_attention and "resid" not in name else hidden
                places += 1
        # Llama and OPT, among others, keep a rate as a plain number.
        for name in ("dropout", "attention_dropout"):
            if isinstance(getattr(parent, name, None), int | float):
                setattr(parent, name, attention if in_attention else hidden)
                places += 1
    return places


@contextmanager
def dropping(model: Model, seed: int) -> Iterator[None]:
    """Dropout on, with masks that depend on `seed` alone, so that a resumed run draws the same."""
    with seeded(model.device, seed):
        model.network.train()
        try:
            yield
        finally:
            model.network.eval()
