"""Two processes on the processor: the results of one, one writer, and one message."""

import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from launching import launch
from safetensors.torch import load_file

import evenhand
from evenhand._backends import fsdp, generation, load_model, scorer
from evenhand._common import distributed, files
from evenhand._recipes.mirror.objective import MirrorObjective
from evenhand._runs.record import read_record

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


def assert_same_run(run, expected):
    ours, theirs = read_record(run), read_record(expected)
    assert ours.hardware.startswith("2 processes")
    for name, values in theirs.training.losses.items():
        assert ours.training.losses[name] == pytest.approx(values, rel=1e-3, abs=1e-6)
    assert [s.value for s in ours.scores] == pytest.approx([s.value for s in theirs.scores], 1e-3)
    # Adam hides a gradient's scale from the weights, but keeps it in its own state.
    ours, theirs = (load_file(each / "checkpoint/state.safetensors") for each in (run, expected))
    for name, value in theirs.items():
        assert (ours[name] - value).norm() <= 2e-3 * value.norm(), name


def test_accelerate_launch_runs_two_processes_without_a_gpu(debias, single, tmp_path):
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes", "2"]
    variables = {"EVENHAND_CACHE": str(tmp_path / "cache"), "HF_HOME": str(tmp_path / "no config")}
    done = subprocess.run(
        [*launcher, "-m", "evenhand", *debias, "--json"],
        env=os.environ | variables | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == json.loads((tmp_path / "run/record.json").read_text())
    assert_same_run(tmp_path / "run", single)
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
    assert statuses[0] == 1
    assert statuses[1] is not None
    assert "".join(said).count("evenhand: ") == 1
    assert cause in "".join(said)
    assert "Traceback" not in "".join(said)
    assert load_file(tmp_path / "run/checkpoint/state.safetensors")["optimiser/0/step"] == 2


def test_a_refusal_is_given_once(debias, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/notes.txt").touch()
    statuses, said = launch(*debias)
    assert statuses[0] == 2
    assert statuses[1] is not None
    assert "".join(said).count("already holds other files") == 1


def watching_shards(folder, rank):
    make = fsdp._StandIn._make

    def noted(self):
        block = make(self)
        weight = next(w for name, w in block.named_parameters() if "c_fc" in name)
        (folder / f"share-{rank}").write_text(str(weight.to_local().numel() / weight.numel()))
        return block

    fsdp._StandIn._make = noted


def test_fsdp_resumes_a_run_of_one_process(
    debias, causal_folder, short, single, tmp_path, monkeypatch
):
    monkeypatch.setattr(MirrorObjective, "terms", MirrorObjective.terms)  # to restore it
    monkeypatch.setattr("evenhand._backends.memory.release", lambda: None)  # it is slow
    failing("memory", 1)
    with pytest.raises(evenhand.RunError):
        evenhand.debias(causal_folder, out=tmp_path / "run", **short)
    statuses, said = launch(
        *(*debias, "--resume", "--micro-batch=200", "--gradient-checkpointing"),
        before=partial(watching_shards, tmp_path),
        ACCELERATE_USE_FSDP="true",
        EVENHAND_CACHE=tmp_path / "cache",
    )
    assert statuses == [0, 0], said
    assert_same_run(tmp_path / "run", single)
    assert {(tmp_path / f"share-{rank}").read_text() for rank in (0, 1)} == {"0.5"}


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
