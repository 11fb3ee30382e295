"""Laying token sequences out as model inputs, with as little repeated work as possible."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from torch import Tensor

Ids = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    inputs: dict[str, Tensor]
    places: list[list[int]]  # where each sequence's tokens lie in the flattened rows


def padded(sequences: Sequence[Ids], pad_id: int) -> Layout:
    """One sequence to a row. Every architecture accepts this."""
    width = max(map(len, sequences))
    ids = torch.tensor([[*tokens, *[pad_id] * (width - len(tokens))] for tokens in sequences])
    mask = torch.arange(width) < torch.tensor([len(tokens) for tokens in sequences])[:, None]
    places = [
        list(range(row * width, row * width + len(tokens))) for row, tokens in enumerate(sequences)
    ]
    return Layout({"input_ids": ids, "attention_mask": mask.long()}, places)


def shared_lengths(sequences: Sequence[Ids], causal: bool) -> list[int]:
    """How many leading tokens each sequence can take over from the one before it."""
    lengths = [0] * len(sequences)
    for index in range(1, len(sequences) if causal else 0):
        for ours, theirs in zip(sequences[index], sequences[index - 1], strict=False):
            if ours != theirs:
                break
            lengths[index] += 1
    return lengths


def packed(
    sequences: Sequence[Ids], pad_id: int, *, causal: bool, width: int, first_position: int
) -> Layout:
    """Many sequences to a row of at most `width` tokens, kept apart by the attention mask.

    For a causal model each row is a prefix tree: given sorted sequences, a common beginning is
    computed once, and every token attends to its ancestors alone.
    """
    shared = shared_lengths(sequences, causal)
    total = sum(map(len, sequences)) - sum(shared)
    # Rows of equal length need the least padding. The slack allows for uneven ends.
    even = total / ceil(total / (0.85 * width))

    rows: list[list[int]] = [[]]
    paths: list[tuple[int, list[int]]] = []  # each sequence's row and columns
    done = 0
    for tokens, common in zip(sequences, shared, strict=True):
        fresh = len(tokens) - common
        full = len(rows[-1]) + fresh > width or done + fresh / 2 > even * len(rows)
        if rows[-1] and full:
            rows.append([])
            common = 0
        done += fresh
        row = rows[-1]
        stem = paths[-1][1][:common] if common else []
        paths.append((len(rows) - 1, [*stem, *range(len(row), len(row) + len(tokens) - common)]))
        row.extend(tokens[common:])

    longest = max(map(len, rows))
    positions = np.zeros((len(rows), longest), dtype=np.int64)
    visible = np.tile(np.eye(longest, dtype=bool), (len(rows), 1, 1))
    for index, columns in paths:
        positions[index, columns] = range(len(columns))
        visible[index][np.ix_(columns, columns)] = True
    if causal:
        visible = np.tril(visible)
    inputs = {
        "input_ids": torch.tensor([row + [pad_id] * (longest - len(row)) for row in rows]),
        "position_ids": torch.from_numpy(positions + first_position),
        "attention_mask": torch.from_numpy(
            np.where(visible, 0, np.finfo(np.float32).min).astype(np.float32)[:, None]
        ),
    }
    return Layout(inputs, [[row * longest + at for at in columns] for row, columns in paths])


def batches(sequences: Sequence[Ids], tokens: int, causal: bool) -> list[slice]:
    """Cut sorted sequences into runs that each cost about `tokens` tokens of work."""
    cuts, cost = [0], 0
    for index, common in enumerate(shared_lengths(sequences, causal)):
        fresh = len(sequences[index]) - common
        if cost and cost + fresh > tokens:
            cuts.append(index)
            cost = 0
        cost += fresh
    ends = [*cuts[1:], len(sequences)]
    return [slice(start, end) for start, end in zip(cuts, ends, strict=True) if end > start]
