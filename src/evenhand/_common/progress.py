"""Progress and timing. The library is silent; the command installs a display."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float], AbstractContextManager[Advance]]

display: ContextVar[Display | None] = ContextVar("display", default=None)
_heading: ContextVar[str] = ContextVar("heading", default="")


@contextmanager
def task(label: str, total: float) -> Iterator[Advance]:
    """Yield a function to call with each amount of `total` that has been done."""
    show = display.get()
    if show is None:
        yield lambda amount: None
    else:
        with show(_heading.get() + label, total) as advance:
            yield advance


@contextmanager
def hidden() -> Iterator[None]:
    """Show none of the tasks within, so that work done in parts has one bar."""
    token = display.set(None)
    try:
        yield
    finally:
        display.reset(token)


@contextmanager
def heading(text: str) -> Iterator[None]:
    """Show the tasks within under `text`, after any heading that they are already under."""
    token = _heading.set(_heading.get() + (text and f"{text}: "))
    try:
        yield
    finally:
        _heading.reset(token)


class Clock:
    """The seconds that a job spends in each of its phases."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @property
    def rounded(self) -> dict[str, float]:
        return {name: round(seconds, 2) for name, seconds in self.seconds.items()}

    @contextmanager
    def phase(self, name: str, title: str = "") -> Iterator[None]:
        """Time a phase. Its tasks are shown under `title`."""
        start = time.perf_counter()
        try:
            with heading(title):
                yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
