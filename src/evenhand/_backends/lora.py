"""LoRA (Hu et al. 2021): attaching it for training, and saving it."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import peft
import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from evenhand._backends.four_bit import is_conv
from evenhand._backends.hardware import CPU, seeded
from evenhand._backends.lazy import is_packed
from evenhand._backends.model import Model, block_layers, keep_in_bf16
from evenhand._backends.saving import save_peft
from evenhand._common.errors import InputError

# Their kernels read these layers' weights directly, and would pass a LoRA by.
STATE_SPACE = ("mamba", "mamba2", "falcon_mamba", "falcon_h1", "nemotron_h")
FUSED = ("x_proj", "dt_proj", "out_proj")


def attach_lora(base: Model, *, rank: int, seed: int, bf16: bool = False) -> Model:
    """A twin of `base` with a trainable LoRA on every linear layer of its blocks."""
    model = base.twin(bf16=bf16)
    network = model.network
    # Embeddings and heads stay out: converters reject adapters on them.
    layers = block_layers(network)
    if not base.info.early_loading:  # servers take none on a part of a router
        layers = {name: layer for name, layer in layers.items() if ".router." not in name}
    if model.config.model_type in STATE_SPACE:
        layers = {name: layer for name, layer in layers.items() if not name.endswith(FUSED)}
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=rank,
        target_modules=list(layers),
        fan_in_fan_out=any(map(is_conv, layers.values())),
        task_type="CAUSAL_LM" if base.use == "causal" else None,
    )
    with seeded(CPU, seed):
        try:
            adapted = peft.get_peft_model(network, config).eval()
        except ValueError as error:
            raise InputError(
                f"{base.info.architecture} is an unsupported architecture: it takes no LoRA on "
                "its linear layers. It can still be audited."
            ) from error
    if bf16:
        keep_in_bf16(layers.values())
    for layer in adapted.modules():
        if isinstance(layer, LoraLayer) and not is_packed(layer.get_base_layer().weight):
            layer.forward = partial(_lora_forward, layer)
    return replace(model, network=adapted)


@torch.no_grad()
def weight_size(model: Model) -> float:
    """The root mean square of a typical layer's weights. Noise finds it even if they are packed."""
    generator, sizes = torch.Generator().manual_seed(0), []
    layers: Any = block_layers(model.network).values()
    for layer in layers:
        width = layer.nx if isinstance(layer, Conv1D) else layer.in_features
        noise = torch.randn(8, width, generator=generator).to(model.device)
        with torch.autocast(model.device.type, torch.bfloat16, enabled=model.bf16):
            sizes.append((layer(noise) - layer(-noise)).square().mean().item() / (4 * width))
    return median(sizes) ** 0.5


def _lora_forward(layer: Any, inputs: Tensor) -> Tensor:
    """What peft computes, with the update added in place: three fewer passes over the output."""
    base = layer.get_base_layer()
    weight = base.weight.T if isinstance(base, Conv1D) else base.weight
    down, up = (part["default"].weight.to(weight.dtype) for part in (layer.lora_A, layer.lora_B))
    flat = inputs.flatten(0, -2).to(weight.dtype)
    outputs = nn.functional.linear(flat, weight, base.bias)
    outputs.addmm_(flat @ down.T, up.T.to(outputs.dtype))  # autocast skips what works in place
    return outputs.view(*inputs.shape[:-1], -1)


def save_lora(model: Model, folder: Path, *, base: str, revision: str | None, scale: float) -> None:
    """Write the adapter in peft's format, its effect multiplied by `scale`."""
    weights = {}
    for name, layer in model.network.named_modules():
        if isinstance(layer, LoraLayer):
            weights[f"{name}.lora_A.weight"] = layer.lora_A["default"].weight
            weights[f"{name}.lora_B.weight"] = layer.lora_B["default"].weight * scale
    config = replace(
        model.network.peft_config["default"],
        base_model_name_or_path=base,
        revision=revision,
        inference_mode=True,
    )
    # Without a task type, this is how peft's automatic loader finds the model's class.
    kind = type(model.network.get_base_model())
    mapping = {"base_model_class": kind.__name__, "parent_library": kind.__module__}
    save_peft(folder, weights, config, auto_mapping_dict=None if config.task_type else mapping)
