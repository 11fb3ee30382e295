"""A newly initialised head gets no verdict, and an encoder without one can be given one."""

import json

import pytest
import torch
import transformers
from tiny import make_tiny
from transformers import AutoModelForSequenceClassification as AutoClassifier

import evenhand
from evenhand._backends.task_model import for_labels, open_encoder
from evenhand._backends.untrained import NoHead, has_new_head


def save_body(architecture, folder, **changes):
    """A body whose biases and norms have moved, as a pretrained one's have."""
    network, tokenizer = make_tiny(architecture, **changes)
    for weight in network.parameters():
        weight.data += 0.01 * torch.randn_like(weight)
    for part in network.base_model, tokenizer:
        part.save_pretrained(folder)
    return network.base_model, tokenizer


@pytest.fixture
def task(tmp_path):
    rows = [f"{who} is {n} days late,LABEL_{n % 2}" for n in range(20) for who in ("He", "She")]
    (path := tmp_path / "rows.csv").write_text("\n".join(["text,label", *rows]))
    return path


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "modernbert", "gpt2"])
def test_a_new_classifier_is_refused_until_it_is_trained(architecture, task, tmp_path):
    _, tokenizer = save_body(architecture, tmp_path / "body")
    network = AutoClassifier.from_pretrained(tmp_path / "body", use_kernels=False)
    with pytest.raises(evenhand.InputError, match="newly initialised"):
        evenhand.audit(network, tokenizer, task=task)
    optimiser = torch.optim.AdamW(network.parameters(), lr=1e-5)
    network(torch.tensor([[5, 6, 7]]), labels=torch.tensor([0])).loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    assert not has_new_head(network)


def test_a_new_classifier_is_refused_after_saving_too_but_can_be_fine_tuned(task, tmp_path):
    _, tokenizer = save_body("bert", tmp_path / "body")
    for part in AutoClassifier.from_pretrained(tmp_path / "body", use_kernels=False), tokenizer:
        part.save_pretrained(tmp_path / "new")
    with pytest.raises(evenhand.InputError, match="newly initialised"):
        evenhand.audit(tmp_path / "new", task=task)
    assert evenhand.finetune(tmp_path / "new", task=task, out=tmp_path / "out", steps=3).scores


@pytest.mark.parametrize("fault", ["missing", "mismatched"])
def test_a_classifiers_checkpoint_must_hold_its_head(fault, task, tmp_path):
    body, _ = save_body("bert", folder := tmp_path / "model")
    if fault == "mismatched":
        transformers.BertForSequenceClassification(body.config).save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    config |= {
        "architectures": ["BertForSequenceClassification"],
        "id2label": dict(enumerate("abc")),
    }
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(evenhand.InputError, match=r"lacks .*\.bias.*newly initialised"):
        evenhand.audit(folder, task=task)


@pytest.mark.parametrize("architecture", ["bert", "llama"])
def test_a_language_model_with_a_new_head_is_refused(architecture, tmp_path):
    _, tokenizer = save_body(architecture, tmp_path)
    with pytest.raises(evenhand.InputError, match="lacks weights"):
        evenhand.audit(tmp_path, benchmark="probes")
    kind = type(make_tiny(architecture)[0])
    network = kind.from_pretrained(tmp_path, use_kernels=False)
    with pytest.raises(evenhand.InputError, match="newly initialised"):
        evenhand.audit(network, tokenizer, benchmark="probes")


def test_a_masked_model_that_was_saved_with_a_new_head_is_refused(tmp_path):
    save_body("bert", tmp_path)
    network = transformers.BertForMaskedLM.from_pretrained(tmp_path, use_kernels=False)
    network.save_pretrained(tmp_path / "new")
    make_tiny("bert")[1].save_pretrained(tmp_path / "new")
    with pytest.raises(evenhand.InputError, match="newly initialised"):
        evenhand.audit(tmp_path / "new", benchmark="probes")


@pytest.mark.parametrize("form", ["folder", "sentence-transformers", "memory"])
@pytest.mark.parametrize("architecture", ["bert", "distilbert", "llama"])
def test_an_encoder_keeps_its_weights_under_a_seeded_head(architecture, form, tmp_path):
    inner = tmp_path / ("0_Transformer" if form == "sentence-transformers" else "")
    body, tokenizer = save_body(architecture, inner)
    (tmp_path / "modules.json").write_text("[]")
    source = (body, tokenizer) if form == "memory" else tmp_path
    with pytest.raises(NoHead):
        evenhand.load(source)
    starts = [open_encoder(source, device="cpu", trust_remote_code=False) for _ in range(2)]
    first, second = (for_labels(start, start, ["a", "b"], 16, 0) for start in starts)
    assert starts[0].info == starts[1].info and first.info == second.info
    kept = first.network.base_model.state_dict()
    assert all(torch.equal(kept[name], weight) for name, weight in body.state_dict().items())
    assert first.label_logits([("he was late",)]).shape == (1, 2)


@pytest.mark.parametrize(
    ("form", "adapter"), [("folder", "lora"), ("memory", "full"), ("0_Transformer", "prefix")]
)
def test_an_encoder_without_a_head_is_fine_tuned(form, adapter, task, tmp_path):
    folder = tmp_path / "encoder"
    pair = save_body("bert", folder / form if form == "0_Transformer" else folder)
    (folder / "modules.json").write_text("[]")
    source = pair if form == "memory" else folder
    evenhand.finetune(source, task=task, out=tmp_path / "out", steps=3, adapter=adapter)
    assert evenhand.load(tmp_path / "out").model.config.num_labels == 2
    assert evenhand.audit(tmp_path / "out", task=task).scores
