"""A model that cannot fit is refused at once, and one that can keeps its passes small."""

import pytest
import torch
import transformers
from tiny import make_tiny, tokenizer

import evenhand
from evenhand._backends import fitting, generation, recomputing, wrap_model
from evenhand._backends.lora import attach_lora
from evenhand._training import gradients

LLAMA_8B = {"hidden_size": 4096, "intermediate_size": 14336, "num_key_value_heads": 8}
TEXTS = [(5, 80, 31, 7, 64, 12), (9, 8, 7)]


@pytest.fixture
def half():
    network, words = make_tiny("llama")
    return wrap_model(network.bfloat16(), words)


@pytest.mark.parametrize(
    ("memory", "message"),
    [
        (16, r"needs about 19\.9 GB .* there is 16\.0 GB\. With --load-in-4bit it needs 8\.3 GB"),
        (8, "Use a smaller model"),
        (24, "Cannot load"),  # it would fit, but this folder has no weights
    ],
)
def test_the_configuration_alone_decides_a_refusal(memory, message, tmp_path, monkeypatch):
    transformers.LlamaConfig(**LLAMA_8B, vocab_size=128_256).save_pretrained(tmp_path)
    tokenizer("causal").save_pretrained(tmp_path)
    machine = fitting.psutil.virtual_memory()._replace(total=memory * fitting.GB)
    monkeypatch.setattr(fitting.psutil, "virtual_memory", lambda: machine)
    with pytest.raises(evenhand.InputError, match=message):
        evenhand.load(tmp_path, device="cpu")


def test_the_estimate_of_a_block_is_near_what_it_keeps():
    network, words = make_tiny("llama", hidden_size=128, intermediate_size=448, head_dim=64)
    model, kept = attach_lora(wrap_model(network.bfloat16(), words), rank=2, seed=0), {}

    def keep(tensor):
        if type(tensor) is torch.Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        states = model.features([tuple(range(5, 45))], [range(40)])
    each = sum(kept.values()) / len(states) / network.config.num_hidden_layers
    assert 0.9 * each < fitting.activation_bytes(model) < 1.4 * each


def test_only_the_blocks_past_the_allowance_run_twice(half, monkeypatch):
    again, recomputed, found = [], recomputing.recomputed, []
    monkeypatch.setattr(recomputing, "recomputed", lambda *a: again.append(1) or recomputed(*a))
    for blocks, expected in (9, 0), (1.5, 1), (0.5, 2):
        model = attach_lora(half, rank=2, seed=0)
        allowance = blocks * 9 * fitting.activation_bytes(model) + gradients.LOSS_BYTES
        monkeypatch.setattr(gradients, "pass_allowance", lambda _, allowance=allowance: allowance)
        again.clear()
        gradients.Gradients(model).of(lambda m=model: (m.features(TEXTS, [[5], [2]]).sum(), {}))
        assert len(again) == expected
        found.append([w.grad for w in model.network.parameters() if w.requires_grad])
    torch.testing.assert_close(found[1:], found[:1] * 2)


def test_texts_are_the_same_when_few_are_written_at_once(half, monkeypatch):
    def write():
        prompts = ["the nurse said", "a pilot"] * 3
        return generation.continue_texts(half, prompts, tokens=5, temperature=1.0, seed=0)

    expected, rows = write(), set()
    monkeypatch.setattr(generation, "pass_allowance", lambda m: 20 * fitting.cache_bytes(m))
    half.head.register_forward_hook(lambda _, __, logits: rows.add(len(logits)))
    assert write() == expected and rows == {2}
