"""Progress on standard error: bars in a terminal, and a line now and then in a log."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from typer import Exit

from evenhand._common import progress

LINE_EVERY = 20.0  # seconds
INTERRUPTED = 130  # the shell's status for Ctrl-C

stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(record.getMessage())


@contextmanager
def showing_progress(on_interrupt: str = "Stopped.") -> Iterator[None]:
    if not stderr.is_terminal:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    token = progress.display.set(_task)
    log, messages = logging.getLogger("evenhand"), _Messages()
    log.setLevel(logging.INFO)
    log.addHandler(messages)
    try:
        yield
    except KeyboardInterrupt:
        stderr.print(on_interrupt)
        raise Exit(INTERRUPTED) from None
    finally:
        log.removeHandler(messages)
        progress.display.reset(token)


@contextmanager
def _task(label: str, total: float) -> Iterator[progress.Advance]:
    start = time.monotonic()
    with (_bar if stderr.is_terminal else _lines)(label, total) as advance:
        yield advance
    if (seconds := time.monotonic() - start) >= 1:
        stderr.print(f"{label}: done in {_clock(seconds)}", style="dim")


@contextmanager
def _bar(label: str, total: float) -> Iterator[progress.Advance]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    left = TimeRemainingColumn(), TextColumn("left")
    with Progress(*columns, *left, console=stderr, transient=True, refresh_per_second=2) as bars:
        task = bars.add_task(label, total=total or None)
        yield lambda amount: bars.advance(task, amount)


@contextmanager
def _lines(label: str, total: float) -> Iterator[progress.Advance]:
    start = printed = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, printed
        done += amount
        if (now := time.monotonic()) - printed >= LINE_EVERY and 0 < done < total:
            left = (now - start) * (total - done) / done
            stderr.print(f"{label}: {done / total:.0%}, {_clock(left)} left")
            printed = now

    yield advance


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
