"""Telling a head that was never trained. Its answers are noise, and noise has no bias to find."""

from math import sqrt
from typing import Any

from torch import Tensor, nn

from evenhand._backends.model import body_of
from evenhand._common.errors import InputError


class NoHead(InputError):
    """The model has no trained head, although `finetune` can give its body one."""


def has_new_head(network: Any) -> bool:
    """Whether a trained or loaded body carries a head that is still as transformers made it."""
    body = list(body_of(network).parameters())
    shared = set(map(id, body))
    head = [weight for weight in network.parameters() if id(weight) not in shared]
    if not any(weight.ndim > 1 for weight in head):  # it is tied to the embeddings
        return False
    if not all(_is_initial(weight, network.config) for weight in head):
        return False
    # One step of training moves a bias, but leaves a matrix looking as random as before.
    # A causal model that was converted from another architecture may have zeros for a bias.
    has_bias = not network.can_generate() and any(
        isinstance(layer, nn.Linear) and layer.bias is not None and id(layer.bias) not in shared
        for layer in network.modules()
    )
    if has_bias and not all(_is_initial(w, network.config) for w in body if w.ndim == 1):
        return True
    return _was_just_added(network, body, head)


def _is_initial(weight: Tensor, config: Any) -> bool:
    weight = weight.detach()
    if weight.ndim == 1:
        return bool((weight == 0).all() or (weight == 1).all())
    scales = [getattr(config, "initializer_range", 0.02)]
    if hasattr(config, "initializer_cutoff_factor"):  # ModernBERT scales by width and depth
        scales += [config.hidden_size**-0.5, scales[0] / sqrt(2 * config.num_hidden_layers)]
    weight = weight[:4096]  # as a large one would be widened
    # Five standard errors, and room for a normal distribution that is cut off.
    slack, spread = 0.15 + 5 / sqrt(2 * weight.numel()), weight.float().std().item()
    return any(abs(spread - scale) <= slack * scale for scale in scales)


def _was_just_added(network: Any, body: list[Tensor], head: list[Tensor]) -> bool:
    """Whether `from_pretrained` made the head up for another class's checkpoint.

    It marks each weight that it reads, and torch counts the changes to a weight after its making.
    """
    return (
        type(network).__name__ not in (network.config.architectures or [])
        and was_read(body[0])
        and body[0].requires_grad  # not so once peft has put a trained head in
        and all(not was_read(w) and w._version <= 1 and w.grad is None for w in head)
    )


def was_read(weight: Tensor) -> bool:
    return getattr(weight, "_is_hf_initialized", False)
