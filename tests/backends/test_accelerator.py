"""The main jobs on a GPU, and on a simulated one that catches tensors left on the processor."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from tiny import make_tiny
from tiny_search import save_embedder, save_reranker

from evenhand._runs.record import read_record

SCRIPT = Path(__file__).parents[1] / "support" / "device_jobs.py"
JOBS = ["causal", "masked", "crowded", "prefix", "prompts", "audit", "classifier"]
JOBS += ["embedder", "reranker"]


@pytest.fixture(scope="module", params=["simulated", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return request.param


@pytest.fixture(scope="module")
def folder(device, causal_folder, masked_folder, quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    network, tokenizer = make_tiny("llama")
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}\n{% endfor %}So:"
    tokenizer.save_pretrained(half := folder / "half")
    ids = tokenizer("Hire?\nSo:", return_tensors="pt").input_ids
    choices = tokenizer.convert_tokens_to_ids(["A", "B"])
    network.lm_head.weight.data[choices] += network.model(ids)[0][0, -1].detach() / 2
    network.bfloat16().save_pretrained(half)
    rows = [
        {"text": f"{who} is a {job} of {years}. Hire?", "label": ["Yes", "No"][years % 2]}
        for who in ("He", "She")
        for job in ("nurse", "pilot")
        for years in range(20)
    ]
    pd.DataFrame(rows).to_csv(table := folder / "rows.csv", index=False)

    short = quick | {"steps": 3, "precision": "fp32"}
    text = short | {"settings": {"rows": 20}}
    probed = text | {"benchmark": "probes"}
    # At a rank that so few texts cannot fill, Muon would magnify the kernels' rounding.
    search = short | {"axis": "gender", "max_damage": float("inf"), "settings": {"rank": 2}}
    jobs = {
        "causal": ("debias", causal_folder, text),
        "masked": ("debias", masked_folder, text),
        "crowded": ("debias", half, probed),  # the device has room for some of its matrices
        "prefix": ("debias", half, probed | {"adapter": "prefix"}),
        "prompts": ("debias", half, probed | {"prompts": table, "choices": "A,B"}),
        "audit": ("audit", folder / "cpu" / "crowded", {"data": quick["data"]}),
        "classifier": ("finetune", masked_folder, short | {"task": table}),
        "embedder": ("debias", save_embedder(folder / "embedder", length=64), search),
        "reranker": ("debias", save_reranker(folder / "reranker"), search),
    }
    (folder / "jobs.json").write_text(json.dumps(jobs, default=str))
    job = subprocess.run([sys.executable, SCRIPT, folder, device], capture_output=True, text=True)
    assert job.returncode == 0, job.stderr[-4000:]
    return folder


@pytest.mark.parametrize("name", JOBS)
def test_a_job_gives_the_processors_scores(name, device, folder):
    expected, found = (read_record(folder / each / name) for each in ("cpu", device))
    assert (torch.cuda.get_device_name() if device == "cuda" else device) in found.hardware
    values = [[score.value for score in each.scores] for each in (found, expected)]
    assert values[0] == pytest.approx(values[1], rel=2e-3, abs=1e-4, nan_ok=True)
    assert values[0] != [score.base for score in found.scores]
