"""The wall time and peak memory of a default run, with an empty evenhand cache.

    python benchmarks/whole_run.py gpt2 --out runs/gpt2

All arguments go to `evenhand debias`. Set EVENHAND_DATA to keep downloads out of the time.
"""

import os
import resource
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from peak import peak_gib


def main() -> None:
    with TemporaryDirectory() as cache:
        start = time.perf_counter()
        command = [sys.executable, "-m", "evenhand", "debias", *sys.argv[1:]]
        subprocess.run(command, env=os.environ | {"EVENHAND_CACHE": cache}, check=True)
        minutes = (time.perf_counter() - start) / 60
    peak = peak_gib(resource.getrusage(resource.RUSAGE_CHILDREN))
    print(f"{minutes:.1f} minutes, peak {peak:.2f} GiB")


if __name__ == "__main__":
    main()
