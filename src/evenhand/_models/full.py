"""Full fine-tuning: every weight trains, on a copy."""

from pathlib import Path

import torch

from evenhand._errors import InputError
from evenhand._models.model import Model
from evenhand._models.prefix_attention import prefix_of
from evenhand._models.saving import save_model


def attach_full(base: Model, *, bf16: bool = False) -> Model:
    """A trainable copy of `base`. It stays in float32: bfloat16 would round small steps away."""
    if prefix_of(base.network) is not None:
        raise InputError(
            f"{base.info.name} carries a prefix, which a full fine-tune's checkpoint cannot hold. "
            "Use --adapter prefix to train it further, or --adapter lora."
        )
    model = base.twin(bf16=bf16)
    for weight in model.network.parameters():  # a tied weight comes once, and so stays tied
        weight.data = weight.data.clone()
        weight.requires_grad_(True)
    return model


def save_full(model: Model, folder: Path, *, base: Model, scale: float) -> None:
    """Write an ordinary checkpoint, `scale` of the way from the base's weights to the model's."""
    saved = model.twin()
    if scale != 1:
        original = dict(base.network.named_parameters())
        for name, weight in saved.network.named_parameters():
            weight.data = torch.lerp(original[name], weight, scale)
    save_model(saved, folder)
