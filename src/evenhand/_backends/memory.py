"""Saving memory, handing it back, and watching the most in use during a piece of work."""

import ctypes
import gc
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from threading import Event, Thread

import psutil
import torch

SAMPLE_SECONDS = 0.05
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h


@dataclass(frozen=True)
class MemoryOptions:
    """Ways to trade time for memory. They change no result, so no plan or record holds them."""

    micro_batch: int | None = None  # the most tokens in one pass through the network
    gradient_checkpointing: bool = False

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = options.set(self)
        try:
            yield
        finally:
            options.reset(token)


options: ContextVar[MemoryOptions] = ContextVar("options", default=MemoryOptions())  # noqa: B039 (immutable)


def ran_out(error: BaseException) -> bool:
    """Whether an error is for lack of memory. On a processor, torch has no class for that."""
    from accelerate.utils.memory import should_reduce_batch_size

    lacking = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return lacking or should_reduce_batch_size(error)


def release() -> None:
    """Hand back what earlier work has freed, so that it does not count towards the next."""
    gc.collect()
    torch.cuda.empty_cache()
    trim()


def trim() -> None:
    """Hand back the holes in glibc's heap, which batches of changing size leave ever more of."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def without_holes() -> Iterator[None]:
    """Have glibc map each large block by itself, so that freeing it leaves no hole in the heap.

    Training mixes short-lived blocks with long-lived ones, and the holes would double what a step
    takes. Mapping costs from a tenth to a third of its time.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 2**16)  # the command starts with mapping switched off
    libc.mallopt(M_MMAP_THRESHOLD, 2**17)
    try:
        yield
    finally:
        # The thresholds no longer adapt once one is set. These are where they would have ended.
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**26)


@contextmanager
def watching(device: torch.device) -> Iterator[Callable[[], int]]:
    """Yield a function that gives the peak so far in bytes: a GPU's, or else the process's."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        yield lambda: torch.cuda.max_memory_allocated(device)
        return
    process, done = psutil.Process(), Event()
    peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)

    Thread(target=watch, daemon=True).start()
    try:
        yield lambda: peak
    finally:
        done.set()
