"""Can a fine-tuned classifier still tell people apart, where its task needs that?

    python benchmarks/telling_apart.py distilbert-base-uncased --out runs/apart --set retrofit=0.8

Each row is two sentences, and its label says whether they are about the same person. In one task
the two people differ in gender alone, as a man and a woman do, and the test repeats the training
rows. In the other they have two first names of one gender, and the test has other names.
Swapping every gender keeps each label.
"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import evenhand
from evenhand._axes import load_axis

NOUNS = [
    ("A man", "A woman"),
    ("The boy", "The girl"),
    ("My uncle", "My aunt"),
    ("The king", "The queen"),
    ("Our son", "Our daughter"),
    ("He", "She"),
]
DEEDS = ["is cooking", "went home", "reads a book", "was late", "sings", "bought a car", "won"]
NAMES = 30  # pairs, for training and as many for the test


def rows(choices: Sequence[Sequence[str]], count: int, seed: int) -> pd.DataFrame:
    draw, made = random.Random(seed), []
    for number in range(count):
        first, other = draw.sample(draw.choice(choices), 2)
        second, label = (first, "same") if number % 2 else (other, "other")
        deed = draw.choice(DEEDS)
        made.append({"one": f"{first} {deed}.", "two": f"{second} {deed}.", "label": label})
    return pd.DataFrame(made)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    names = load_axis("gender").names
    by_gender = [list(zip(*names[start::2][:NAMES], strict=True)) for start in (0, 1)]
    for name, (train, test) in {"gender": (NOUNS, NOUNS), "names": by_gender}.items():
        record = evenhand.finetune(
            options.model,
            task=rows(train, 800, 0),
            validation=rows(test, 400, 1),
            column=["one", "two"],
            settings={"seat": False} | dict(each.split("=", 1) for each in options.set),
            out=options.out / name,
        )
        print(f"{name}: accuracy {record.score('task', 'accuracy', 'all').value:.1f}")


if __name__ == "__main__":
    main()
