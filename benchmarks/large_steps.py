"""Peak memory over a few steps on a random bfloat16 model of Llama-2-7B's shape.

    python benchmarks/large_steps.py FOLDER

The first call writes 13.5 GB to FOLDER. The work is a default run's, cut short: it writes text,
takes three steps, reads the adapter back and scores with it. `--shape tiny` tries the script.
"""

import argparse
import multiprocessing
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from gpu import SHAPES, save_random
from peak import peak_gib

from evenhand._axes import load_axis
from evenhand._backends import load_model
from evenhand._backends.adapters import save_adapter
from evenhand._backends.hardware import prefers_bf16
from evenhand._backends.loading import with_adapter
from evenhand._data import Data
from evenhand._recipes import Inputs, Sources, choose_recipe
from evenhand._training import train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shape", default="7B", choices=SHAPES)
    options, start = parser.parse_args(), time.perf_counter()
    if not (folder := options.folder / options.shape).exists():
        job = options.shape, options.folder, "cpu"
        (writer := multiprocessing.Process(target=save_random, args=job)).start()
        writer.join()  # its memory is not this process's
    size = sum(file.stat().st_size for file in folder.glob("*.safetensors")) / 1e9

    def report(what: str) -> None:
        seconds, peak = time.perf_counter() - start, peak_gib() * 2**30 / 1e9
        print(f"{what}: {seconds:.0f} s, peak {peak:.2f} GB, {peak / size:.2f} of the checkpoint")

    base, sources = (
        load_model(str(folder), device="cpu"),
        Sources(load_axis("gender"), [], Data(), 0),
    )
    report(f"Loaded {size:.2f} GB")
    recipe, (given,) = choose_recipe("mirror", {"steps": 3, "rows": 20})
    settings = recipe.complete(base, sources, recipe.for_model(given, base))
    with TemporaryDirectory() as name:
        inputs = Inputs(base, sources, prefers_bf16(base.device), Path(name))
        setup = recipe.set_up(inputs, settings)
        report("Prepared")
        train(setup.model, setup.objective, settings)
        report("Trained")
        save_adapter(setup.model, Path(name, "adapter"), base=base)
        trained = with_adapter(base, Path(name, "adapter"))
        with torch.no_grad():
            trained.logits(trained.features([tuple(range(256))], [range(256)]))
        report("Scored")


if __name__ == "__main__":
    main()
