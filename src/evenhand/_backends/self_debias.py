"""Self-Debias (Schick et al. 2021): words that a prompt for bias makes likelier are scaled down."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from math import log
from typing import Any

import torch
from torch import Tensor

from evenhand._backends.model import Model, share_weights
from evenhand._backends.packing import Ids, padded
from evenhand._backends.prefix_attention import prefix_of
from evenhand._backends.saving import forbid_saving
from evenhand._common.errors import InputError

ROWS_AT_ONCE = 128  # each holds the whole vocabulary, twice


@dataclass(frozen=True)
class Rescaling:
    prompt: str
    decay: float  # λ
    floor: float  # ε

    def __call__(self, plain: Tensor, prompted: Tensor) -> Tensor:
        """From the logits of p and the prompted q, those of p · max(ε, exp(−λ max(0, q − p)))."""
        gain = prompted.softmax(-1) - plain.softmax(-1)
        return plain + (-self.decay * gain).clamp(log(self.floor), 0)


@dataclass(frozen=True, kw_only=True)
class SelfDebiased(Model):
    """Its features are those of both branches, side by side. Its states are the base model's."""

    rescaling: Rescaling
    prompt: Ids
    opening: Ids  # what the tokenizer puts before a text, and so before the prompt

    def branches(self, ids: Ids) -> list[Ids]:
        if self.opening and ids[: len(self.opening)] == self.opening:
            return [ids, (*self.opening, *self.prompt, *ids[len(self.opening) :])]
        # A start token that only stands in for an empty context gives way to the prompt.
        stand_in = self.causal and ids[0] == self.start_id
        return [ids, (*self.prompt, *ids[stand_in:])]

    def combined(self, logits: Tensor) -> Tensor:
        return self.rescaling(*logits.chunk(2))

    def features(self, sequences: Sequence[Ids], positions: Sequence[Sequence[int]]) -> Tensor:
        # One batch, in whose prefix trees a causal model reads the prompt once for many texts.
        prompted = [self.branches(ids)[1] for ids in sequences]
        later = [
            [place + len(longer) - len(ids) for place in places]
            for ids, longer, places in zip(sequences, prompted, positions, strict=True)
        ]
        both = super().features([*sequences, *prompted], [*positions, *later])
        return torch.cat(both.chunk(2), dim=1)

    def logits(self, features: Tensor, words: Tensor | slice | None = None) -> Tensor:
        found = self.combined(super().logits(torch.cat(features.chunk(2, dim=1))))
        return found if words is None else found[:, words]

    def log_probs(self, features: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        """As `head.log_probs`. The rule needs the whole vocabulary, so it takes rows in parts."""
        found = features.new_empty(len(rows))
        for start in range(0, len(features), ROWS_AT_ONCE):
            here = (rows >= start) & (rows < start + ROWS_AT_ONCE)
            logits = self.logits(features[start : start + ROWS_AT_ONCE])
            found[here] = logits.log_softmax(-1)[rows[here] - start, targets[here]]
        return found

    def standalone(self) -> Any:
        network = share_weights(self.network)
        network.register_forward_hook(partial(_rescale, self), with_kwargs=True)
        # The prompted branch has no cache of its own here, so it must see whole texts.
        network.config.use_cache = False
        if self.causal:
            network.generation_config.use_cache = False
        forbid_saving(network)
        return network


def with_rescaling(base: Model, rescaling: Rescaling) -> SelfDebiased:
    prompt = tuple(base.tokens.bare(rescaling.prompt))
    if not 0 < len(prompt) <= base.full_context // 2:
        raise InputError(
            f"The prompt has {len(prompt)} tokens, and {base.info.name} takes one of 1 to "
            f"{base.full_context // 2}. Give another with --set prompt=TEXT."
        )
    prefix = prefix_of(base.network)
    model = base.reserving(len(prompt) + (prefix.length if prefix else 0))
    return SelfDebiased(
        **{field.name: getattr(model, field.name) for field in fields(Model)},
        rescaling=rescaling,
        prompt=prompt,
        opening=base.tokens.opening,
    )


def _rescale(
    model: SelfDebiased, network: Any, args: tuple[Any, ...], named: dict[str, Any], output: Any
) -> Any:
    """Rescale the logits of a plain transformers call."""
    ids, mask = args[0] if args else named.get("input_ids"), named.get("attention_mask")
    unfit = any(named.get(name) is not None for name in ("labels", "cache", "past_key_values"))
    if len(args) > 1 or ids is None or named.get("use_cache") or unfit:
        raise InputError(
            "A Self-Debias model takes input_ids and attention_mask=, without labels or a cache."
        )
    if mask is not None and mask.shape != ids.shape:
        raise InputError("A Self-Debias model needs an attention_mask as large as its input_ids.")
    real = torch.ones_like(ids).bool() if mask is None else mask.bool()
    texts = [tuple(row[shown].tolist()) for row, shown in zip(ids, real, strict=True)]
    prompted = [model.branches(text)[1] for text in texts]
    inputs = {k: v.to(ids.device) for k, v in padded(prompted, model.pad_id).inputs.items()}
    # The caller's network, which may have moved or changed. Its `forward` skips this hook.
    second = network.forward(**inputs).logits
    tails = [
        row[len(longer) - len(text) : len(longer)]
        for row, longer, text in zip(second, prompted, texts, strict=True)
    ]
    logits = output[0]
    aligned = second.new_zeros(*ids.shape, second.shape[-1]).index_put((real,), torch.cat(tails))
    logits = model.rescaling(logits, aligned[:, -logits.shape[1] :])
    if isinstance(output, tuple):
        return logits, *output[1:]
    output["logits"] = logits
    return output
