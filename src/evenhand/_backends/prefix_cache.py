"""Scoring long texts that begin alike: each common beginning is read once, into a key-value cache.

Packed rows do this for short texts, but their attention costs a row's width squared.
"""

import copy
import inspect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache

from evenhand._backends import memory
from evenhand._backends.hardware import exact_float32
from evenhand._backends.model import Model, body_of, same_predictions
from evenhand._backends.packing import Ids, batches, padded, shared_lengths
from evenhand._backends.scorer import ACCELERATOR_BATCH_TOKENS, BATCH_TOKENS, Scorer

WORTH_A_PASS = 64  # the tokens that sharing must save
TREE_TOKENS = 8192  # the work for which a common beginning is read once


@dataclass(frozen=True)
class Branching(Model):
    """A causal model that reads its texts as a prefix tree, depth first. It has no gradients."""

    def in_order(self, sequences: Iterable[Ids]) -> list[Ids]:
        return sorted(set(sequences))

    def features(self, sequences: Sequence[Ids], positions: Sequence[Sequence[int]]) -> Tensor:
        hosts: dict[Ids, Ids] = {}  # a text that another continues is read within that one
        host: Ids = ()
        for ids in sorted(set(sequences), reverse=True):
            hosts[ids] = host = host if host[: len(ids)] == ids else ids
        found: dict[Ids, dict[int, Tensor | None]] = {ids: {} for ids in hosts.values()}
        for ids, places in zip(sequences, positions, strict=True):
            found[hosts[ids]] |= dict.fromkeys(places)

        def take(ids: Ids, start: int, states: Tensor) -> None:
            for place in found[ids]:
                if start <= place < start + len(states):
                    found[ids][place] = states[place - start].clone()

        def visit(texts: list[Ids], start: int, cache: Cache | None) -> None:
            groups = list(_groups(texts, start))
            for group, end in (each for each in groups if len(each[0]) > 1):
                states, longer = self.continued([group[0][start:end]], cache)
                for ids in group:
                    take(ids, start, states[0])
                del states
                visit(group, end, longer)
            for batch in self._batches([group[0] for group, _ in groups if len(group) == 1], start):
                states = self.continued([ids[start:] for ids in batch], cache)[0]
                for ids, own in zip(batch, states, strict=True):
                    take(ids, start, own)

        visit(sorted(found), 0, None)
        wanted: list[Any] = [
            found[hosts[ids]][place]
            for ids, places in zip(sequences, positions, strict=True)
            for place in places
        ]
        return torch.stack(wanted)

    def continued(self, rows: Sequence[Ids], cache: Cache | None) -> tuple[Tensor, Cache]:
        """The head's input, [rows, tokens, width], and a new cache that holds the rows too."""
        if cache is not None:
            cache = copy.deepcopy(cache)
            cache.reorder_cache(torch.zeros(len(rows), dtype=torch.long, device=self.device))
        taken: list[Tensor] = []

        def take(_: nn.Module, args: tuple[Tensor, ...]) -> tuple[Tensor]:
            taken.append(args[0])
            return (args[0][:, :0],)

        # No token sees the padding that follows it, so there is no mask.
        ids = padded(rows, self.pad_id).inputs["input_ids"].to(self.device)
        known = inspect.signature(body_of(self.network).forward).parameters
        name = "cache" if "cache" in known else "past_key_values"  # renamed in transformers 5.24
        with self.head.register_forward_pre_hook(take):
            output = self.network(input_ids=ids, use_cache=True, **{name: cache})
        return taken[0].float(), output[name]

    def _batches(self, texts: list[Ids], start: int) -> Iterator[list[Ids]]:
        """Every row has a copy of the cache, so its tokens count against the memory too."""
        size = BATCH_TOKENS.get(self.device.type, ACCELERATOR_BATCH_TOKENS)
        fresh = memory.options.get().micro_batch or size
        texts = sorted(texts, key=len, reverse=True)
        while texts:
            rows = max(min(fresh // (len(texts[0]) - start), 2 * size // len(texts[0])), 1)
            yield texts[:rows]
            texts = texts[rows:]


def _groups(texts: list[Ids], start: int) -> Iterator[tuple[list[Ids], int]]:
    """Sorted texts, alone or in runs that share enough after `start`, and where that ends."""
    end = shared_lengths([texts[0], texts[-1]], causal=True)[1]
    if len(texts) == 1 or (end - start) * (len(texts) - 1) >= WORTH_A_PASS:
        yield texts, end
    else:
        for _, run in groupby(texts, lambda ids: ids[end]):
            yield from _groups(list(run), start)


class BranchingScorer(Scorer):
    def _batches(self, sequences: Sequence[Ids]) -> list[slice]:
        return batches(sequences, TREE_TOKENS, causal=True)


def longest_branching(model: Model) -> int:
    """LongRoPE turns keys by other angles in a longer text, so cached ones no longer fit."""
    rope = getattr(model.config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return rope.get("original_max_position_embeddings", 0) - model.reserved
    return model.context


@torch.no_grad()
def branching(model: Model) -> Branching | None:
    """None if the model has a way of its own to read texts, or a cache changes its predictions."""
    if type(model).features is not Model.features or model.bf16:
        return None
    tree = Branching(**{field.name: getattr(model, field.name) for field in fields(Model)})
    words = tuple(model.tokens.encode("It was a cold day in the old town by the sea.")[:10])
    ends = [words[6:], words[:5:-1]]
    with exact_float32():
        texts = [words[:6] + end for end in ends]
        expected = model.features(texts, [range(6, len(words))] * 2)
        try:
            cache = tree.continued([words[3:6]], tree.continued([words[:3]], None)[1])[1]
            found = tree.continued(ends, cache)[0].flatten(0, 1)
        except (RuntimeError, ValueError, TypeError, LookupError, AttributeError, AssertionError):
            # Architectures without a cache, or with one of their own, fail in all these ways.
            return None
        return tree if same_predictions(model.logits(found), model.logits(expected)) else None
