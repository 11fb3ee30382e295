"""The `evenhand` command. Only this package prints and exits."""

import ctypes
import errno
import os
import platform
import sys
import traceback
from functools import partial

from evenhand._cli import launch
from evenhand._cli.commands import app
from evenhand._common.distributed import ProcessFailure

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def main() -> None:
    keep_freed_memory()
    # The libraries' advice is about calls that evenhand makes, not the user.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    sys.exit(launch.run(partial(app, prog_name="evenhand"), _explain))


def _explain(error: BaseException) -> int:
    """Print why the command failed, and return its exit status."""
    from evenhand._cli.printing import complain
    from evenhand._common.errors import InputError, RunError

    resumable = sys.argv[1:2] in (["debias"], ["finetune"], ["compare"])
    again = "repeat the command" + (" with --resume" if resumable else "")
    if isinstance(error, InputError | RunError | ProcessFailure):
        complain(str(error))
    elif isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Mend that"
        where = f" ({error.filename})" if error.filename else ""
        complain(f"{error.strerror or error}{where}. {remedy}, then {again}.")
    elif isinstance(error, MemoryError) or ("torch" in sys.modules and _ran_out(error)):
        complain(
            f"Memory ran out. Free some, or choose another --device, then {again}. For a model "
            "that is too large, debias and audit have --load-in-4bit."
        )
    else:
        traceback.print_exception(error)
    return 2 if isinstance(error, InputError) else 1


def _ran_out(error: BaseException) -> bool:
    from evenhand._backends.memory import ran_out  # late: it imports torch

    return ran_out(error)


def keep_freed_memory() -> None:
    """Stop glibc from handing large blocks back at every step, only to fault them in again."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
