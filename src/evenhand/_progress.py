"""Progress reporting. The library is silent; the command installs a display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float], AbstractContextManager[Advance]]

display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def task(label: str, total: float) -> Iterator[Advance]:
    """Yield a function to call with each amount of `total` that has been done."""
    show = display.get()
    if show is None:
        yield lambda amount: None
    else:
        with show(label, total) as advance:
            yield advance
