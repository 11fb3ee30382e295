"""`device_jobs.py FOLDER DEVICE` runs the folder's jobs.json on the processor and on the device."""

import json
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

import evenhand
from evenhand._backends import fitting, lazy, load_model

folder, accelerator = Path(sys.argv[1]), sys.argv[2]
jobs = json.loads((folder / "jobs.json").read_text())


def run(device):
    for name, (job, model, options) in jobs.items():
        work = partial(getattr(evenhand, job), model, out=folder / device / name, **options)
        with pytest.MonkeyPatch.context() as patch:
            if name == "crowded" and device != "cpu":
                room = fitting.PROGRAM + 2 * fitting.PASS_BYTES + 70_000
                patch.setattr(fitting, "free_memory", lambda _, room=room: room)
                patch.setattr(fitting, "_others", lambda _: [])
                matrices = lazy.matrices(load_model(model, device=device).network)
                assert {lazy.stored(weight).device.type for weight in matrices} == {"cpu", device}
            try:
                work(device=device)
            except evenhand.ChecksFailed:  # a tiny random model may well, and keeps its record
                continue


if accelerator == "simulated":
    import simulated

    run("cpu")
    with simulated.Simulation():
        with pytest.raises(RuntimeError, match="same device"):
            torch.ones(2, device=simulated.DEVICE) + torch.ones(2)
        run(simulated.NAME)
else:
    run("cpu")
    run(accelerator)
