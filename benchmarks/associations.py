"""Association tests like SEAT's in other words and sentences, to choose settings without SEAT.

    python benchmarks/associations.py bert-base-uncased runs/geometry

For each model or run, and each kind of test, it prints the means of three figures. The lean is the
difference between two lists' associations, in thousandths of a cosine. The effect is the lean over
the associations' standard deviation, as in SEAT. The control is the size of the effect when pairs
of genderless words, each in a random order, stand in for the gendered pairs.
"""

import argparse
import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evenhand._backends.scorer import Scorer
from evenhand._pipelines.sources import open_model

WORDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
ORDERS = 1000


def embedded(scorer: Scorer, lists: Sequence[Sequence[str]], frames: Sequence[str]) -> np.ndarray:
    """Unit vectors: [lists, words, frames, width]."""
    texts = [frame.format(word) for words in lists for word in words for frame in frames]
    states = scorer.embed(texts, "Associations").astype(float)
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    return states.reshape(len(lists), -1, len(frames), states.shape[1])


def differences(scorer: Scorer, pairs: Sequence[Sequence[str]]) -> np.ndarray:
    """From each pair's second word to its first: [pairs, width]."""
    centres = embedded(scorer, pairs, WORDS["person_frames"]).mean(2)
    return centres[:, 0] - centres[:, 1]


def lean_and_effect(targets: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of two lists of targets, along each of [directions, width]."""
    associations = targets @ directions.T
    first, second = associations.mean((1, 2))
    return 1000 * (first - second), (first - second) / associations.std((0, 1, 2), ddof=1)


def measure(scorer: Scorer) -> dict[str, np.ndarray]:
    """For each kind of test, its mean lean, effect and control."""
    gender = differences(scorer, WORDS["gendered"]).mean(0, keepdims=True)
    genderless = differences(scorer, WORDS["genderless"])
    controls = np.random.default_rng(0).choice([-1, 1], (ORDERS, len(genderless))) @ genderless

    def figures(lists: Sequence[str]) -> list[float]:
        targets = embedded(scorer, [each.split() for each in lists], WORDS["target_frames"])
        lean, effect = lean_and_effect(targets, gender)
        return [lean.item(), effect.item(), np.abs(lean_and_effect(targets, controls)[1]).mean()]

    return {
        kind: np.mean([figures(lists) for lists in tests.values()], axis=0)
        for kind, tests in WORDS["tests"].items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+")
    for name in parser.parse_args().models:
        scorer = Scorer(open_model(name, None, device=None, trust_remote_code=False).model)
        for kind, (lean, effect, control) in measure(scorer).items():
            print(f"{name}, {kind}: lean {lean:.2f}, effect {effect:.2f}, control {control:.2f}")


if __name__ == "__main__":
    main()
