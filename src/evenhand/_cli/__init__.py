"""The `evenhand` command. Only this package prints and exits."""

import ctypes
import errno
import os
import platform
import sys

from evenhand._cli.commands import app

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def main() -> None:
    keep_freed_memory()
    # The libraries' advice is about calls that evenhand makes, not the user.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        app(prog_name="evenhand")
    except Exception as error:
        from evenhand._cli.printing import complain
        from evenhand._errors import InputError, RunError

        if isinstance(error, InputError | RunError):
            complain(str(error))
        elif isinstance(error, OSError):
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            remedy = "Free some space" if full else "Mend that"
            resumable = sys.argv[1:2] in (["debias"], ["finetune"], ["compare"])
            again = "repeat the command" + (" with --resume" if resumable else "")
            where = f" ({error.filename})" if error.filename else ""
            complain(f"{error.strerror or error}{where}. {remedy}, then {again}.")
        elif type(error).__name__ == "OutOfMemoryError":  # by name, to leave torch unimported
            complain("The device ran out of memory. Use --device cpu, or a smaller model.")
        else:
            raise
        sys.exit(2 if isinstance(error, InputError) else 1)


def keep_freed_memory() -> None:
    """Stop glibc from handing large blocks back at every step, only to fault them in again."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
