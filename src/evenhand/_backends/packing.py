"""Laying token sequences out as model inputs, with as little repeated work as possible."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil, inf

import numpy as np
import torch
from torch import Tensor

Ids = tuple[int, ...]
Rows = list[list[int]]  # the numbers of the sequences in each row
FEW = 128  # sequences; with more, rows of neighbours are even enough
LITTLE = 2  # shared tokens that are cheaper to compute twice than to keep in one row
PASS_TOKENS = {"cpu": 96}  # what one more pass through the network costs, in tokens of padding
ACCELERATOR_PASS_TOKENS = 4096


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


def by_length(lengths: Sequence[int], device: torch.device) -> Rows:
    """Padded passes, longest first, cut wherever that saves more padding than a pass costs."""
    overhead = PASS_TOKENS.get(device.type, ACCELERATOR_PASS_TOKENS)

    def cut(numbers: list[int]) -> Rows:
        saved, at = max(
            ((lengths[numbers[0]] - lengths[number]) * (len(numbers) - at), at)
            for at, number in enumerate(numbers)
        )
        return [*cut(numbers[:at]), *cut(numbers[at:])] if saved > overhead else [numbers]

    return cut(sorted(range(len(lengths)), key=lambda number: -lengths[number]))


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
    members = _cut(sequences, causal, width)
    if len(sequences) <= FEW:
        dealt = _dealt(sequences, causal, width)
        members = min(members, dealt, key=lambda plan: _area(sequences, plan, causal, width))
    rows: list[list[int]] = [[] for _ in members]
    paths: list[tuple[int, list[int]]] = [(0, [])] * len(sequences)  # each one's row and columns
    for index, (row, numbers) in enumerate(zip(rows, members, strict=True)):
        columns: list[int] = []
        shared = shared_lengths([sequences[number] for number in numbers], causal)
        for number, common in zip(numbers, shared, strict=True):
            fresh = sequences[number][common:]
            columns = [*columns[:common], *range(len(row), len(row) + len(fresh))]
            paths[number] = index, columns
            row.extend(fresh)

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


def _cost(sequences: Sequence[Ids], causal: bool) -> int:
    return sum(map(len, sequences)) - sum(shared_lengths(sequences, causal))


def _area(sequences: Sequence[Ids], rows: Rows, causal: bool, width: int) -> float:
    """The tokens computed, with padding. Infinite if a row is too wide."""
    longest = max(_cost([sequences[number] for number in row], causal) for row in rows)
    return longest * len(rows) if longest <= width else inf


def _cut(sequences: Sequence[Ids], causal: bool, width: int) -> Rows:
    """Rows of neighbours, which share the most. Best for many short sequences."""
    total = _cost(sequences, causal)
    # Rows of equal length need the least padding. The slack allows for uneven ends.
    even = total / ceil(total / (0.85 * width))
    rows: Rows = [[]]
    done = filled = 0
    for number, common in enumerate(shared_lengths(sequences, causal)):
        fresh = len(sequences[number]) - common
        if rows[-1] and (filled + fresh > width or done + fresh / 2 > even * len(rows)):
            rows.append([])
            filled = common
        rows[-1].append(number)
        done, filled = done + fresh, filled + fresh
    return rows


def _dealt(sequences: Sequence[Ids], causal: bool, width: int) -> Rows:
    """Rows of nearly equal length, from runs that share little. Best for a few long sequences."""
    runs: Rows = []
    for number, common in enumerate(shared_lengths(sequences, causal)):
        if common <= LITTLE:
            runs.append([])
        runs[-1].append(number)
    sizes = [_cost([sequences[number] for number in run], causal) for run in runs]
    hands: Rows = [[] for _ in range(min(ceil(sum(sizes) / (0.95 * width)), len(runs)))]

    def load(hand: list[int]) -> int:
        return sum(sizes[run] for run in hand)

    for run in sorted(range(len(runs)), key=lambda run: -sizes[run]):
        min(hands, key=load).append(run)
    while True:  # the longest row trades a run for a shorter one, while that lowers it
        top = max(hands, key=load)
        trades = [
            (min(gain, room - gain), ours, theirs, hand)
            for hand in hands
            for room in [load(top) - load(hand)]
            for ours, theirs in product(top, hand)
            if 0 < (gain := sizes[ours] - sizes[theirs]) < room
        ]
        if not trades:
            return [[number for run in sorted(hand) for number in runs[run]] for hand in hands]
        _, ours, theirs, hand = max(trades)
        top[top.index(ours)], hand[hand.index(theirs)] = theirs, ours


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
