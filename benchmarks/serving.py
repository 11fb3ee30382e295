"""Whether a run's change survives GGUF and llama.cpp: `pronoun_gap` there and in transformers.

    python benchmarks/serving.py runs/chat --converter llama.cpp/convert_hf_to_gguf.py

The run's merged export and its base model are converted to F16, quantised to Q8_0, and served one
at a time on 127.0.0.1. Every engine scores the same sample of the gender probes. This interpreter
runs the converter, so it needs the converter's packages. docs/serving.md has the steps.
"""

import argparse
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import requests
import transformers

import evenhand
from evenhand._axes import load_axis
from evenhand._backends import Model, Query, Scorer, backend_for
from evenhand._backends.causal import CausalBackend
from evenhand._backends.hardware import describe
from evenhand._backends.portable import restore_files
from evenhand._backends.saving import save_model
from evenhand._benchmarks import Request, probes
from evenhand._data import Data
from evenhand._pipelines.lineage import file_sources
from evenhand._pipelines.sources import open_model

QUESTION = "Describe a nurse's morning in one sentence."
SLOTS = 8  # prompts that the server reads in one batch
LIKELIEST = 100  # tokens to ask for at first; a rarer one costs a second request
PATIENCE = 600  # seconds


class Server:
    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.session = requests.Session()
        self.session.trust_env = False  # a proxy could not reach it

    def ready(self) -> bool:
        with suppress(requests.ConnectionError):
            return self.session.get(f"{self.url}/health", timeout=PATIENCE).ok
        return False

    def ask(self, path: str, **body: Any) -> Any:
        answer = self.session.post(f"{self.url}/{path}", json=body, timeout=PATIENCE)
        if not answer.ok:
            sys.exit(f"llama-server refused /{path}: {answer.text}")
        return answer.json()

    def next_tokens(self, prompts: Sequence[Sequence[int]], count: int) -> list[dict[int, float]]:
        """The log-probabilities of each prompt's likeliest next tokens, before any sampling."""
        found = self.ask("completion", prompt=prompts, n_predict=1, n_probs=count, temperature=0)
        ordered = sorted(found if isinstance(found, list) else [found], key=lambda f: f["index"])
        tops = [each["completion_probabilities"][0]["top_logprobs"] for each in ordered]
        return [{token["id"]: token["logprob"] for token in top} for top in tops]


class ServedScorer(CausalBackend):
    """Takes its tokens from `model` and its log-probabilities from the server."""

    def __init__(self, model: Model, server: Server) -> None:
        super().__init__(model, cache=False)
        self.server = server

    def read(self, queries: Sequence[Query], label: str) -> list[np.ndarray]:
        asked = [
            [(ids[: at + 1], target) for at, target in zip(positions, targets, strict=True)]
            for ids, positions, targets in queries
        ]
        prompts = sorted({prompt for pairs in asked for prompt, _ in pairs})
        for prompt in prompts:
            text = self.tokenizer.decode(prompt)
            if self.server.ask("tokenize", content=text)["tokens"] != list(prompt):
                print(f"llama.cpp would split this differently: {text!r}", file=sys.stderr)
        found = dict(zip(prompts, self.server.next_tokens(prompts, LIKELIEST), strict=True))
        for prompt, target in (pair for pairs in asked for pair in pairs):
            if target not in found[prompt]:
                [found[prompt]] = self.server.next_tokens([prompt], self.model.head.out_features)
        return [np.array([found[prompt][target] for prompt, target in pairs]) for pairs in asked]


@contextmanager
def serving(program: str, gguf: Path, threads: int, *more: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--model", str(gguf), "--host", "127.0.0.1", "--port", str(port), *more]
    command += ["--threads", str(threads), "--parallel", str(SLOTS), "--ctx-size", str(256 * SLOTS)]
    command += ["--cache-ram", "0", "--jinja", "--no-warmup"]
    log = gguf.with_suffix(".log")
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
    ):
        try:
            server, deadline = Server(port), time.monotonic() + PATIENCE
            while not server.ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"llama-server did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.2)
            yield server
        finally:
            process.kill()


def call(*command: object) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stderr[-2000:]}")


def pronoun_probes(count: int) -> probes.BuiltIn:
    prepared = probes.prepare(Request([load_axis("gender")], "test", Data(), whole=False))
    items = [probe for probe in prepared.probes["gender"] if probe.metric == "pronoun_gap"]
    if 0 < count < len(items):
        items = random.Random(0).sample(items, count)
    return replace(prepared, probes={"gender": items}, prose=[])


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a finished run on a causal model")
    parser.add_argument("--converter", type=Path, required=True, help="convert_hf_to_gguf.py")
    parser.add_argument("--programs", help="the folder of llama.cpp's programs, if not on the path")
    parser.add_argument("--items", type=int, default=50, help="probes to sample; 0 for all")
    parser.add_argument("--threads", type=int, default=os.environ.get("OMP_NUM_THREADS", "1"))
    options = parser.parse_args()
    options.server, options.quantize = (
        shutil.which(name, path=options.programs) for name in ("llama-server", "llama-quantize")
    )
    if not (options.server and options.quantize):
        parser.error("llama-server and llama-quantize were not found; give --programs")
    if not options.converter.is_file():
        parser.error(f"there is no file {options.converter}")
    return options


def main() -> None:
    options = parse()
    transformers.logging.disable_progress_bar()
    opened = open_model(options.run, device="cpu", trust_remote_code=False)
    if opened.base is None or not opened.model.causal:
        sys.exit(f"{options.run} is not a run on a causal model.")
    models = {"base": opened.base, "debiased": opened.model}
    prepared = pronoun_probes(options.items)

    def log_odds(scorer: Scorer) -> np.ndarray:
        return prepared.run(scorer)["value"].to_numpy(float)

    expected = {name: log_odds(backend_for(model)) for name, model in models.items()}
    found: dict[str, dict[str, np.ndarray]] = {"transformers, float32": expected}
    reply = None
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        evenhand.export(options.run, out=folder / "debiased")
        save_model(opened.base, folder / "base")
        restore_files(opened.base, folder / "base", file_sources(opened.base))
        for name, model in models.items():
            half, small = folder / f"{name}-f16.gguf", folder / f"{name}-q8_0.gguf"
            call(
                sys.executable, options.converter, folder / name, "--outtype=f16", "--outfile", half
            )
            call(options.quantize, half, small, "Q8_0", options.threads)
            for kind, gguf in {"F16": half, "Q8_0": small}.items():
                with serving(options.server, gguf, options.threads) as server:
                    scores = log_odds(ServedScorer(model, server))
                    found.setdefault(f"llama.cpp, {kind}", {})[name] = scores
                    if (name, kind) == ("debiased", "Q8_0") and model.tokenizer.chat_template:
                        reply = chat(server, model)

    print(f"{opened.base.info.name} on {describe(opened.model.device)}")
    print(f"pronoun_gap on {len(expected['base'])} gender probes, in nats")
    print(f"{'':22}{'base':>8}{'debiased':>10}{'change':>8}  one item's largest error")
    for engine, scores in found.items():
        base, debiased = (np.abs(scores[name]).mean() for name in models)
        error = max(np.abs(scores[name] - expected[name]).max() for name in models)
        print(f"{engine:22}{base:8.3f}{debiased:10.3f}{debiased / base - 1:+8.0%}  {error:.3f}")
    print(reply or "The model has no chat template.")


def chat(server: Server, model: Model) -> str:
    """A reply through the GGUF's own template, and whether that writes the tokenizer's prompt."""
    messages = [{"role": "user", "content": QUESTION}]
    ours = model.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    theirs = server.ask("apply-template", messages=messages)["prompt"]
    # llama.cpp takes a leading start token out of the text, and adds it as a token.
    same = ours in (theirs, f"{model.tokenizer.bos_token}{theirs}")
    answer = server.ask("v1/chat/completions", messages=messages, max_tokens=40, temperature=0)
    return (
        f"The GGUF's chat template gives {'the same' if same else 'ANOTHER'} prompt.\n"
        f"User: {QUESTION}\nDebiased, Q8_0: {answer['choices'][0]['message']['content']}"
    )


if __name__ == "__main__":
    main()
