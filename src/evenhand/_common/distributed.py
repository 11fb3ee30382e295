"""Several processes on one job, through accelerate. With one, all of this is a plain call.

Every process takes the same steps. They part only within `each`, to work on their own items, and
within `once`, to write. What either gives or raises, it does so in all of them.
"""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from evenhand._common.errors import RunError

P = ParamSpec("P")
T = TypeVar("T")

START_TIMEOUT = timedelta(minutes=5)
TIMEOUT = timedelta(hours=6)  # the others wait while the first process downloads or writes

# accelerate's PartialState. Only the command sets it: a caller of the library may be one process of
# a job of their own.
state: Any = None
_alone: ContextVar[bool] = ContextVar("alone", default=False)


class ProcessFailure(BaseException):
    """One process cannot keep up with the others, so no `except Exception` may carry on."""


def init() -> Any:
    """Join the processes that the launcher has started. Returns their key-value store."""
    import torch
    from accelerate import PartialState
    from accelerate.utils import parse_flag_from_env

    global state
    cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.cuda.is_available()
    try:
        state = PartialState(cpu, timeout=START_TIMEOUT)
    except (RuntimeError, ValueError) as error:
        raise RunError(
            f"The {os.environ['WORLD_SIZE']} processes could not meet: {error}\nTo run this one on "
            "its own, leave the launcher out and unset WORLD_SIZE."
        ) from error
    group: Any = torch.distributed.group.WORLD
    group.set_timeout(TIMEOUT)
    return group.get_group_store()


def count() -> int:
    """How many processes are running this code together."""
    return 1 if state is None or _alone.get() else state.num_processes


def rank() -> int:
    return 0 if count() == 1 else state.process_index


@contextmanager
def alone() -> Iterator[None]:
    """Work as if there were no other process."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def each(work: Callable[[], T]) -> list[T]:
    """What `work` gives in each process on its own, by rank. An error in one is raised in all."""
    if count() == 1:
        return [work()]
    from accelerate.utils import gather_object

    try:
        value = alone()(work)()
    except Exception as error:
        gather_object([(None, _picklable(error))])
        raise
    values, errors = zip(*gather_object([(value, None)]), strict=True)
    for failure in filter(None, errors):
        raise failure
    return list(values)


def once(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function run in the first process only, when all have arrived and before any go on."""

    @wraps(function)
    def wrapped(*args: P.args, **named: P.kwargs) -> T:
        if count() > 1:
            state.wait_for_everyone()  # another may still be reading what this will change
        work: Any = partial(function, *args, **named) if rank() == 0 else lambda: None
        return each(work)[0]

    return wrapped


def agreed(value: T) -> T:
    """The first process's `value`, for one that depends on the clock or on a cache."""
    if count() == 1:
        return value
    from accelerate.utils import broadcast_object_list

    return broadcast_object_list([value])[0]


def _picklable(error: Exception) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:  # its class may take other arguments than it keeps
        return RunError(str(error))
