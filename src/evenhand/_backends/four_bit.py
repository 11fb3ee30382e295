"""Holding a model's matrices in 4 bits, as QLoRA does (Dettmers et al. 2023), with bitsandbytes."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import torch
import transformers
from torch import nn
from transformers.pytorch_utils import Conv1D

from evenhand._backends import fsdp
from evenhand._backends.experts import PackedExperts
from evenhand._backends.lazy import is_packed
from evenhand._backends.model import Model
from evenhand._common.errors import InputError

FORMAT = "nf4"


def loading_options(device: torch.device) -> dict[str, Any]:
    """What `from_pretrained` needs. Products stay in float32, as every score's do."""
    fsdp.refuse("A model in 4 bits", "Use one of the two.")
    if find_spec("bitsandbytes") is None:
        raise InputError("A model in 4 bits needs another package: pip install bitsandbytes.")
    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type=FORMAT, bnb_4bit_compute_dtype=torch.float32
    )
    return {"quantization_config": config, "device_map": {"": device}}


def settle(network: Any) -> Any:
    """Have bitsandbytes compute in float32, whatever a checkpoint that came in 4 bits asks for."""
    for layer in _layers(network).values():
        layer.compute_dtype = layer.weight.quant_state.dtype = torch.float32
        layer.support_avx512bf16_for_cpu = False  # that kernel passes no gradient
    return network


def format_of(network: Any) -> str | None:
    return next((layer.weight.quant_type for layer in _layers(network).values()), None)


def refuse(model: Model, what: str) -> None:
    if model.info.quantised:
        raise InputError(
            f"{model.info.name} is held in 4 bits, and {what} needs float32 weights. Leave "
            "--load-in-4bit out; for a run, use what `evenhand export --format merged` writes."
        )


def unpacked(model: Model) -> Model:
    """A twin in float32, whose matrices have exactly the values that the 4 bits stand for."""
    from bitsandbytes.functional import dequantize_4bit

    network = model.twin().network
    for name, layer in _layers(network).items():
        weight = dequantize_4bit(layer.weight.data, layer.weight.quant_state).float()
        # transformers' own `dequantize` would make a Linear of GPT-2's transposed Conv1D.
        with torch.device("meta"):
            plain = Conv1D(*weight.shape) if is_conv(layer) else nn.Linear(*weight.T.shape)
        plain.weight = nn.Parameter((weight.T if is_conv(layer) else weight).contiguous(), False)
        plain.bias = layer.bias
        network.set_submodule(name, plain.eval())
    for module in network.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            if isinstance(weight, PackedExperts):
                setattr(module, name, nn.Parameter(weight.clone(), False))
    network.hf_quantizer.remove_quantization_config(network)
    network.is_loaded_in_4bit = False  # which peft reads
    return replace(
        model,
        network=network,
        info=model.info.model_copy(update={"quantised": None}),
    )


def is_conv(layer: nn.Module) -> bool:
    """Whether the checkpoint keeps this layer's matrix transposed."""
    return issubclass(getattr(layer, "source_cls", type(layer)), Conv1D)


def _layers(network: Any) -> dict[str, Any]:
    modules = network.named_modules()
    return {name: each for name, each in modules if is_packed(each._parameters.get("weight"))}
