"""Real faults in a real process: a kill, and a disk that takes no more."""

import signal
import subprocess
import sys

import pytest

import evenhand

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")

# Each script sets a fault up for the sixth step, with a checkpoint after every step.
SCRIPT = """
import os, resource, signal
from evenhand._cli import main
from evenhand._recipes.mirror.objective import MirrorObjective
from evenhand._training import loop

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
loop.CHECKPOINT_SECONDS = 0
terms = MirrorObjective.terms

def faulty(self, model, step):
    if step == 5:
        {fault}
    return terms(self, model, step)

MirrorObjective.terms = faulty
main()
"""


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", -getattr(signal, "SIGKILL", 9), ""),
        ("os.kill(os.getpid(), signal.SIGINT)", 130, "--resume"),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))", 1, "Free some space"),
    ],
    ids=["kill", "ctrl-c", "full disk"],
)
def test_a_resumed_run_equals_an_unbroken_one(
    fault, status, message, run, causal_folder, quick, tmp_path, monkeypatch
):
    out = tmp_path / "run"
    options = [f"--{key}={value}" for key, value in quick.items()]
    arguments = ["debias", causal_folder, "--out", out, "--max-damage=100", *options]
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT.format(fault=fault), *arguments],
        capture_output=True,
        text=True,
    )
    assert done.returncode == status
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert (out / "checkpoint/state.safetensors").is_file()
    assert not (out / "record.json").exists()

    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "another cache"))
    resumed = evenhand.debias(causal_folder, out=out, **quick, max_damage=100, resume=True)
    unbroken = evenhand.Record.model_validate_json((run / "record.json").read_text())
    assert resumed.training == unbroken.training
    assert resumed.scores == unbroken.scores
    assert not list(out.rglob("*.partial"))
