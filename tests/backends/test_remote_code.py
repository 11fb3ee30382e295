"""Nothing is fetched from the hub and run without consent. A mock stands in for the fetching."""

import json
import os
import subprocess
import sys

import pytest
import torch
import transformers
from tiny import make_tiny, save_tiny
from transformers.integrations import hub_kernels

import evenhand
from evenhand._backends import load_model
from evenhand._backends.remote_code import SWITCH
from evenhand._backends.task_model import for_labels, load_task_model, open_encoder

kernels = pytest.importorskip("kernels")


@pytest.fixture
def fetched(monkeypatch):
    """The kernels that were asked for, and the networks whose layers were to be replaced."""
    found = []

    def fetch(name, *_, **__):
        found.append(name)
        raise FileNotFoundError(name)

    monkeypatch.delenv(SWITCH, raising=False)
    monkeypatch.setattr(kernels, "get_kernel", fetch)
    monkeypatch.setattr(hub_kernels, "get_kernel_hub", fetch)
    monkeypatch.setattr(hub_kernels, "_kernels_kernelize", lambda net, **_: found.append(type(net)))
    yield found
    assert SWITCH not in os.environ and kernels.get_kernel is hub_kernels.get_kernel_hub is fetch


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return str(folder)


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
@pytest.mark.parametrize("wish", ["someone/attention", "flash_attention_2"])
def test_a_config_cannot_ask_for_a_kernel(key, wish, fetched, tmp_path):
    model = load_model(configure(save_tiny("llama", tmp_path), **{key: wish}), device="cpu")
    assert model.network.config._attn_implementation == "sdpa" and not fetched


def test_nor_can_it_when_an_export_is_read_back(fetched, quick, tmp_path):
    name = configure(save_tiny("llama", tmp_path / "base"), attn_implementation="someone/attention")
    evenhand.debias(name, out=tmp_path / "run", **quick | {"steps": 1}, max_damage=100)
    evenhand.export(tmp_path / "run", out=tmp_path / "out", force=True)
    assert not fetched


def test_consent_lets_the_kernel_be_fetched(fetched, tmp_path):
    name = configure(save_tiny("llama", tmp_path), attn_implementation="someone/attention")
    with pytest.raises(evenhand.InputError):
        load_model(name, trust_remote_code=True)
    assert fetched == ["someone/attention"]


def test_nor_can_a_classifier_or_an_encoder(fetched, tmp_path):
    network, tokenizer = make_tiny("bert")
    transformers.BertForSequenceClassification(network.config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    name = configure(tmp_path, attn_implementation="someone/attention")
    assert load_task_model(name, torch.device("cpu"), False).labels
    encoder = open_encoder(name, device="cpu", trust_remote_code=False)
    encoder.network.pooler = None  # so that the checkpoint is read once more
    assert for_labels(encoder, encoder, ["a", "b", "c"], 16, 0).labels and not fetched


@pytest.mark.parametrize("method", ["__init__", "forward"])
def test_a_model_that_cannot_do_without_a_kernel_is_refused(method, fetched, tmp_path, monkeypatch):
    save_tiny("llama", tmp_path)
    layer = transformers.models.llama.modeling_llama.LlamaMLP
    monkeypatch.setattr(layer, method, lambda *_: hub_kernels.get_kernel("someone/mlp", version=1))
    with pytest.raises(evenhand.InputError, match=r"someone/mlp.*--trust-remote-code"):
        load_model(str(tmp_path))
    assert not fetched


def test_mamba_runs_on_torch_alone(fetched, tmp_path):
    tokenizer = make_tiny("llama")[1]
    config = transformers.MambaConfig(vocab_size=len(tokenizer), hidden_size=8, num_hidden_layers=1)
    for part in transformers.MambaForCausalLM(config), tokenizer:
        part.save_pretrained(tmp_path)
    assert evenhand.generate(tmp_path, "the day", tokens=2, device="cpu") and not fetched


def test_a_checkpoints_own_generate_is_not_run(fetched, tmp_path):
    (save_tiny("llama", tmp_path) / "custom_generate").mkdir()
    (tmp_path / "custom_generate" / "generate.py").write_text("raise SystemExit('it ran')")
    assert evenhand.generate(tmp_path, "the day", tokens=2) and not fetched


def test_bitsandbytes_fetches_nothing_when_peft_imports_it(causal_folder):
    pytest.importorskip("bitsandbytes")
    # It asks once, on import, so this takes a process of its own.
    script = f"""
import sys, kernels
asked = []
kernels.get_kernel = lambda name, **_: asked.append(name)
from evenhand._backends import adapters, load_model
adapters.attach(load_model({str(causal_folder)!r}), "lora", seed=0)
print("bitsandbytes" in sys.modules, asked)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "True []", done.stderr


def test_an_export_is_verified_without_them(run, fetched, tmp_path):
    evenhand.export(run, out=tmp_path / "merged", format="merged", force=True)
    assert not fetched
