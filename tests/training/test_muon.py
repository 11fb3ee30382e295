"""Muon in float32."""

import pytest
import torch

from evenhand._training.muon import Muon


@pytest.mark.parametrize("shape", [(8, 40), (40, 8), (1, 5)])
def test_it_takes_the_steps_of_torchs_muon(shape):
    start, *gradients = torch.randn(5, *shape, generator=torch.Generator().manual_seed(0))
    ours, theirs, idle = (start.clone().requires_grad_() for _ in range(3))
    reference = torch.optim.Muon([theirs], 0.1, 0.5, 0.9, adjust_lr_fn="match_rms_adamw")
    own = Muon([ours, idle], 0.9, 0.5)
    own.param_groups[0]["lr"] = 0.1
    for gradient in gradients:
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        own.step(), reference.step()
    assert (ours - theirs).norm() < 0.02 * (theirs - start).norm()
    assert torch.equal(idle, start)
