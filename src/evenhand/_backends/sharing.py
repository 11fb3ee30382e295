"""Dividing a model's work: into micro-batches that fit memory, and scoring among processes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from evenhand._backends import fsdp, memory
from evenhand._backends.hardware import exact_float32
from evenhand._common import distributed, progress

T = TypeVar("T")


@dataclass
class Passes:
    """How a training step takes its texts through the network."""

    tokens: int | None = None  # the most in one pass
    largest: int = 0  # the tokens in the largest pass so far that had several texts


_step: ContextVar[Passes | None] = ContextVar("step", default=None)


@contextmanager
def training(passes: Passes) -> Iterator[None]:
    """Let `spread` divide work that has gradients."""
    token = _step.set(passes)
    try:
        yield
    finally:
        _step.reset(token)


def spread(network: Any, sizes: Sequence[int], run: Callable[[slice], Tensor]) -> list[Tensor]:
    """`run` on texts of `sizes` tokens, at once or in micro-batches that follow each other.

    In training, micro-batches keep only their results, and each runs again for its part of the
    gradient. So a loss that compares the texts of a batch still sees all of them.
    """
    if not torch.is_grad_enabled():
        pieces = _within(sizes, memory.options.get().micro_batch)
        return [found for piece in pieces for found in halving(run, piece)]
    passes = _step.get() or Passes()
    pieces = _within(sizes, passes.tokens)
    several = [sum(sizes[piece]) for piece in pieces if piece.stop - piece.start > 1]
    passes.largest = max([passes.largest, *several])
    if passes.tokens is None:
        return list(map(run, pieces))
    # FSDP gathers a block only when every process makes a pass through it.
    most = max(distributed.each(lambda: len(pieces))) if fsdp.wanted() else len(pieces)
    found = [recomputed(network, run, piece) for piece in pieces]
    for _ in range(most - len(pieces)):
        found[0] = found[0] + 0 * recomputed(network, run, pieces[-1]).sum()
    return found


def dealt(
    parts: Sequence[slice], work: Callable[[slice], T], done: Callable[[slice], None]
) -> list[T]:
    """`work` on each part, or on pieces of it if memory runs out. `done` follows the progress.

    A process takes whole parts, so that its results are to the last digit those of a single one.
    """
    processes, rank = distributed.count(), distributed.rank()

    def share() -> list[list[T]]:
        found = []
        for start in range(0, len(parts), processes):
            turn = parts[start : start + processes]
            found += [halving(work, part) for part in turn[rank : rank + 1]]
            for part in turn:
                done(part)
        return found

    shares = distributed.each(share)
    turns = (divmod(number, processes) for number in range(len(parts)))
    return [piece for turn, process in turns for piece in shares[process][turn]]


def in_batches(work: Callable[[slice], list[T]], count: int, size: int, title: str) -> list[T]:
    """A result for each of `count` rows, from `work` on `size` at a time in exact float32."""
    parts = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    with progress.task(title, count) as advance, exact_float32():
        found = dealt(parts, work, lambda part: advance(part.stop - part.start))
    return [row for piece in found for row in piece]


def halving(work: Callable[[slice], T], part: slice) -> list[T]:
    """`work` on `part`, or on its halves, and theirs, for as long as memory runs out."""
    try:
        return [work(part)]
    except Exception as error:
        if not memory.ran_out(error) or part.stop - part.start < 2:
            raise
    # Only here, as the error held on to the tensors.
    middle = (part.start + part.stop) // 2
    return halving(work, slice(part.start, middle)) + halving(work, slice(middle, part.stop))


def recomputed(module: Any, run: Callable[..., T], *args: Any) -> T:
    """`run(*args)`, keeping nothing for the backward pass, which runs it again."""
    mode = module.training  # a loss that wants dropout has switched it off again by then

    def again(*args: Any) -> T:
        if (now := module.training) == mode:
            return run(*args)
        module.train(mode)
        try:
            return run(*args)
        finally:
            module.train(now)

    # torch keeps the random state of the devices that it finds among the arguments.
    device = torch.empty(0, device=next(module.parameters()).device)
    return checkpoint(lambda _, *args: again(*args), device, *args, use_reentrant=False)


def _within(sizes: Sequence[int], tokens: int | None) -> list[slice]:
    """The texts in runs of at most `tokens`, or of one text."""
    cuts, filled = [0], 0
    for number, size in enumerate(sizes):
        if tokens and filled and filled + size > tokens:
            cuts.append(number)
            filled = 0
        filled += size
    return [slice(*ends) for ends in pairwise([*cuts, len(sizes)])]
