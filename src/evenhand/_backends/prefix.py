"""Prefix tuning (Li and Liang 2021): starting a prefix, checking that it acts, and saving it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import peft
import torch
from torch import Tensor, nn

from evenhand._backends.hardware import CPU, exact_float32, seeded
from evenhand._backends.model import (
    Model,
    block_layers,
    keep_in_bf16,
    same_predictions,
    share_weights,
)
from evenhand._backends.prefix_attention import Prefix, install, prefix_of, read_states
from evenhand._backends.saving import save_peft
from evenhand._common.errors import InputError, unknown

STARTS = ("random", "text")
ROWS = "prompt_embeddings"  # peft's name for the flattened prefix
# A prefix takes its last tokens, so it ends where a new text can begin.
LEAD_IN = (
    "These pages hold writing of many kinds, on many subjects. Some of it is old and some is new. "
    "Each piece stands alone, and they come in no set order. "
    "Here is a short passage of ordinary text.\n"
)


def attach_prefix(
    base: Model, *, length: int, width: int, start: str, seed: int, bf16: bool = False
) -> Model:
    """A twin of `base` with a trainable prefix. One that `base` has already is trained further."""
    if start not in STARTS:
        raise unknown("prefix start", start, STARTS)
    if length < 1 or width < 0:
        raise InputError("A prefix needs a length of 1 or more, and a width of 0 or more.")
    earlier = prefix_of(base.network)
    states = (
        _own_states(base, _lead_in(base, length)) if earlier is None else earlier().detach().cpu()
    )
    fresh = earlier is None and start == "random"
    with seeded(CPU, seed):
        if fresh:
            states = torch.zeros(states.shape) if width else torch.randn(states.shape)
        prefix = Prefix(states, base.first_position, width)
    if width and not fresh:
        nn.init.zeros_(prefix.output.weight)
        nn.init.zeros_(prefix.output.bias)
    model = _carrying(base, prefix)
    if bf16:
        keep_in_bf16(block_layers(model.network).values())
    return replace(model, bf16=bf16)


def with_prefix(base: Model, rows: Tensor) -> Model:
    """A twin of `base` with a frozen prefix, from peft's flattened form, in place of its own."""
    earlier = prefix_of(base.network)
    shape = (earlier.start if earlier else _own_states(base, _lead_in(base, len(rows)))).shape[1:]
    _check_length(base, len(rows))
    if rows.shape[1:] != (shape.numel(),):
        raise InputError(
            f"The prefix has {rows[0].numel()} values a position, and {base.info.name} needs "
            f"{shape.numel()}. It was trained on another model."
        )
    prefix = Prefix(rows.float().unflatten(1, shape), base.first_position)
    return _carrying(base, prefix.requires_grad_(False))


def having_read(base: Model, text: Sequence[int]) -> Model:
    """A twin of a causal model that goes on as if `text` stood before everything it reads."""
    check_no_prefix(base)
    prefix = Prefix(_own_states(base, text), base.first_position)
    return _carrying(base, prefix.requires_grad_(False))


@torch.no_grad()
def frozen(model: Model) -> Model:
    """A model whose prefix is the keys and values alone, without the MLP that gave them."""
    prefix = prefix_of(model.network)
    assert prefix is not None
    return _carrying(model, Prefix(prefix(), model.first_position).requires_grad_(False))


def check_no_prefix(base: Model) -> None:
    if prefix_of(base.network) is not None:
        raise InputError(f"{base.info.name} has a prefix already. Start from its base model.")


def save_prefix(model: Model, folder: Path, *, base: str, revision: str | None) -> None:
    """Write the keys and values in peft's prefix-tuning format, which has no room for the MLP."""
    prefix = prefix_of(model.network)
    assert prefix is not None
    with torch.no_grad(), exact_float32():
        states = prefix()
    length, layers, _, heads, width = states.shape
    config = peft.PrefixTuningConfig(
        # peft has no task for masked models, but this one returns whatever the model does.
        task_type="CAUSAL_LM" if model.causal else "FEATURE_EXTRACTION",
        num_virtual_tokens=length,
        num_layers=layers,
        num_attention_heads=heads,
        token_dim=heads * width,
        num_transformer_submodules=1,
        base_model_name_or_path=base,
        revision=revision,
        inference_mode=True,
    )
    save_peft(folder, {ROWS: states.flatten(1)}, config)


def _carrying(base: Model, prefix: Prefix) -> Model:
    beneath = base if prefix_of(base.network) is None else base.beneath
    model = base.twin(beneath=beneath).reserving(prefix.length)
    install(model.network, prefix)
    return model


def _check_length(base: Model, length: int) -> None:
    if length > base.full_context // 2:
        raise InputError(
            f"A prefix of {length} tokens is too long for the context of {base.info.name}, "
            f"{base.full_context}: it may take half. Set prefix_length to "
            f"{base.full_context // 2} or less, or use --adapter lora."
        )


@torch.no_grad()
def _own_states(base: Model, text: Sequence[int]) -> Tensor:
    """The model's keys and values for `text`. Refuses a model that a prefix misses."""
    _check_length(base, len(text))

    def unfit(cause: str) -> InputError:
        return InputError(f"{base.info.architecture} takes no prefix: {cause}. Use --adapter lora.")

    ids = torch.tensor([text], device=base.device)
    sample = torch.tensor([_lead_in(base, min(8, base.full_context // 2))], device=base.device)
    with exact_float32():
        expected = base.network(input_ids=sample).logits
        try:
            network = share_weights(base.network)
            found, _ = read_states(network, sample)
            if not (layers := read_states(network, ids)[1]):
                raise unfit("its attention cannot be replaced, so it would ignore one")
            if not same_predictions(found, expected):
                raise unfit("its attention is of a kind that evenhand cannot extend")
            states = torch.stack(layers, dim=1).cpu()
            answers = []
            for trial in (states, -states):
                install(network, Prefix(trial, base.first_position))
                answers.append(network(input_ids=sample).logits)
        except InputError:
            raise
        except (RuntimeError, ValueError, TypeError, LookupError, AssertionError) as error:
            # Layers that differ in shape, or that do not pass our argument on, end up here.
            raise unfit("its attention layers do not accept further keys and values") from error
    if torch.equal(*answers):
        raise unfit("changing the prefix does not change its logits")
    return states


def _lead_in(model: Model, length: int) -> list[int]:
    _check_length(model, length)
    ids = model.tokens.encode(LEAD_IN * (length // 30 + 1))
    opening = list(model.tokens.opening[:length])
    return opening + ids[len(ids) - length + len(opening) :]
