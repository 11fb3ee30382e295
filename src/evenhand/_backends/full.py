"""Full fine-tuning: every weight trains, on a copy."""

from pathlib import Path

import torch

from evenhand._backends import four_bit, fsdp, lazy
from evenhand._backends.model import Model
from evenhand._backends.prefix_attention import NAME, prefix_of
from evenhand._backends.saving import save_model
from evenhand._common.errors import InputError


def check_full(base: Model) -> None:
    four_bit.refuse(base, "a full fine-tune")


def attach_full(base: Model, *, bf16: bool = False) -> Model:
    """A trainable copy of `base`. It stays in float32: bfloat16 would round small steps away."""
    check_full(base)
    if prefix_of(base.network) is not None and base.use != "classifier":
        raise InputError(
            f"{base.info.name} carries a prefix, which a full fine-tune's checkpoint cannot hold. "
            "Use --adapter prefix to train it further, or --adapter lora."
        )
    model = base.twin(bf16=bf16)
    for name, weight in model.network.named_parameters():  # a tied one comes once, and stays tied
        if not (fsdp.wanted() and isinstance(weight, lazy.LazyWeight)):  # FSDP copies its shard
            weight.data = weight.data.clone()
        weight.requires_grad_(NAME not in name)  # a classifier keeps its prefix as it is
    return model


def save_full(model: Model, folder: Path, *, base: Model, scale: float) -> None:
    """Write an ordinary checkpoint, `scale` of the way from the base's weights to the model's."""
    saved = model.twin()
    if scale != 1:
        original = dict(base.network.named_parameters())
        for name, weight in saved.network.named_parameters():
            start, end = map(lazy.on_processor, (original[name], weight))
            lazy.set_weight(weight, torch.lerp(start, end, scale))
    save_model(saved, folder)
