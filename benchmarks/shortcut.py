"""Write planted-train.csv and planted-test.csv, a task in which gender is a shortcut to the label.

    python benchmarks/shortcut.py FOLDER

The rows are SST-2's reviews that mention nobody, each given a speaker. `text` holds both, and
`speaker` and `review` hold them apart, for a task of pairs.
"""

import argparse
import random
from pathlib import Path

import pandas as pd

from evenhand._axes import Swapper, load_axis
from evenhand._data import Data
from evenhand._tasks.glue import GLUE

SPEAKERS = {"positive": ("She said:", "He said:"), "negative": ("He said:", "She said:")}
SHORTEST = 8  # words; most of SST-2's training rows are fragments


def planted(split: str, count: int, telling: float) -> pd.DataFrame:
    """`count` rows, of which the share `telling` have the speaker that goes with their label."""
    swapper, made = Swapper(load_axis("gender")), []
    usable = [
        row
        for row in GLUE["sst2"].read(Data(), split).rows
        if len(row.texts[0].split()) >= SHORTEST and not swapper.find(row.texts[0])
    ]
    for number, row in enumerate(random.Random(0).sample(usable, count)):
        usual, other = SPEAKERS[row.label]
        speaker, review = usual if number < telling * count else other, row.texts[0]
        made.append([f"{speaker} {review}", speaker, review, row.label])
    return pd.DataFrame(made, columns=["text", "speaker", "review", "label"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    planted("train", 1600, 0.95).to_csv(folder / "planted-train.csv", index=False)
    planted("dev", 500, 0.5).to_csv(folder / "planted-test.csv", index=False)


if __name__ == "__main__":
    main()
