"""A peft adapter is loaded with its own tokenizer, added tokens and chat template."""

import copy
import json
import math

import peft
import pytest
import torch
import transformers
from tiny import save_tiny, tokenizer

import evenhand
from evenhand import InputError
from evenhand._backends import load_model
from evenhand._backends.chat import asking
from evenhand._backends.loading import fingerprint, with_adapter
from evenhand._backends.saving import save_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # peft's, about the embeddings
TEMPLATE = "<user>{{ messages[0].content }}<bot>"
SIZE = len(tokenizer("causal"))
WAYS = {
    "resized": {},
    "modules to save": {"modules_to_save": ["embed_tokens", "lm_head"]},
    "trainable tokens": {"trainable_token_indices": [SIZE, SIZE + 1]},
    "lora on embeddings": {"target_modules": ["q_proj", "embed_tokens", "lm_head"]},
}


def save_adapter(folder, *, added=("<user>", "<bot>"), size=None, base=(), saving=(), **config):
    save_tiny("llama", folder / "base", **dict(base))
    network = transformers.AutoModelForCausalLM.from_pretrained(folder / "base", use_kernels=False)
    own = copy.deepcopy(tokenizer("causal"))
    own.add_tokens(list(added), special_tokens=True)
    own.chat_template = TEMPLATE
    network.resize_token_embeddings(size or len(own), mean_resizing=False)
    adapted = peft.get_peft_model(network, peft.LoraConfig(task_type="CAUSAL_LM", **config)).eval()
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained(folder / "adapter", **dict(saving))
    own.save_pretrained(folder / "adapter")
    return adapted, own


def assert_same(model, adapted, own):
    ids = torch.tensor([own.encode("<user>the day<bot> was")])
    assert model.tokens.encode(asking(model.tokenizer, "the day") + " was") == ids[0].tolist()
    found = model.logits(model.features([tuple(ids[0].tolist())], [range(ids.shape[1])]))
    assert torch.allclose(found, adapted(input_ids=ids).logits[0], atol=1e-4)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_added_tokens_predict_as_they_were_trained(way, tied, tmp_path):
    trained = save_adapter(tmp_path, base={"tie_word_embeddings": tied}, **WAYS[way])
    assert_same(model := load_model(str(tmp_path / "adapter")), *trained)
    save_model(model, tmp_path / "merged")
    assert_same(load_model(str(tmp_path / "merged")), *trained)


@pytest.mark.parametrize(("rows", "size"), [(SIZE, SIZE + 16), (SIZE + 16, SIZE + 2)])
def test_embeddings_may_be_padded_or_trimmed(rows, size, tmp_path):
    trained = save_adapter(tmp_path, base={"vocab_size": rows}, size=size)
    assert_same(load_model(str(tmp_path / "adapter")), *trained)


def test_trainable_tokens_need_no_saved_embeddings(tmp_path):
    options = {"base": {"tie_word_embeddings": True}, "saving": {"save_embedding_layers": False}}
    trained = save_adapter(tmp_path, **options, **WAYS["trainable tokens"])
    models = [load_model(str(tmp_path / "adapter")) for _ in range(2)]
    assert_same(models[0], *trained)
    assert models[0].info.fingerprint == models[1].info.fingerprint


def test_a_token_whose_embedding_was_not_saved_is_refused(tmp_path):
    save_adapter(tmp_path, saving={"save_embedding_layers": False})
    with pytest.raises(InputError, match="<user> but holds no embedding"):
        load_model(str(tmp_path / "adapter"))


def test_the_base_keeps_its_weights_and_its_tokenizer(tmp_path):
    adapted, own = save_adapter(tmp_path, added=())
    adapted.get_input_embeddings().weight.data += 1
    adapted.save_pretrained(tmp_path / "adapter", save_embedding_layers=True)
    base = load_model(str(tmp_path / "base"))
    assert_same(with_adapter(base, tmp_path / "adapter"), adapted, own)
    assert fingerprint(base.network) == base.info.fingerprint and not base.tokenizer.chat_template


@pytest.mark.parametrize("file", ["chat_template.jinja", "tokenizer_config.json"])
def test_a_template_may_come_without_a_vocabulary(file, tmp_path):
    trained = save_adapter(tmp_path, added=())
    for name in "tokenizer.json", "tokenizer_config.json", "chat_template.jinja":
        (tmp_path / "adapter" / name).unlink()
    text = json.dumps({"chat_template": TEMPLATE}) if file.endswith("json") else TEMPLATE
    (tmp_path / "adapter" / file).write_text(text)
    assert_same(load_model(str(tmp_path / "adapter")), *trained)


def test_text_is_not_recalled_for_the_same_weights_under_other_words(tmp_path):
    save_adapter(tmp_path, added=["<one>"])
    first = load_model(str(tmp_path / "adapter"))
    for path in (tmp_path / "adapter").glob("tokenizer*.json"):
        path.write_text(path.read_text().replace("<one>", "<two>"))
    second = load_model(str(tmp_path / "adapter"))
    assert first.info.fingerprint == second.info.fingerprint
    assert first.remembered("text", [SIZE], lambda: ["<one>"]) == ["<one>"]
    assert second.remembered("text", [SIZE], lambda: ["<two>"]) == ["<two>"]


def test_a_run_on_top_of_the_adapter_is_exported_with_its_tokens(quick, tmp_path):
    _, own = save_adapter(tmp_path, **WAYS["modules to save"], base={"tie_word_embeddings": True})
    options = quick | {"steps": 2, "max_damage": math.inf}
    record = evenhand.debias(tmp_path / "adapter", out=tmp_path / "run", **options)
    assert "decisions" in {score.benchmark for score in record.scores}
    evenhand.export(tmp_path / "run", out=tmp_path / "export", format="merged", force=True)
    assert_same(load_model(str(tmp_path / "export")), evenhand.load(tmp_path / "run").model, own)
