import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import peft
import pytest
import torch
import transformers
from tiny import make_tiny, save_tiny

from evenhand import InputError
from evenhand._backends import load_model, wrap_model


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        answers = {"gated": (403, "GatedRepo"), "unknown": (404, "RepoNotFound")}
        status, code = next((a for name, a in answers.items() if name in self.path), (403, None))
        self.send_response(status)
        if code:
            self.send_header("X-Error-Code", code)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


def test_the_hubs_refusals_are_told_apart(tmp_path):
    # The hub's address is read on import, so this takes a process of its own.
    script = """
from evenhand._backends import load_model
for name in ("org/gated", "org/unknown", "org/forbidden", "no/such/folder"):
    try:
        load_model(name)
    except ValueError as error:
        print(error)
"""
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        environment = os.environ | hub | {"HF_HUB_OFFLINE": "0", "NO_PROXY": "127.0.0.1"}
        done = subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, text=True
        )
        server.shutdown()
    gated, unknown, forbidden, path = done.stdout.splitlines()
    assert "is gated" in gated
    assert "HTTP 404" in unknown
    assert "HTTP 403" in forbidden
    assert "no folder" in path


def test_an_encoder_decoder_is_unsupported(tmp_path):
    transformers.WhisperConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="unsupported architecture, whisper"):
        load_model(str(tmp_path))


def test_a_classifier_is_not_given_a_random_head(tmp_path):
    network, tokenizer = make_tiny("bert")
    classifier = transformers.BertForSequenceClassification(network.config)
    with pytest.raises(InputError, match="no language-model head"):
        wrap_model(classifier, tokenizer)
    classifier.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="lacks weights"):
        load_model(str(tmp_path))


@pytest.mark.parametrize("damage", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_file_is_bad_input(damage, tmp_path):
    path = save_tiny("gpt2", tmp_path) / damage
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="Cannot load"):
        load_model(str(tmp_path))


def test_remote_code_needs_consent(tmp_path):
    config = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="--trust-remote-code"):
        load_model(str(tmp_path))


def test_a_peft_model_in_memory_is_scored_with_its_adapter_and_keeps_it():
    network, tokenizer = make_tiny("llama")
    adapted = peft.get_peft_model(network, peft.LoraConfig(init_lora_weights=False))
    ids = torch.tensor([[5, 6, 7]])
    expected = adapted(input_ids=ids).logits
    assert torch.allclose(wrap_model(adapted, tokenizer).network(ids).logits, expected, atol=1e-5)
    assert torch.equal(adapted(input_ids=ids).logits, expected)
