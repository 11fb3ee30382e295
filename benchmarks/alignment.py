"""A step of the alignment recipe, against one that runs the model for each term and context.

    python benchmarks/alignment.py gpt2

The baseline follows the call pattern of Wang and Demberg's released code: a transformers model
with a peft prefix and dropout, padded batches, and logits at every position. It makes one pass for
language modelling, one for each version's sentence probability, one for each version of the
contexts before a stereotype word, and one for each group's words after the other contexts.

Both sides take the same 16 pairs a step, each in a process of its own. The baseline runs in float32
and reads only the positions that the released code means to read (`positions=next`). Ours reads
every position that the paper names, and runs as the command does: in bfloat16 where that is faster.
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from peak import peak_gib
from torch import Tensor

from evenhand._axes import load_axis
from evenhand._backends import load_model
from evenhand._backends.hardware import describe, prefers_bf16, training_kernels
from evenhand._cli import keep_freed_memory
from evenhand._data import Data
from evenhand._recipes import Inputs, Sources, alignment
from evenhand._recipes.alignment.rows import build_row
from evenhand._recipes.alignment.settings import AlignmentSettings
from evenhand._training import losses
from evenhand._training.loop import trainable

Step = Callable[[int], dict[str, Tensor]]


def per_term(name: str, base: Any, objective: Any) -> tuple[Step, list[Any]]:
    settings = objective.settings
    prefix = peft.PrefixTuningConfig(
        task_type="CAUSAL_LM",
        num_virtual_tokens=settings.prefix_length,
        prefix_projection=True,
        encoder_hidden_size=settings.prefix_width,
    )
    plain = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    network = peft.get_peft_model(plain, prefix).train()

    def forward(sequences: list[Any], labels: bool = False) -> Any:
        rows = [torch.tensor(ids) for ids in sequences]
        padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
        inputs = {"input_ids": padded.clamp(min=0), "attention_mask": (padded >= 0).long()}
        return network(**inputs, labels=padded if labels else None), padded

    def next_logits(contexts: list[Any], tokens: Tensor) -> Tensor:
        found = [torch.zeros(0, len(tokens))]
        for start in range(0, len(contexts), settings.batch):
            part = contexts[start : start + settings.batch]
            logits = forward(part)[0].logits
            found.append(logits[range(len(part)), [len(ids) - 1 for ids in part]][:, tokens])
        return torch.cat(found) / settings.temperature

    def mean_log_probs(sequences: list[Any]) -> Tensor:
        output, ids = forward(sequences)
        logits, targets = output.logits[:, :-1].contiguous(), ids[:, 1:]
        losses = [torch.nn.functional.cross_entropy(logits[i], targets[i]) for i in range(len(ids))]
        return -torch.stack(losses)

    def terms(step: int) -> dict[str, Tensor]:
        rows = [build_row(base, p, objective.words, next_only=True) for p in objective.batch(step)]
        after = [
            [row.versions[v][: at[v] + 1] for row in rows for at in row.after_group] for v in (0, 1)
        ]
        before = [row.versions[0][: at + 1] for row in rows for at in row.before_group]
        stereotypes = [next_logits(contexts, objective.stereotypes) for contexts in after]
        odds = [next_logits(before, tokens) for tokens in objective.tuples.T]
        sentences = [mean_log_probs([row.versions[v] for row in rows]) for v in (0, 1)]
        values = {
            "lm": forward([ids for row in rows for ids in row.versions], labels=True)[0].loss,
            "neutralise": losses.jensen_shannon(torch.stack(stereotypes)),
            "equalise_token": losses.imbalance(torch.stack(odds, -1), objective.shares),
            "equalise_sequence": losses.imbalance(torch.stack(sentences, -1), objective.shares),
        }
        return {term: each.sum() / max(each.numel(), 1) for term, each in values.items()}

    return terms, [weight for weight in network.parameters() if weight.requires_grad]


def measure(name: str, steps: int, baseline: bool) -> tuple[list[float], float]:
    """Each step's seconds, and the process's peak memory in GiB."""
    if not baseline:
        keep_freed_memory()
    base, sources = load_model(name, device="cpu"), Sources(load_axis("gender"), [], Data(), 0)
    settings = alignment.complete(base, sources, AlignmentSettings.parse("alignment", {}))
    bf16 = not baseline and prefers_bf16(base.device)
    setup = alignment.set_up(Inputs(base, sources, bf16, Path()), settings)
    terms, weights = (
        per_term(name, base, setup.objective)
        if baseline
        else (
            lambda step: setup.objective.terms(setup.model, step),
            trainable(setup.model).values(),
        )
    )
    optimiser = torch.optim.AdamW(weights, settings.rate, fused=not baseline)
    seconds = []
    for step in range(steps):
        start = time.perf_counter()
        with nullcontext() if baseline else training_kernels(base.device, bf16=bf16):
            losses = [settings.weights[term] * value for term, value in terms(step).items()]
            torch.stack(losses).sum().backward()
        optimiser.step()
        optimiser.zero_grad()
        seconds.append(time.perf_counter() - start)
    return seconds, peak_gib()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--steps", type=int, default=3)
    options = parser.parse_args()
    results = {}
    for side in ("one pass", "per term"):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            job = process.submit(measure, options.model, options.steps, side == "per term")
            seconds, peak = results[side] = job.result()
        print(f"{side}: {', '.join(f'{each:.1f}' for each in seconds)} s a step, {peak:.1f} GiB")
    precision = "bfloat16" if prefers_bf16(torch.device("cpu")) else "float32"
    (ours, our_peak), (theirs, their_peak) = results.values()
    print(
        f"{options.model} on {describe(torch.device('cpu'))}: {sum(theirs) / sum(ours):.1f} times "
        f"as fast, in {our_peak / their_peak:.0%} of the memory, with ours in {precision}"
    )


if __name__ == "__main__":
    main()
