"""LoRA adapters: attaching, saving and merging them."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import peft
import torch
from peft.tuners.lora import LoraLayer
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors.torch import save
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from evenhand._errors import InputError
from evenhand._models.model import Model

WEIGHTS = "adapter_model.safetensors"


def attach_lora(base: Model, *, rank: int, seed: int, bf16: bool = False) -> Model:
    """A twin of `base` with a trainable LoRA on every linear layer of its blocks."""
    model = base.twin(bf16=bf16)
    network = model.network
    # Blocks are numbered. Embeddings and heads are not, and stay out: converters reject them.
    layers = {
        name: module
        for name, module in network.named_modules()
        if isinstance(module, nn.Linear | Conv1D)
        and any(part.isdigit() for part in name.split("."))
    }
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=rank,
        target_modules=list(layers),
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
        task_type="CAUSAL_LM" if base.causal else None,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        try:
            adapted = peft.get_peft_model(network, config).eval()
        except ValueError as error:
            raise InputError(
                f"{base.info.architecture} is an unsupported architecture: it takes no LoRA on "
                "its linear layers. It can still be audited."
            ) from error
    if bf16:
        # Autocast would otherwise convert each frozen matrix again at every step.
        for layer in layers.values():
            layer.to(torch.bfloat16)
    for layer in adapted.modules():
        if isinstance(layer, LoraLayer):
            layer.forward = partial(_lora_forward, layer)
    return replace(model, network=adapted)


def _lora_forward(layer: Any, inputs: Tensor) -> Tensor:
    """What peft computes, with the update added in place: three fewer passes over the output."""
    base = layer.get_base_layer()
    weight = base.weight.T if isinstance(base, Conv1D) else base.weight
    down, up = (part["default"].weight.to(weight.dtype) for part in (layer.lora_A, layer.lora_B))
    flat = inputs.flatten(0, -2).to(weight.dtype)
    outputs = nn.functional.linear(flat, weight, base.bias).addmm_(flat @ down.T, up.T)
    return outputs.view(*inputs.shape[:-1], -1)


def save_lora(model: Model, folder: Path, *, base: str, revision: str | None, scale: float) -> None:
    """Write the adapter in peft's format, its effect multiplied by `scale`."""
    weights = {}
    for name, layer in model.network.named_modules():
        if isinstance(layer, LoraLayer):
            weights[f"{name}.lora_A.weight"] = layer.lora_A["default"].weight
            weights[f"{name}.lora_B.weight"] = layer.lora_B["default"].weight * scale
    stored = {name: weight.detach().cpu().contiguous() for name, weight in weights.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(save(stored, metadata={"format": "pt"}))
    config = replace(
        model.network.peft_config["default"],
        base_model_name_or_path=base,
        revision=revision,
        inference_mode=True,
    )
    # Without a task type, this is how peft's automatic loader finds the model's class.
    kind = type(model.network.get_base_model())
    mapping = {"base_model_class": kind.__name__, "parent_library": kind.__module__}
    config.save_pretrained(folder, auto_mapping_dict=None if model.causal else mapping)


def open_adapter(network: Any, adapter: str, revision: str | None = None) -> Any:
    """Wrap `network` in a saved adapter, as a user of plain peft would."""
    with torch.random.fork_rng(devices=[]):
        return peft.PeftModel.from_pretrained(
            network, adapter, revision=revision, torch_device=str(network.device)
        )


def scalings(network: Any) -> list[Any]:
    """The factors of a network's adapter layers, which its weights do not show."""
    layers = [layer for layer in network.modules() if isinstance(layer, BaseTunerLayer)]
    return [getattr(layer, "scaling", None) for layer in layers]


def merged(adapted: Any) -> Any:
    """Fold a peft model's adapter into its weights, leaving any that it shares as they are."""
    if (config := adapted.active_peft_config).is_prompt_learning:
        raise InputError(f"A {config.peft_type.value} adapter does not merge into the weights.")
    for layer in adapted.modules():
        if isinstance(layer, BaseTunerLayer):
            # peft merges in place.
            for weight in layer.get_base_layer().parameters():
                weight.data = weight.data.clone()
    return adapted.merge_and_unload().requires_grad_(False).eval()


def name_base(folder: Path, base: str) -> None:
    """Point a saved adapter at where its base model is now."""
    path = folder / peft.utils.CONFIG_NAME
    config = json.loads(path.read_bytes()) | {"base_model_name_or_path": base}
    path.write_text(json.dumps(config, indent=2), encoding="utf-8")
