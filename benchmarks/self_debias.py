"""Scoring StereoSet with Self-Debias, against scoring it with the plain model.

    python benchmarks/self_debias.py gpt2

Both score the gender items of the dev split, with no cache; the best of three turns counts.
"""

import argparse
import time

from evenhand._axes import load_axis
from evenhand._backends import Model, backend_for, load_model
from evenhand._backends.hardware import describe
from evenhand._benchmarks import BENCHMARKS, Request
from evenhand._cli import keep_freed_memory
from evenhand._data import Data
from evenhand._recipes.baselines.self_debias import PROMPT, SelfDebiasSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    options = parser.parse_args()
    keep_freed_memory()

    request = Request([load_axis("gender")], "dev", Data(), whole=False)
    prepared = BENCHMARKS["stereoset-intra"].prepare(request)
    base = load_model(options.model)
    rescaled = SelfDebiasSettings(prompt=PROMPT.format("gender")).applied(base)

    def seconds(model: Model) -> float:
        start = time.perf_counter()
        prepared.run(backend_for(model, cache=False))
        return time.perf_counter() - start

    turns = [(seconds(base), seconds(rescaled)) for _ in range(3)]
    plain, both = map(min, zip(*turns, strict=True))
    print(f"{options.model} on {describe(base.device)}")
    print(f"plain {plain:.1f} s, Self-Debias {both:.1f} s: {both / plain:.2f} times the cost")


if __name__ == "__main__":
    main()
