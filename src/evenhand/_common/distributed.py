"""Several processes on one job. With one process, all of this is a plain call.

Every process takes the same steps and holds the same values. They part only within `each`, to work
on a share, and within `once`, to write. What either gives or raises, it does so in all of them.
"""

import pickle
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar

from evenhand._common.errors import RunError

if TYPE_CHECKING:
    from torch import Tensor

P = ParamSpec("P")
T = TypeVar("T")
_SHARED = "evenhand_shared"  # marks an error that every process is raising


class Place(NamedTuple):
    """A process among the others."""

    rank: int = 0
    processes: int = 1
    local_rank: int = 0  # on its machine


class Broken(BaseException):
    """The processes are out of step. No job can carry on, so no `except Exception` may catch it."""


# Only the command sets this: a caller of the library may be one process of a job of their own.
place: ContextVar[Place] = ContextVar("place", default=Place())  # noqa: B039 (immutable)
_alone: ContextVar[bool] = ContextVar("alone", default=False)


def count() -> int:
    """How many processes are running this code together."""
    return 1 if _alone.get() else place.get().processes


def rank() -> int:
    return 0 if _alone.get() else place.get().rank


@contextmanager
def alone() -> Iterator[None]:
    """Work as if there were no other process."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def together(work: Callable[[], T], topic: object) -> list[T]:
    """What `work` gives in each process, by rank. An error in one is raised in all.

    `topic` says what the work is. It must be the same in every process.
    """
    if count() == 1:
        return [work()]
    try:
        value = work()
    except Exception as error:
        # A process that fails early meets the others wherever they wait next, perhaps in `work`.
        if not getattr(error, _SHARED, False):
            _meet(topic, None, error)
        raise
    return _meet(topic, value)


def each(work: Callable[[], T], topic: object) -> list[T]:
    """As `together`, for work that each process does on its own."""
    return together(alone()(work), topic)


def once(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function run in the first process only, when all have arrived and before any go on."""

    @wraps(function)
    def wrapped(*args: P.args, **named: P.kwargs) -> T:
        if count() == 1:
            return function(*args, **named)
        wait(function.__qualname__)  # another may still be reading what this will change
        work: Any = partial(function, *args, **named) if rank() == 0 else lambda: None
        return each(work, function.__qualname__)[0]

    return wrapped


def agreed(value: T) -> T:
    """The first process's `value`, for one that depends on the clock or on a cache."""
    return each(lambda: value, "agreed")[0]


def wait(topic: object) -> None:
    each(lambda: None, topic)


def add_up(tensors: Sequence["Tensor"]) -> None:
    """Replace each tensor with its sum over the processes."""
    import torch.distributed as dist

    with _connected():
        for request in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
            request.wait()


def _meet(topic: object, value: Any, error: Exception | None = None) -> list[Any]:
    import torch.distributed as dist

    notes: list[Any] = [None] * count()
    with _connected():
        dist.all_gather_object(notes, (topic, value, error and _portable(error)))
    topics, values, errors = zip(*notes, strict=True)
    for number, theirs in enumerate(errors):
        if theirs is not None:
            first = error if error and number == rank() else theirs
            setattr(first, _SHARED, True)
            raise first
    if any(other != topic for other in topics):
        raise Broken(
            "The processes have come to different steps. Check that all have the same packages, "
            "the same data and the same --out folder."
        )
    return list(values)


def _portable(error: Exception) -> Exception:
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:  # its class may take other arguments than it keeps
        copy = RunError(str(error))
    copy.add_note(f"In process {rank()}:\n{''.join(traceback.format_tb(error.__traceback__))}")
    return copy


@contextmanager
def _connected() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise Broken(
            "One of the processes was killed or does not answer. If memory ran out, use fewer of "
            "them, as each holds the model. A run carries on with --resume."
        ) from error
