"""`simulated_jobs.py MODEL AXIS OUT` repairs a model on the processor and on a simulated device."""

import sys
from pathlib import Path

import pytest
import simulated
import torch

import evenhand

model, axis, out = sys.argv[1:]
(data := Path(out) / "no-data").mkdir(parents=True)
options = {"axis": axis, "data": data, "steps": 3, "precision": "fp32"}
options |= {"settings": {"rows": 20}}
evenhand.debias(model, out=Path(out) / "cpu", device="cpu", **options)
with simulated.Simulation():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device=simulated.DEVICE) + torch.ones(2)
    evenhand.debias(model, out=Path(out) / simulated.NAME, device=simulated.NAME, **options)
