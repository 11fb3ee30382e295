"""A comparison's peak memory, against that of its heaviest recipe when run alone.

    python benchmarks/compare_memory.py distilgpt2 --recipe mirror --recipe cda --recipe inlp

Every command is a process of its own, with an empty evenhand cache and the probes as its audit.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from peak import peak_gib

from evenhand._recipes import choose_recipe


def peak(*arguments: str) -> float:
    """The GiB that one evenhand command holds at most."""
    with TemporaryDirectory() as folder:
        out = ["--benchmark", "probes", "--out", str(Path(folder, "run"))]
        process = subprocess.Popen(
            [sys.executable, "-m", "evenhand", *arguments, *out],
            env=os.environ | {"EVENHAND_CACHE": str(Path(folder, "cache"))},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"evenhand {' '.join(arguments)} failed.")
    return peak_gib(usage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--recipe", action="append", required=True)
    parser.add_argument("--steps", default="5")
    options = parser.parse_args()

    alone, together = {}, ["compare", options.model]
    for name in options.recipe:
        trains = "steps" in choose_recipe(name, {})[0].settings.model_fields
        steps = ["--steps", options.steps] if trains else []
        alone[name] = peak("debias", options.model, "--recipe", name, *steps)
        together += ["--recipe", name, *(["--set", f"{name}.steps={options.steps}"] * trains)]
        print(f"{name}: {alone[name]:.2f} GiB")
    whole = peak(*together)
    print(f"compare: {whole:.2f} GiB, {whole / max(alone.values()):.2f} of the heaviest")


if __name__ == "__main__":
    main()
