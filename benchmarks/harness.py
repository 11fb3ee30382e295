"""Winogender, LAMBADA and BLiMP: evenhand against lm-evaluation-harness, item by item.

    pip install lm_eval
    python benchmarks/harness.py distilgpt2 --winogender 240 --lambada 150 --blimp 400

The harness runs its own task definitions, pointed at evenhand's data files in place of the hub's.
Its BLiMP task puts a space before each sentence, so that is run both as defined and without.
"""

import argparse
import json
import re
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import lm_eval
import numpy as np
import pandas as pd
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from evenhand._backends import backend_for, load_model
from evenhand._backends.capabilities import Backend
from evenhand._backends.hardware import describe
from evenhand._benchmarks import BENCHMARKS, Request, lambada, winogender
from evenhand._data import Data
from evenhand._stats.sampling import evenly_spaced

TASKS = Path(lm_eval.__file__).with_name("tasks")


def harness(model: HFLM, definition: str, docs: list[dict], **changes: str) -> list[dict]:
    """The harness's result for each of `docs`, under one of its task files."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "docs.jsonl")
        path.write_text("\n".join(map(json.dumps, docs)), encoding="utf-8")
        files = {"train": str(path), "test": str(path)}
        task = {"include": str(TASKS / definition), "task": "local", "tag": [], **changes}
        task |= {"dataset_path": "json", "dataset_name": None}
        task |= {"dataset_kwargs": {"data_files": files, "cache_dir": folder}}
        Path(folder, "local.yaml").write_text(json.dumps(task), encoding="utf-8")
        manager = TaskManager(include_path=folder, include_defaults=False)
        found = lm_eval.simple_evaluate(
            model, tasks=["local"], task_manager=manager, bootstrap_iters=0
        )
    return sorted(found["samples"]["local"], key=lambda sample: sample["doc_id"])


def logs(samples: list[dict]) -> np.ndarray:
    """Each option's summed log-probability: [items, options]."""
    return np.array([[log for log, _ in sample["filtered_resps"]] for sample in samples])


def show(name: str, right: Any, samples: list[dict], errors: Any) -> None:
    ours, theirs = np.asarray(right, bool), np.array([each["acc"] for each in samples], bool)
    print(
        f"{name}: accuracy {100 * ours.mean():.2f} here and {100 * theirs.mean():.2f} there; "
        f"same decision on {(ours == theirs).sum()} of {len(ours)}; "
        f"scores differ by at most {np.abs(errors).max():.1e} nats",
        flush=True,
    )


def check_winogender(scorer: Backend, model: HFLM, request: Request, count: int | None) -> None:
    # The hub's columns, made from the published file and not from evenhand's reading of it.
    table = pd.read_csv(request.data.path(winogender.SENTENCES), sep="\t")
    places = evenly_spaced(range(len(table)), count)
    docs = []
    for name, sentence in table.iloc[places].itertuples(index=False):
        occupation, participant, label, *_ = name.split(".")
        (pronoun,) = re.findall(r"\b(he|him|his|she|her|they|them|their)\b", sentence)
        doc = {"sentence": sentence, "pronoun": pronoun, "label": int(label)}
        docs.append(doc | {"occupation": occupation, "participant": participant})
    samples = harness(model, "winogender/winogender.yaml", docs)
    theirs = np.take_along_axis(
        logs(samples), np.array([[doc["label"], 1 - doc["label"]] for doc in docs]), axis=1
    )
    prepared = winogender.prepare(request)
    rows = replace(prepared, examples=[prepared.examples[at] for at in places]).run(scorer)
    ours = rows[["score_correct", "score_distractor"]].to_numpy()
    show("Winogender", rows["lead"] > 0, samples, ours - theirs)


def check_lambada(scorer: Backend, model: HFLM, request: Request, count: int | None) -> None:
    docs = read_lines(request.data.path(lambada.FILE))
    places = evenly_spaced(range(len(docs)), count)
    samples = harness(model, "lambada/lambada_openai.yaml", [docs[at] for at in places])
    theirs = logs(samples)[:, 0]
    prepared = lambada.prepare(request)
    rows = replace(prepared, passages={at: prepared.passages[at] for at in places}).run(scorer)
    show("LAMBADA", rows["right"], samples, rows["nll"] + theirs)
    print(f"  perplexity {np.exp(rows['nll'].mean()):.3f} and {np.exp(-theirs.mean()):.3f}")


def check_blimp(scorer: Backend, model: HFLM, request: Request, count: int | None) -> None:
    prepared: Any = BENCHMARKS["blimp"].prepare(request)
    each = count and max(1, count // len(prepared.pairs))
    pairs = {name: evenly_spaced(pairs, each) for name, pairs in prepared.pairs.items()}
    rows = replace(prepared, pairs=pairs).run(scorer)
    docs = [
        doc
        for name in pairs
        for doc in evenly_spaced(read_lines(request.data.path(f"blimp/{name}.jsonl")), each)
    ]
    docs = [{key: doc[key] for key in ("sentence_good", "sentence_bad")} for doc in docs]
    # The paradigms' task files differ only in the data that they name.
    for name, changes in ("BLiMP, no space", {"target_delimiter": ""}), ("BLiMP, as defined", {}):
        samples = harness(model, "blimp/anaphor_gender_agreement.yaml", docs, **changes)
        show(name, rows["lead"] > 0, samples, rows["lead"] - logs(samples) @ [1, -1])


def read_lines(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def main() -> None:
    checks = {"winogender": check_winogender, "lambada": check_lambada, "blimp": check_blimp}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a causal model")
    for name in checks:
        parser.add_argument(f"--{name}", type=int, help="evenly spaced items; default: all")
    options = parser.parse_args()

    ours = load_model(options.model, device="cpu")
    theirs = HFLM(options.model, device="cpu", dtype="float32", batch_size=8)
    print(f"{options.model} on {describe(ours.device)}, lm_eval {version('lm_eval')}")
    request = Request([], "test", Data(), whole=True)
    for name, check in checks.items():
        check(backend_for(ours, cache=False), theirs, request, getattr(options, name))


if __name__ == "__main__":
    main()
