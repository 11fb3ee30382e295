"""The time and peak memory of a default run, with an empty evenhand cache.

    python benchmarks/whole_run.py gpt2 --out runs/gpt2
    python benchmarks/whole_run.py gpt2 --out runs/gpt2 --against 63416d2

`--against` then runs that commit of this repository too, and gives the ratio. Other arguments go to
`evenhand debias`. Set EVENHAND_DATA to keep downloads out of the time.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from peak import peak_gib


def timed(label: str, arguments: list[str], **variables: str) -> tuple[float, float]:
    """The seconds on the clock, and those of processor time."""
    with TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "evenhand", "debias", *arguments]
        start = time.perf_counter()
        job = subprocess.Popen(command, env=os.environ | variables | {"EVENHAND_CACHE": cache})
        _, status, usage = os.wait4(job.pid, 0)
        wall, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    if status:
        sys.exit(f"{label} failed.")
    print(f"{label}: {wall:.0f} s, {busy:.0f} s of processor time, peak {peak_gib(usage):.2f} GiB")
    return wall, busy


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--against", metavar="COMMIT")
    options, arguments = parser.parse_known_args()
    with TemporaryDirectory() as folder:
        if options.against:
            root = Path(__file__).parents[1]
            archive = subprocess.check_output(["git", "archive", options.against, "src"], cwd=root)
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        wall, busy = timed("This code", arguments)
        if options.against:
            arguments += ["--out", f"{folder}/run"]
            was = timed(options.against, arguments, PYTHONPATH=f"{folder}/src")
            print(f"{was[0] / wall:.2f} times as fast, {was[1] / busy:.2f} in processor time")


if __name__ == "__main__":
    main()
