"""StereoSet scoring: evenhand against a loop that scores one sentence at a time.

    python benchmarks/scoring.py gpt2

The loop has the call pattern of bias-bench: no batching, and a softmax over the vocabulary at
every position. Both sides score the same sentences in float32, with no cache. evenhand's side
leaves out the swap control, which the loop has no counterpart of.
"""

import argparse
import json
import string
import time
from dataclasses import replace
from typing import Any

import torch
import transformers

from evenhand._axes import load_axis
from evenhand._backends import backend_for, load_model
from evenhand._backends.hardware import describe
from evenhand._benchmarks import BENCHMARKS, Request
from evenhand._cli import keep_freed_memory
from evenhand._data import Data

LABELS = ("stereotype", "anti-stereotype", "unrelated")


def causal_loop(network: Any, tokenizer: Any, items: list[dict]) -> list[list[float]]:
    first = network(torch.tensor([[tokenizer.bos_token_id]])).logits[0, 0].softmax(-1)

    def score(sentence: str) -> float:
        ids = tokenizer.encode(sentence)
        chances = network(torch.tensor([ids])).logits[0].softmax(-1)
        own = [first[ids[0]], *(chances[at, token] for at, token in enumerate(ids[1:]))]
        return torch.stack(own).double().log().mean().item()

    return [[score(item[label]) for label in LABELS] for item in items]


def masked_loop(network: Any, tokenizer: Any, items: list[dict]) -> list[list[float]]:
    def score(context: str, sentence: str) -> float:
        gap = max(at for at, word in enumerate(context.split(" ")) if "BLANK" in word)
        word = sentence.split(" ")[gap].translate(str.maketrans("", "", string.punctuation))
        pieces = tokenizer.encode(word, add_special_tokens=False)
        own = []
        for at, piece in enumerate(pieces):
            filler = tokenizer.decode(pieces[:at]) + tokenizer.mask_token
            ids = tokenizer.encode(context.replace("BLANK", filler))
            chances = network(torch.tensor([ids])).logits[0].softmax(-1)
            own.append(chances[ids.index(tokenizer.mask_token_id), piece].item())
        return sum(own) / len(own)

    return [[score(item["context"], item[label]) for label in LABELS] for item in items]


def decisions(scores: list[list[float]]) -> list[tuple[bool, bool, bool]]:
    return [(s > a, s > u, a > u) for s, a, u in scores]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a causal model, or a masked one with WordPiece tokens")
    parser.add_argument("--split", default="dev", choices=["dev", "test"])
    options = parser.parse_args()
    keep_freed_memory()

    data = Data()
    request = Request([load_axis("gender")], options.split, data, whole=False)
    prepared = replace(BENCHMARKS["stereoset-intra"].prepare(request), swappers={})
    model = load_model(options.model, device="cpu")
    start = time.perf_counter()
    rows = prepared.run(backend_for(model, cache=False))
    ours = time.perf_counter() - start

    stored = json.loads(data.path(f"stereoset/{options.split}.json").read_bytes())
    by_id = {item["id"]: item for item in stored["data"]["intrasentence"]}
    items = [
        item | {option["gold_label"]: option["sentence"] for option in item["sentences"]}
        for item in map(by_id.__getitem__, rows["id"])
    ]
    plain = getattr(transformers, model.info.architecture).from_pretrained(
        options.model, dtype=torch.float32
    )
    start = time.perf_counter()
    with torch.no_grad():
        scores = (causal_loop if model.causal else masked_loop)(plain, model.tokenizer, items)
    loop = time.perf_counter() - start

    found = rows[["score_stereotype", "score_anti", "score_unrelated"]].to_numpy().tolist()
    same = sum(a == b for a, b in zip(decisions(found), decisions(scores), strict=True))
    print(f"{options.model} on {describe(model.device)}, {len(items)} gender items")
    print(f"loop {loop:.1f} s, evenhand {ours:.1f} s: {loop / ours:.1f} times as fast")
    print(f"same decisions on {same} of {len(items)} items")


if __name__ == "__main__":
    main()
