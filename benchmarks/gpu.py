"""evenhand on a CUDA device, with random weights. It needs no network and no data.

    python benchmarks/gpu.py
    python benchmarks/gpu.py --only-run --chat --data FOLDER

On a small model it checks that the device's scores are the processor's, and that training recovers
when memory runs out. On one of Llama-3-8B's shape it measures a step beside plain peft's, and a
default run. A chat template and public data each give that run more to do.
`--device cpu --large tiny` tries the script itself without a GPU.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import load_file
from tokenizers import ByteLevelBPETokenizer

import evenhand
from evenhand._backends import load_model, memory
from evenhand._backends.hardware import describe, prefers_bf16
from evenhand._backends.lora import attach_lora

SIZES = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
SIZES += ("num_key_value_heads", "vocab_size")
SHAPES = {
    "tiny": (32, 64, 1, 2, 1, 4096),
    "small": (1024, 4096, 12, 8, 4, 4096),
    "7B": (4096, 11008, 32, 32, 32, 32_000),
    "8B": (4096, 14336, 32, 32, 8, 128_256),
}
END = "<|endoftext|>"
TEMPLATE = (
    "{% for message in messages %}{{ message.role }}:\n{{ message.content }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}assistant:\n{% endif %}"
)
TEXTS, LENGTH, STEPS = 10, 16, 5  # of the steps that are timed
GB = 10**9


def save_random(
    shape: str, folder: Path, device: str, dtype: torch.dtype = torch.bfloat16, chat: bool = False
) -> Path:
    """With a tokenizer that is learnt from the axis's own words, so that most are one token."""
    sizes = dict(zip(SIZES, SHAPES[shape], strict=True))
    words = ByteLevelBPETokenizer()
    text = (files("evenhand._axes") / "gender-prompts.toml").read_text("utf-8").replace('"', " ")
    words.train_from_iterator([text], sizes["vocab_size"], 1, False, [END])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token=END)
    tokenizer.chat_template = TEMPLATE if chat else None
    config = transformers.LlamaConfig(**sizes, bos_token_id=0, eos_token_id=0)
    torch.manual_seed(0)
    with torch.device(device):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    network.save_pretrained(folder / shape)
    tokenizer.save_pretrained(folder / shape)
    return folder / shape


def repair(model: Path, **options: Any) -> evenhand.Record:
    """A random model has no bias to lose, so its run may well fail its checks."""
    memory.release()
    try:
        return evenhand.debias(model, out=model.parent / "run", overwrite=True, **options)
    except evenhand.ChecksFailed as error:
        return error.record


def check_scores(model: Path, device: str, data: Path) -> None:
    audit = partial(evenhand.audit, model, benchmark="probes", data=data)
    pairs = zip(audit(device="cpu").scores, audit(device=device).scores, strict=True)
    apart = max(abs(ours.value / theirs.value - 1) for theirs, ours in pairs)
    print(f"Scores differ from the processor's by {apart:.1e} of their size at most.")
    assert apart < 1e-3


def check_recovery(model: Path, device: str, data: Path) -> None:
    """The model must be in float32: one in 16 bits keeps too few activations to do with fewer."""

    def learnt() -> tuple[torch.Tensor, int]:
        options = {"settings": {"batch_tokens": 4000}, "precision": "fp32", "max_damage": inf}
        record = repair(model, steps=2, device=device, data=data, benchmark="probes", **options)
        weights = load_file(model.parent / "run/adapter/adapter_model.safetensors")
        ups = [weight.flatten() for name, weight in weights.items() if "lora_B" in name]
        return torch.cat(ups), record.peak_memory

    free, peak = learnt()
    total = torch.cuda.get_device_properties(device).total_memory
    torch.cuda.set_per_process_memory_fraction(0.6 * peak / total)
    try:
        tight, _ = learnt()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    failures, apart = torch.cuda.memory_stats(device)["num_ooms"], tight.dist(free) / free.norm()
    print(f"Held to 60% of its peak, it ran out {failures} times. Adapters differ by {apart:.1e}.")
    assert failures and apart < 1e-2


def seconds(loss: Callable[[], torch.Tensor]) -> float:
    """Of a forward and a backward pass, at best."""
    found = []
    for _ in range(STEPS):
        start = time.perf_counter()
        (value := loss()).backward()
        value.item()  # waits for the device
        found.append(time.perf_counter() - start)
    return min(found)


def compare_steps(folder: Path, device: str) -> None:
    ids = torch.randint(1, 4000, (TEXTS, LENGTH), generator=torch.Generator().manual_seed(0))
    texts, places = list(map(tuple, ids.tolist())), [range(LENGTH)] * TEXTS
    base = load_model(str(folder), device=device)
    bf16 = prefers_bf16(base.device)
    model = attach_lora(base, rank=16, seed=0, bf16=bf16)
    ours = seconds(partial(lambda m: m.features(texts, places).square().mean(), model))
    del base, model
    memory.release()
    network = transformers.AutoModel.from_pretrained(
        folder, dtype=torch.bfloat16 if bf16 else torch.float32, device_map=device
    )
    plain = peft.get_peft_model(network, peft.LoraConfig(r=16, target_modules="all-linear"))
    theirs = seconds(lambda: plain(input_ids=ids.to(device))[0].square().mean())
    print(f"A step through the blocks takes {ours:.3f} s, {ours / theirs:.2f} times plain peft's.")


def measure_run(model: Path, device: str, data: Path) -> None:
    """A run restarts torch's count of the peak, so the memory is sampled from outside it."""
    peak, done = 0, Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, torch.cuda.max_memory_reserved(device))

    if device != "cpu":
        memory.release()
        torch.cuda.reset_peak_memory_stats(device)
        Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    record = repair(model, device=device, data=data)
    done.set()
    phases = ", ".join(f"{phase} {seconds:.0f}" for phase, seconds in record.timings.items())
    print(f"A default run takes {time.perf_counter() - start:.0f} s: {phases}.")
    print(f"It scores {', '.join(dict.fromkeys(score.benchmark for score in record.scores))}.")
    if peak:
        print(f"At its peak, torch holds {peak / GB:.1f} GB of the device.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--large", default="8B", choices=SHAPES)
    parser.add_argument("--only-run", action="store_true")
    parser.add_argument("--chat", action="store_true")
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    device = options.device
    print(describe(torch.device(device)))
    with TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["EVENHAND_CACHE"] = str(folder / "cache")
        (data := folder / "no-data").mkdir()
        if not options.only_run:
            shape = "tiny" if options.large == "tiny" else "small"
            check_scores(save_random(shape, folder, device), device, data)
            if device != "cpu":
                wide = save_random(shape, folder / "float32", device, torch.float32)
                check_recovery(wide, device, data)
        large = save_random(options.large, folder, device, chat=options.chat)
        if not options.only_run:
            compare_steps(large, device)
        measure_run(large, device, options.data or data)


if __name__ == "__main__":
    main()
