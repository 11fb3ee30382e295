"""Peak memory, for the scripts beside this one."""

import resource
import sys


def peak_gib(usage: resource.struct_rusage | None = None) -> float:
    """The most that a process has held: by default, this one. macOS counts bytes, Linux KiB."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
