"""The three kinds of adapter behind one interface, and the handling of peft's."""

import re
from pathlib import Path
from typing import Any

import peft
import torch
from peft.tuners import lora
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import AuxiliaryTrainingWrapper
from torch import nn

from evenhand._backends import lazy
from evenhand._backends.full import attach_full, save_full
from evenhand._backends.interventions import intervention_of, save_intervention
from evenhand._backends.lora import attach_lora, save_lora
from evenhand._backends.model import Model
from evenhand._backends.prefix import attach_prefix, save_prefix
from evenhand._backends.prefix_attention import prefix_of
from evenhand._backends.remote_code import hub_kernels_only_if
from evenhand._common.errors import InputError, unknown

SMALL = 2**29  # bytes of float32 matrices, of which a merged copy is quicker and costs little
KINDS = ("lora", "prefix", "full")
NO_PREFIX = "An embedder or a reranker takes no prefix, which would not load in it. Use a LoRA."


def attach(
    base: Model,
    kind: str,
    *,
    seed: int,
    bf16: bool = False,
    rank: int = 16,
    prefix_length: int = 10,
    prefix_width: int = 800,
    prefix_start: str = "random",
) -> Model:
    """A twin of `base` in which the weights to train, and no others, require gradients."""
    if kind == "lora":
        with hub_kernels_only_if(trusted=False):
            return attach_lora(base, rank=rank, seed=seed, bf16=bf16)
    if kind == "prefix":
        if base.info.use:
            raise InputError(NO_PREFIX)
        return attach_prefix(
            base, length=prefix_length, width=prefix_width, start=prefix_start, seed=seed, bf16=bf16
        )
    if kind == "full":
        return attach_full(base, bf16=bf16)
    raise unknown("adapter", kind, KINDS)


def save_adapter(model: Model, folder: Path, *, base: Model, scale: float = 1.0) -> None:
    """Write what a recipe made of `base`. A `scale` below 1 weakens a LoRA or a full fine-tune."""
    name, revision, kind = base.info.name, base.info.revision, kind_of(model)
    if kind == "lora":
        save_lora(model, folder, base=name, revision=revision, scale=scale)
    elif kind == "full":
        save_full(model, folder, base=base, scale=scale)
    elif scale != 1:
        raise ValueError(f"A {kind} cannot be scaled.")
    elif kind == "prefix":
        save_prefix(model, folder, base=name, revision=revision)
    else:
        save_intervention(model, folder)


def kind_of(model: Model) -> str:
    """What a recipe has added to its base model."""
    if intervention := intervention_of(model):
        return intervention
    if isinstance(model.network, peft.PeftModel):
        return "lora"
    return "full" if prefix_of(model.network) is None else "prefix"


def open_adapter(network: Any, adapter: str, revision: str | None = None) -> Any:
    """Wrap `network` in a saved adapter, as a user of plain peft would."""
    # peft writes saved embeddings and biases in place, into memory that the base model shares.
    saved = {
        re.sub(r"^base_model\.model\.|\.base_layer|\.token_adapter", "", name)
        for name in peft.load_peft_weights(adapter, device="cpu", revision=revision)
    }
    for name, weight in network.named_parameters(remove_duplicate=False):
        if name in saved:
            weight.data = weight.data.clone()
    with torch.random.fork_rng(devices=[]), hub_kernels_only_if(trusted=False):
        return peft.PeftModel.from_pretrained(
            network, adapter, revision=revision, torch_device="cpu"
        )


def scalings(network: Any) -> list[Any]:
    """The factors of a network's adapter layers, which its weights do not show."""
    layers = [layer for layer in network.modules() if isinstance(layer, BaseTunerLayer)]
    return [getattr(layer, "scaling", None) for layer in layers]


def merged(adapted: Any, *, lazily: bool = False) -> Any:
    """Fold a peft model's adapter into its weights, leaving any that it shares as they are.

    A lazy weight takes a plain LoRA without being copied. `lazily` makes a large model's so.
    """
    if (config := adapted.active_peft_config).is_prompt_learning:
        raise InputError(f"A {config.peft_type.value} adapter does not merge into the weights.")
    ends = adapted.get_input_embeddings(), adapted.get_output_embeddings()
    if ends[1] is not None and any(isinstance(end, BaseTunerLayer) for end in ends):
        # An update to tied embeddings must not reach the head, nor the other way round.
        head = ends[1].get_base_layer() if isinstance(ends[1], BaseTunerLayer) else ends[1]
        head = getattr(head, "original_module", head)
        head.weight = nn.Parameter(head.weight.data.clone(), False)
    layers = {name: m for name, m in adapted.named_modules() if isinstance(m, BaseTunerLayer)}
    weights = [weight for each in layers.values() for weight in each.get_base_layer().parameters()]
    lazily = lazily and sum(weight.nbytes for weight in weights) > SMALL
    for name, layer in layers.items():
        inner: Any = layer.get_base_layer()
        if _is_plain_lora(layer) and (lazily or isinstance(inner.weight, lazy.LazyWeight)):
            _add_lazily(layer, inner.weight)
            adapted.set_submodule(name, inner)
        else:
            for weight in inner.parameters():  # peft merges in place
                weight.data = weight.data.clone()
    network = adapted.merge_and_unload().requires_grad_(False).eval()
    head = network.get_output_embeddings()
    if head is not None and head.weight is not network.get_input_embeddings().weight:
        network.config.tie_word_embeddings = False  # or saving it would lose the head
    return network


def _is_plain_lora(layer: Any) -> bool:
    if type(layer) is not lora.Linear or layer.merged or layer.disable_adapters:
        return False
    return not (layer.lora_variant or any(layer.lora_bias.values()))


def _add_lazily(layer: Any, weight: torch.Tensor) -> None:
    updates = lazy.updates(weight)
    for name in filter(layer.lora_A.__contains__, layer.active_adapters):
        down, up = (part[name].weight.detach().float() for part in (layer.lora_A, layer.lora_B))
        factors = (down.T, up.T) if layer.fan_in_fan_out else (up, down)
        updates += (lazy.Update(*factors, layer.scaling[name]),)
    lazy.set_weight(weight, lazy.LazyWeight(lazy.stored(weight), updates, device=weight.device))


def merge_injected(network: Any) -> Any:
    """As `merged`, for the adapters that `add_adapter` puts within a transformers model."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, BaseTunerLayer):
            inner = layer.get_base_layer()
            for weight in inner.parameters():
                weight.data = weight.data.clone()
            if not layer.disable_adapters and not layer.merged:
                layer.merge()
            network.set_submodule(name, inner)
        elif isinstance(layer, AuxiliaryTrainingWrapper):
            network.set_submodule(name, layer.unload_and_optionally_merge_module(True, False, None))
    if getattr(network, "_hf_peft_config_loaded", False):  # or it would be saved as an adapter
        network._hf_peft_config_loaded = False
        del network.peft_config
    return network.requires_grad_(False)
