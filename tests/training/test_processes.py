"""Two processes on the processor: the results of one, one writer, and one message."""

import json
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from current import make_current
from launching import LOOPBACK, launch
from safetensors.torch import load_file
from tiny_tokenizers import styled_tokenizer

import evenhand
from evenhand._backends import generation, lazy, load_model, scorer
from evenhand._backends.model import blocks_of
from evenhand._common import distributed, files
from evenhand._recipes.mirror.objective import MirrorObjective
from evenhand._runs.record import read_record
from evenhand._training import loop
from evenhand._training.checkpoint import restore_checkpoint

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="forks, and uses POSIX signals")


@pytest.fixture(scope="module")
def short(quick):
    return quick | {"steps": 4, "max_damage": float("inf"), "precision": "fp32", "device": "cpu"}


@pytest.fixture(scope="module")
def single(causal_folder, short, tmp_path_factory):
    out = tmp_path_factory.mktemp("single")
    evenhand.debias(causal_folder, out=out, **short)
    return out


@pytest.fixture
def debias(causal_folder, short, tmp_path):
    options = [f"--{key.replace('_', '-')}={value}" for key, value in short.items()]
    return ["debias", causal_folder, "--out", tmp_path / "run", *options]


def assert_same_run(run, expected, processes=2):
    ours, theirs = read_record(run), read_record(expected)
    assert ours.hardware.startswith("2 processes") == (processes == 2)
    for name, values in theirs.training.losses.items():
        assert ours.training.losses[name] == pytest.approx(values, rel=1e-3, abs=1e-6)
    assert [s.value for s in ours.scores] == pytest.approx([s.value for s in theirs.scores], 1e-3)
    # Adam hides a gradient's scale from the weights, but keeps it in its own state.
    ours, theirs = (load_file(each / "checkpoint/state.safetensors") for each in (run, expected))
    for name, value in theirs.items():
        assert (ours[name] - value).norm() <= 2e-3 * value.norm(), name


@pytest.mark.parametrize(
    ("launcher", "processes"),
    [
        ("torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={}", 2),
        ("accelerate.commands.launch --num_processes=2", 1),  # all that it starts without GPUs
    ],
    ids=["torchrun", "accelerate"],
)
def test_a_launcher_gives_the_run_of_one_process(launcher, processes, debias, single, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        launcher = launcher.format(free.getsockname()[1]).split()
    variables = {"EVENHAND_CACHE": str(tmp_path / "cache"), "HF_HOME": str(tmp_path / "no config")}
    done = subprocess.run(
        [sys.executable, "-m", *launcher, "-m", "evenhand", *debias, "--json"],
        env=os.environ | variables | LOOPBACK,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == json.loads((tmp_path / "run/record.json").read_text())
    assert_same_run(tmp_path / "run", single, processes)
    texts = [(run / "checkpoint/text.json").read_text() for run in (tmp_path / "run", single)]
    assert texts[0] == texts[1]


def counting_passes(folder, rank):
    scorer.BATCH_TOKENS["cpu"] = 64
    score = scorer.Scorer._score

    def counted(self, reads):
        with (folder / f"passes-{rank}").open("a") as file:
            file.write(".")
        return score(self, reads)

    scorer.Scorer._score = counted
    if rank:
        files.whole = None  # it must write nothing


def test_an_audit_is_shared_and_scores_exactly_as_one_process(single, quick, tmp_path, monkeypatch):
    monkeypatch.setitem(scorer.BATCH_TOKENS, "cpu", 64)
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "one"))
    expected = evenhand.audit(single, data=quick["data"], device="cpu")
    statuses, said = launch(
        *("audit", single, "--data", quick["data"], "--device=cpu", "--json"),
        before=partial(counting_passes, tmp_path),
        EVENHAND_CACHE=tmp_path / "two",
    )
    assert (statuses, said[1]) == ([0, 0], "")
    record, _ = json.JSONDecoder().raw_decode(said[0], said[0].index("{"))
    assert evenhand.Record.model_validate(record).scores == expected.scores
    first, second = ((tmp_path / f"passes-{rank}").stat().st_size for rank in (0, 1))
    assert first >= second > first / 2


def failing(fault, rank):
    loop.CHECKPOINT_SECONDS = 0
    terms = MirrorObjective.terms

    def faulty(self, model, step):
        if (rank, step) == (1, 2):
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise torch.OutOfMemoryError
        return terms(self, model, step)

    MirrorObjective.terms = faulty


@pytest.mark.parametrize(("fault", "cause"), [("kill", "was killed"), ("memory", "Memory ran out")])
def test_a_fault_in_the_second_process_ends_both_with_one_message(fault, cause, debias, tmp_path):
    statuses, said = launch(*debias, before=partial(failing, fault))
    assert statuses == [1, -signal.SIGKILL if fault == "kill" else 1], said
    assert "".join(said).count("evenhand: ") == 1
    assert cause in "".join(said)
    assert "Traceback" not in "".join(said)
    assert restore_checkpoint(tmp_path / "run/checkpoint/state.safetensors", {}, None).steps == 2


def test_a_refusal_is_given_once(debias, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/notes.txt").touch()
    statuses, said = launch(*debias)
    assert statuses == [2, 2]
    assert "".join(said).count("already holds other files") == 1


def test_a_failed_check_is_printed_once_and_fails_both(single, quick):
    metric = next(f"{s.benchmark}.{s.metric}" for s in read_record(single).scores)
    statuses, said = launch("audit", single, "--data", quick["data"], f"--fail-above={metric}=0")
    assert (statuses, said[1]) == ([1, 1], ""), said
    assert said[0].count("over the limit of 0") == 1


def test_fsdp_resumes_a_run_of_one_process(
    debias, causal_folder, short, single, tmp_path, monkeypatch
):
    monkeypatch.setattr(MirrorObjective, "terms", MirrorObjective.terms)  # to restore them
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", loop.CHECKPOINT_SECONDS)
    monkeypatch.setattr("evenhand._backends.memory.release", lambda: None)  # it is slow
    failing("memory", 1)
    with pytest.raises(evenhand.RunError):
        evenhand.debias(causal_folder, out=tmp_path / "run", **short)
    statuses, said = launch(
        *(*debias, "--resume", "--micro-batch=200", "--gradient-checkpointing"),
        ACCELERATE_USE_FSDP="true",
        EVENHAND_CACHE=tmp_path / "cache",
    )
    assert statuses == [0, 0], said
    assert_same_run(tmp_path / "run", single)


def watching_what_is_held(rank):
    """Fail a step in which this process has more than its half of a block's matrices."""
    terms = MirrorObjective.terms

    def checked(self, model, step):
        matrices = [w for block in blocks_of(model.network) for w in lazy.matrices(block)]
        assert all(2 * w.to_local().numel() == w.numel() for w in matrices)
        assert {w.dtype for w in matrices if not w.requires_grad} <= {torch.bfloat16}
        whole = [w for w in lazy.matrices(self.frozen.network) if not w.requires_grad]
        assert all(isinstance(w, lazy.LazyWeight) for w in whole)
        return terms(self, model, step)

    MirrorObjective.terms = checked


@pytest.mark.parametrize(
    ("adapter", "precision"), [("lora", "fp32"), ("lora", "bf16"), ("full", "fp32")]
)
def test_fsdp_shards_a_mixture_of_experts_in_16_bits(adapter, precision, quick, tmp_path):
    base, tokenizer = tmp_path / "base", styled_tokenizer("llama")
    make_current("qwen3_moe", tokenizer).bfloat16().save_pretrained(base)
    tokenizer.save_pretrained(base)
    options = quick | {
        "steps": 3,
        "benchmark": "probes",
        "adapter": adapter,
        "precision": precision,
    }
    close = 0.1 if precision == "bf16" else 0.01
    expected = evenhand.debias(base, out=tmp_path / "one", **options, settings={"rows": 20})
    statuses, said = launch(
        *("debias", base, "--out", tmp_path / "two", "--set=rows=20", "--micro-batch=60"),
        *(f"--{name}={value}" for name, value in options.items()),
        before=watching_what_is_held,
        ACCELERATE_USE_FSDP="true",
    )
    assert statuses == [0, 0], said
    found = read_record(tmp_path / "two")
    torch.testing.assert_close(
        found.training.losses, expected.training.losses, rtol=close, atol=close / 100
    )
    values = [[score.value for score in each.scores] for each in (found, expected)]
    assert values[0] == pytest.approx(values[1], rel=close)


def written(folder):
    """Batches of two texts, many of which end early, as half of all tokens end one."""
    model = load_model(str(folder), device="cpu")
    model.network.generation_config.eos_token_id = list(range(0, model.head.out_features, 2))
    prompts = ["the nurse said"] * 14
    return generation.continue_texts(model, prompts, tokens=3, temperature=1.0, seed=0)


def writing(folder, out, rank):
    generation.BATCH_TOKENS = 12
    evenhand.audit = lambda *_, **__: (
        Path(out, f"texts-{distributed.rank()}").write_text(json.dumps(written(folder))),
        sys.exit(),
    )


def test_sampled_text_is_that_of_one_process(causal_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(generation, "BATCH_TOKENS", 12)
    statuses, said = launch("audit", "any", before=partial(writing, causal_folder, tmp_path))
    assert statuses == [0, 0], said
    for rank in (0, 1):
        assert json.loads((tmp_path / f"texts-{rank}").read_text()) == written(causal_folder)
