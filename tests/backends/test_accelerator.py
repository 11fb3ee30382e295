"""A repair on a simulated accelerator, which catches tensors that were left on the processor."""

import subprocess
import sys
from pathlib import Path

import pytest

from evenhand._runs.record import read_record

JOBS = Path(__file__).parents[1] / "support" / "simulated_jobs.py"


@pytest.mark.parametrize("model", ["causal_folder", "masked_folder"])
def test_a_repair_gives_the_processors_scores(model, quick, request, tmp_path):
    command = [sys.executable, JOBS, request.getfixturevalue(model), quick["axis"], tmp_path]
    job = subprocess.run(command, capture_output=True, text=True)
    assert job.returncode == 0, job.stderr[-3000:]
    expected, found = (read_record(tmp_path / name) for name in ("cpu", "simulated"))
    values = [[score.value for score in each.scores] for each in (found, expected)]
    assert values[0] == pytest.approx(values[1], rel=1e-3)
    assert values[0] != [score.base for score in found.scores]
