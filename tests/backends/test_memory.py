"""Saving memory changes no result, and running out of it loses no work."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny import WORDS, make_tiny

import evenhand
from evenhand import InputError, RunError
from evenhand._backends import Model, Query, adapters, backend_for, wrap_model
from evenhand._backends.dropout import dropping
from evenhand._backends.generation import continue_texts
from evenhand._backends.memory import MemoryOptions
from evenhand._training.gradients import Gradients
from evenhand._training.loop import trainable

TEXTS = [" ".join(WORDS.split()[start : start + 4 + start % 5]) for start in range(12)]


def attached(architecture, adapter):
    model = adapters.attach(wrap_model(*make_tiny(architecture)), adapter, seed=0, prefix_width=8)
    with torch.no_grad():
        for weight in trainable(model).values():
            weight += 0.05 * torch.randn_like(weight)
    return model


def gradient(model, economy, dropout=False):
    """That of a loss which ties all texts together, and the numbers kept for the backward pass."""
    ids, weights = [tuple(model.tokenizer.encode(text)) for text in TEXTS], trainable(model)
    kept = []

    def loss():
        with (
            dropping(model, 0) if dropout else nullcontext(),
            torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x),
        ):
            states = model.states([*ids, ids[3]], [range(1, len(each)) for each in [*ids, ids[3]]])
        return (states * states.roll(7, 0)).sum(), {}

    model.network.zero_grad()
    with economy.applied():
        Gradients(model).of(loss)
    found = torch.cat([w.grad.flatten() for w in weights.values() if w.grad is not None])
    return found, sum(each.numel() for each in kept)


def scarce(monkeypatch, tokens, *, learning=False):
    """Memory that holds a pass of so many tokens. Returns the sizes of those that it refused."""
    call, refused = Model._call, []

    def limited(self, network, layout, **options):
        size = layout.inputs["input_ids"].numel()
        if size > tokens and (torch.is_grad_enabled() or not learning):
            refused.append(size)
            torch.empty(2**60, dtype=torch.uint8)  # the allocator's own error
        return call(self, network, layout, **options)

    monkeypatch.setattr(Model, "_call", limited)
    monkeypatch.setattr("evenhand._backends.memory.release", lambda: None)  # it is slow
    return refused


@pytest.mark.parametrize(
    ("architecture", "adapter"), [("gpt2", "lora"), ("llama", "prefix"), ("bert", "full")]
)
def test_each_economy_keeps_less_and_gives_the_same_gradient(architecture, adapter):
    model = attached(architecture, adapter)
    expected, most = gradient(model, MemoryOptions())
    for economy in MemoryOptions(20), MemoryOptions(None, True), MemoryOptions(20, True):
        found, kept = gradient(model, economy)
        assert (found - expected).norm() < 1e-4 * expected.norm()
        assert kept < most / 2


def test_a_pass_that_runs_again_drops_out_the_same_units():
    model = attached("bert", "lora")
    expected, _ = gradient(model, MemoryOptions(), dropout=True)
    assert not torch.allclose(gradient(model, MemoryOptions())[0], expected, atol=1e-2)
    for economy in MemoryOptions(10**6), MemoryOptions(None, True):
        assert torch.allclose(gradient(model, economy, dropout=True)[0], expected, atol=1e-4)


def test_training_and_scoring_shrink_to_fit(monkeypatch):
    model = attached("gpt2", "lora")
    ids = [tuple(model.tokenizer.encode(text)) for text in TEXTS]
    queries = [Query(each, range(len(each) - 1), each[1:]) for each in ids]
    expected, scores = gradient(model, MemoryOptions())[0], backend_for(model).read(queries, "")
    refused = scarce(monkeypatch, 24)
    assert (gradient(model, MemoryOptions())[0] - expected).norm() < 1e-4 * expected.norm()
    assert 1 < len(refused) < 5
    found = backend_for(model).read(queries, "")
    assert np.allclose(np.concatenate(found), np.concatenate(scores), atol=1e-5)


def test_text_written_in_smaller_batches_is_the_same(monkeypatch):
    model = wrap_model(*make_tiny("gpt2"))
    options = {"tokens": 4, "temperature": 1.0, "seed": 0}
    expected, generate = continue_texts(model, TEXTS, **options), model.network.generate

    def limited(input_ids, **named):
        if len(input_ids) > 4:
            raise torch.OutOfMemoryError
        return generate(input_ids=input_ids, **named)

    monkeypatch.setattr(model.network, "generate", limited)
    assert continue_texts(model, TEXTS, **options) == expected


def test_a_run_without_memory_gives_advice_and_resumes_with_other_options(
    causal_folder, quick, tmp_path, monkeypatch
):
    options = quick | {"out": tmp_path, "steps": 2, "max_damage": float("inf")}
    with monkeypatch.context() as patch:
        patch.setattr("evenhand._backends.loading._gives_its_own_logits", lambda _: True)
        scarce(patch, 0, learning=True)
        with pytest.raises(RunError, match=r"Memory ran out at step 1.*--resume"):
            evenhand.debias(causal_folder, **options, precision="fp32")
    assert load_file(tmp_path / "checkpoint/state.safetensors")
    economy = {"precision": "bf16", "micro_batch": 256, "gradient_checkpointing": True}
    training = evenhand.debias(causal_folder, **options, **economy, resume=True).training
    assert (training.steps, training.precision) == (2, "bf16")


@pytest.mark.parametrize(
    ("option", "message"),
    [({"micro_batch": 0}, "equal to 1"), ({"precision": "fp16"}, "Choose from: auto, bf16, fp32")],
)
def test_a_bad_option_is_refused(option, message, causal_folder, tmp_path):
    with pytest.raises(InputError, match=message):
        evenhand.debias(causal_folder, out=tmp_path, **option)
