"""Whitened updates, against the whole matrix."""

import pytest
import torch
from tiny import make_tiny

from evenhand._backends import wrap_model
from evenhand._backends.lora import attach_lora
from evenhand._training.muon import Muon
from evenhand._training.whitening import whiten, whitening_of, whitenings


def lopsided(tokens=400, width=64):
    """Inputs in which three directions are thirty times as wide as the others."""
    generator = torch.Generator().manual_seed(0)
    basis = torch.linalg.qr(torch.randn(width, width, generator=generator)).Q
    spreads = torch.tensor([30.0] * 3 + [1.0] * (width - 3))
    return torch.randn(tokens, width, generator=generator) * spreads @ basis


def test_no_direction_stands_out_once_whitened():
    inputs = lopsided()
    before, after = map(torch.linalg.svdvals, (inputs, whitening_of(inputs).whitened(inputs)))
    assert before[0] > 20 * before[20]
    assert after[0] < 1.5 * after[20]


def test_weights_do_to_plain_inputs_what_they_did_to_whitened_ones():
    inputs = lopsided()
    whitening, rows = whitening_of(inputs), inputs[:5].flip(1)
    expected = whitening.whitened(inputs) @ rows.T
    torch.testing.assert_close(inputs @ whitening.weights(rows).T, expected, atol=1e-2, rtol=1e-3)


def test_a_step_is_plain_muons_on_whitened_inputs():
    inputs = lopsided()
    whitening, aim = whitening_of(inputs), inputs[:, :4].sign()
    ours, plain = (torch.zeros(4, 64, requires_grad=True) for _ in range(2))
    optimisers = Muon([ours], 0.9, 0, whitened={ours: whitening}), Muon([plain], 0.9, 0)
    for _ in range(3):
        (inputs @ ours.T - aim).square().mean().backward()
        (whitening.whitened(inputs) @ plain.T - aim).square().mean().backward()
        for optimiser in optimisers:
            optimiser.step(), optimiser.zero_grad()
    assert (ours - whitening.weights(plain)).norm() < 1e-3 * ours.norm()


@pytest.mark.parametrize("inputs", [torch.zeros(9, 16), torch.ones(1, 16), torch.ones(40, 2)])
def test_a_sample_with_nothing_in_it_gives_finite_weights(inputs):
    assert whitening_of(inputs).weights(torch.ones(2, inputs.shape[1])).isfinite().all()


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "bert"])
def test_every_layer_is_whitened_and_the_model_is_as_it_was(architecture):
    base = wrap_model(*make_tiny(architecture))
    model, texts = attach_lora(base, rank=4, seed=0), [tuple(range(5, 40)), tuple(range(50, 70))]
    whiten(model, texts)
    downs = [weight for name, weight in model.network.named_parameters() if "lora_A" in name]
    assert set(whitenings(model)) == set(downs)
    torch.testing.assert_close(*(each.features(texts, [[3], [4]]) for each in (model, base)))
