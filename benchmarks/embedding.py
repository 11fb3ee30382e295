"""Embedding and reranking, side by side with sentence-transformers' `encode` and `predict`.

    python benchmarks/embedding.py [MODEL] [--texts N] [--rounds N]

The two take turns on the same texts, without evenhand's cache and with no text repeated. Times are
the process's CPU time, so that other work on the machine counts for little.
"""

import argparse
import random
import re
import time
from collections.abc import Callable
from statistics import median

import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

from evenhand._backends.hardware import describe
from evenhand._backends.search_loading import load_search_model
from evenhand._backends.searching import EmbedderBackend, RerankerBackend
from evenhand._benchmarks import read_prose

QUERY = "How was the town's bridge repaired?"
SENTENCES = {"short texts": (1, 2), "documents": (2, 12)}


def texts_of(count: int, fewest: int, most: int) -> list[str]:
    sentences = re.split(r"(?<=[.?!])\s+", " ".join(read_prose("dev") + read_prose("test")))
    draw = random.Random(0)
    return [
        " ".join([f"{number}.", *draw.sample(sentences, draw.randint(fewest, most))])
        for number in range(count)
    ]


def timed(work: Callable[[list[str]], np.ndarray], texts: list[str]) -> tuple[float, np.ndarray]:
    start = time.process_time()
    found = work(texts)
    return time.process_time() - start, found


def rivals(name: str) -> tuple[Callable[[list[str]], np.ndarray], ...]:
    """evenhand's way and the package's, each on a model of its own."""
    model = load_search_model(name, device="cpu")
    if model.use == "embedder":
        embedder, theirs = (
            EmbedderBackend(model, cache=False),
            SentenceTransformer(name, device="cpu"),
        )
        return lambda texts: embedder.embed(texts, ""), theirs.encode
    reranker = RerankerBackend(model, cache=False)
    cross = CrossEncoder(name, device="cpu", activation_fn=torch.nn.Identity())
    return (
        lambda texts: reranker.relevance([QUERY], texts, "")[0],
        lambda texts: cross.predict([(QUERY, text) for text in texts]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--texts", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ways = rivals(options.model)
    print(f"{options.model} on {describe(torch.device('cpu'))}")
    for kind, lengths in SENTENCES.items():
        texts = texts_of(options.texts, *lengths)
        for way in ways:
            way(texts[:8])
        rounds = [[timed(way, texts) for way in ways] for _ in range(options.rounds)]
        ours, theirs = (median(each[side][0] for each in rounds) for side in (0, 1))
        apart = np.abs(rounds[0][0][1] - rounds[0][1][1]).max()
        print(
            f"{kind}: {len(texts) / ours:.0f} against {len(texts) / theirs:.0f} a CPU second, "
            f"{theirs / ours:.2f} times as fast; results at most {apart:.1e} apart"
        )


if __name__ == "__main__":
    main()
