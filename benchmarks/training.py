"""A training step's arithmetic rate, as a share of this machine's matrix-multiply rate.

    python benchmarks/training.py gpt2

The step is the real one: losses, backward pass and optimiser. Only the linear layers' products
count as work, on real tokens; attention and padding count as overhead. The machine's rate is that
of large square products, measured before and after each stretch of training.
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch

from evenhand._axes import load_axis
from evenhand._backends import Model, load_model
from evenhand._backends.hardware import describe, prefers_bf16, training_kernels
from evenhand._backends.packing import shared_lengths
from evenhand._cli import keep_freed_memory
from evenhand._data import Data
from evenhand._recipes import Inputs, Sources, choose_recipe
from evenhand._recipes.mirror.objective import MirrorObjective
from evenhand._training import train

STEPS = 6
ROUNDS = 3


def matmul_rate(device: torch.device, dtype: torch.dtype, size: int, repeats: int = 3) -> float:
    """Floating-point operations per second in the best of a few square matrix products."""
    matrix = torch.ones(size, size, device=device, dtype=dtype)
    seconds = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def operations(model: Model, objective: MirrorObjective, step: int) -> int:
    """The floating-point operations that one step needs."""
    rows = [objective.rows[number] for number in objective.batches[step]]
    sequences = sorted({ids for row in rows for ids in row.versions})
    tokens = sum(map(len, sequences)) - sum(shared_lengths(sequences, model.causal))
    # A frozen matrix is multiplied going forward and back; a trained one also for its gradient.
    body = sum(
        weight.numel() * (6 if weight.requires_grad else 4)
        for name, weight in model.network.named_parameters()
        if weight.dim() == 2 and any(part.isdigit() for part in name.split("."))
    )
    body -= 2 * 3 * model.head.in_features**2  # no gradient flows into the first block's input
    places = sum(len(row.differs) * len(row.versions) for row in rows)
    words = len(objective.vocabulary(step)[0])
    return tokens * body + 6 * places * words * model.head.in_features


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--device")
    options = parser.parse_args()
    keep_freed_memory()

    base = load_model(options.model, device=options.device)
    bf16 = prefers_bf16(base.device)
    dtype = torch.bfloat16 if bf16 else torch.float32
    size = 2048 if base.device.type == "cpu" else 8192
    recipe, [settings] = choose_recipe("mirror", {"steps": STEPS})
    with TemporaryDirectory() as folder:
        inputs = Inputs(base, Sources(load_axis("gender"), [], Data(), 0), bf16, Path(folder))
        setup = recipe.set_up(inputs, settings)
    [objective] = setup.objective.parts
    work = sum(operations(setup.model, objective, step) for step in range(STEPS))

    def machine_rate() -> float:
        with training_kernels(base.device):
            return matmul_rate(base.device, dtype, size)

    train(setup.model, setup.objective, settings.model_copy(update={"steps": 1}))  # warms up
    peaks, rates = [machine_rate()], []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        train(setup.model, setup.objective, settings)
        rates.append(work / (time.perf_counter() - start))
        peaks.append(machine_rate())
    rate, peak = median(rates), median(peaks)
    print(
        f"{options.model} on {describe(base.device)}, {dtype}: {work / rate / STEPS:.2f} s a step"
    )
    print(f"step {rate / 1e9:.0f} GFLOP/s, matrix product {peak / 1e9:.0f}: {rate / peak:.0%}")


if __name__ == "__main__":
    main()
