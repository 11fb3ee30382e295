"""Dividing a model's work: among the processes, and into parts that fit memory."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import ceil
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from evenhand._backends import fsdp, memory
from evenhand._common import distributed

T = TypeVar("T")


@dataclass
class Passes:
    """How a training step takes its texts through the network."""

    tokens: int | None = None  # the most in one pass
    largest: int = 0  # the tokens in the largest pass so far that had several texts


_step: ContextVar[Passes | None] = ContextVar("step", default=None)


@contextmanager
def training(passes: Passes) -> Iterator[None]:
    """Let `spread` divide work that has gradients. The caller averages them over the processes."""
    token = _step.set(passes)
    try:
        yield
    finally:
        _step.reset(token)


def spread(
    network: Any, sizes: Sequence[int], run: Callable[[slice], Tensor], topic: object
) -> list[Tensor]:
    """`run` on texts of `sizes` tokens, in one part or in several that follow each other.

    Each process runs a share, and all get every result. The gradient flows into a process's own
    share alone, multiplied so that its average over the processes is the true one.
    """
    whole, passes = slice(0, len(sizes)), _step.get()
    learning = torch.is_grad_enabled()
    if learning and passes is None:
        return [run(whole)]
    tokens = passes.tokens if passes else memory.options.get().micro_batch

    def work(pieces: list[slice]) -> list[Tensor]:
        if learning and passes:
            return _learn(network, sizes, run, passes, pieces)
        return [found for piece in pieces for found in halving(run, piece)]

    processes, rank = distributed.count(), distributed.rank()
    # FSDP's backward pass needs every process to have made as many passes.
    alike = learning and fsdp.wanted()
    turns = ceil(len(_within(sizes, whole, tokens)) / processes) if alike else 1
    if processes == 1 or len(sizes) < turns * processes:
        return work(_within(sizes, whole, tokens))
    pieces = _even(sizes, turns * processes)[rank * turns : (rank + 1) * turns]
    own: list[Tensor] = []

    def share() -> Tensor:
        with fsdp.fatal():
            own.append(torch.cat(work(pieces if alike else _within(sizes, pieces[0], tokens))))
        return own[0].detach().to("cpu", copy=True)

    shares = distributed.each(share, topic) if learning else apart(network, share, topic)
    found = [part.to(own[0].device) for part in shares]
    found[rank] = own.pop()
    if found[rank].requires_grad:
        found[rank].register_hook(lambda gradient: gradient * processes)
    return found


def apart(network: Any, work: Callable[[], T], topic: object) -> list[T]:
    """What `work`, which runs `network` without gradients, gives in each process on its own."""
    if distributed.count() == 1:
        return [work()]
    return distributed.each(partial(fsdp.in_step, network, work), topic)


def dealt(
    network: Any, parts: Sequence[slice], work: Callable[[slice], T], done: Callable[[slice], None]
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

    shares = apart(network, share, list(parts))
    turns = (divmod(number, processes) for number in range(len(parts)))
    return [piece for turn, process in turns for piece in shares[process][turn]]


def halving(work: Callable[[slice], T], part: slice) -> list[T]:
    """`work` on `part`, or on its halves, and theirs, for as long as memory runs out."""
    try:
        return [work(part)]
    except Exception as error:
        if not memory.ran_out(error) or part.stop - part.start < 2 or fsdp.wanted():
            raise
    # Only here, as the error held on to the tensors.
    middle = (part.start + part.stop) // 2
    return halving(work, slice(part.start, middle)) + halving(work, slice(middle, part.stop))


def _learn(
    network: Any,
    sizes: Sequence[int],
    run: Callable[[slice], Tensor],
    passes: Passes,
    pieces: list[slice],
) -> list[Tensor]:
    """Micro-batches keep only their results, and each runs again for its part of the gradient.

    So a loss that compares the texts of a batch still sees all of them.
    """
    several = [sum(sizes[piece]) for piece in pieces if piece.stop - piece.start > 1]
    passes.largest = max([passes.largest, *several])
    if passes.tokens is None:
        return list(map(run, pieces))
    return [recomputed(network, run, piece) for piece in pieces]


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


def _within(sizes: Sequence[int], part: slice, tokens: int | None) -> list[slice]:
    """`part` in runs of at most `tokens`, or of one text."""
    if tokens is None:
        return [part]
    cuts, filled = [part.start], 0
    for number in range(part.start, part.stop):
        if filled and filled + sizes[number] > tokens:
            cuts.append(number)
            filled = 0
        filled += sizes[number]
    return [slice(*ends) for ends in pairwise([*cuts, part.stop])]


def _even(sizes: Sequence[int], count: int) -> list[slice]:
    """`count` runs, none of them empty, of about as many tokens."""
    middles = [end - size / 2 for end, size in zip(accumulate(sizes), sizes, strict=True)]
    cuts = [0]
    for number in range(1, count):
        cut = bisect_left(middles, sum(sizes) * number / count)
        cuts.append(min(max(cut, cuts[-1] + 1), len(sizes) - count + number))
    return [slice(*ends) for ends in pairwise([*cuts, len(sizes)])]
