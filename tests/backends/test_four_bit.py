"""A run on a model in 4 bits says so, and what it exports is the model that it scored."""

import re

import pytest
import torch
import transformers
from tiny import save_tiny

import evenhand
from evenhand import InputError
from evenhand._backends import load_model
from evenhand._backends.four_bit import settle, unpacked
from evenhand._report import warnings

pytest.importorskip("bitsandbytes", reason="needs the 4bit extra")
IDS = torch.tensor([[5, 80, 31, 7, 64, 12]])


def logits(network):
    return network(input_ids=IDS.to(network.device)).logits.detach().cpu()


@pytest.fixture(scope="module")
def packed_run(causal_folder, quick, tmp_path_factory):
    out = tmp_path_factory.mktemp("packed")
    options = quick | {"steps": 3, "max_damage": float("inf"), "settings": {"rate": 0.02}}
    return out, evenhand.debias(causal_folder, out=out, **options, load_in_4bit=True)


@pytest.mark.parametrize("architecture", ["llama", "bert"])
def test_scores_and_gradients_are_those_of_the_rounded_weights(architecture, tmp_path):
    folder = str(save_tiny(architecture, tmp_path))
    packed, exact = load_model(folder, load_in_4bit=True), load_model(folder)
    assert packed.info.parameters == exact.info.parameters
    assert packed.info.fingerprint != exact.info.fingerprint
    found = []
    for model in packed, unpacked(packed), exact:
        inputs = model.network.get_input_embeddings()(IDS.to(model.device)).requires_grad_()
        output = model.network(inputs_embeds=inputs).logits
        found.append(torch.cat([output, *torch.autograd.grad(output.square().sum(), inputs)], -1))
    assert torch.allclose(found[0], found[1], atol=1e-3)
    assert not torch.allclose(found[0], found[2], atol=1e-2)


def test_the_record_says_so_and_an_audit_repeats_it(packed_run, quick):
    out, record = packed_run
    assert record.model.quantised == record.base.quantised == "nf4"
    assert any("4 bits" in line for line in warnings(record))
    assert all(score.value != score.base for score in record.scores)
    assert evenhand.audit(out, data=quick["data"]).scores == record.scores


def test_both_exports_predict_as_the_run_does(packed_run, causal_folder, tmp_path):
    out, _ = packed_run
    expected = logits(evenhand.load(out).model)
    merged = evenhand.export(out, out=tmp_path / "merged")
    assert "quantization" not in (merged / "config.json").read_text()
    plain = transformers.AutoModelForCausalLM.from_pretrained(merged)
    assert torch.allclose(logits(plain), expected, atol=1e-3)

    adapter = evenhand.export(out, out=tmp_path / "peft", format="peft")
    lines = re.search(r"```python(.*?)```", (adapter / "README.md").read_text(), re.DOTALL)[1]
    lines = lines.replace("path/to/this/model", adapter.as_posix())
    exec(lines.replace("path/to/the/base/model", causal_folder.as_posix()), names := {})
    # On some processors bitsandbytes has a bfloat16 kernel, which takes no matrix this narrow.
    assert torch.allclose(logits(settle(names["model"]).train(False)), expected, atol=1e-3)


def test_what_needs_float32_weights_is_refused(packed_run, causal_folder, quick, tmp_path):
    with pytest.raises(InputError, match="a full fine-tune needs float32"):
        evenhand.debias(causal_folder, out=tmp_path, **quick, adapter="full", load_in_4bit=True)
    with pytest.raises(InputError, match="a second adapter needs float32"):
        evenhand.debias(packed_run[0], out=tmp_path, **quick)
