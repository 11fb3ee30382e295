"""Handing memory back, and watching the most in use during a piece of work."""

import ctypes
import gc
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

import psutil
import torch

SAMPLE_SECONDS = 0.05


def release() -> None:
    """Hand back what earlier work has freed, so that it does not count towards the next."""
    gc.collect()
    trim()


def trim() -> None:
    """Hand back the holes in glibc's heap, which batches of changing size leave ever more of."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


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
