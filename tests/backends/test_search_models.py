"""Embedders and rerankers: recognising them, and computing what sentence-transformers does."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from tiny import TEXTS, save_classifier
from tiny_search import save_embedder, save_reranker

import evenhand
from evenhand import InputError
from evenhand._backends import backend_for, hub, searching
from evenhand._backends.adapters import attach
from evenhand._backends.search_files import search_use
from evenhand._backends.search_loading import load_search_model, wrap_search_model
from evenhand._backends.search_model import SearchModel

MIXED = [*TEXTS[:9], "a", "the old town " * 60, TEXTS[0], " ".join(TEXTS[:8])]
PROMPTS = {"query": "the day of ", "document": "my town "}
CLOSE = {"atol": 2e-6, "rtol": 1e-5}


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return save_embedder(tmp_path_factory.mktemp("embedder"), dense=8, prompts=PROMPTS)


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    return save_reranker(tmp_path_factory.mktemp("reranker"))


def edited(folder, to, name, change):
    path = shutil.copytree(folder, to, dirs_exist_ok=True) / name
    path.write_text(json.dumps(change(json.loads(path.read_bytes()))))
    return str(to)


@pytest.mark.parametrize(
    "architecture, options",
    [
        ("bert", {"dense": 8, "prompts": PROMPTS, "default_prompt_name": "query"}),
        ("roberta", {"pooling": "cls", "truncate_dim": 5, "similarity_fn_name": "dot"}),
        ("llama", {"pooling": "lasttoken", "similarity_fn_name": "euclidean"}),
    ],
)
def test_vectors_and_similarities_are_those_of_sentence_transformers(
    architecture, options, tmp_path
):
    theirs = SentenceTransformer(str(save_embedder(tmp_path, architecture, **options)))
    if architecture == "llama":
        theirs.tokenizer.padding_side = "left"
        theirs.save(str(tmp_path), create_model_card=False)
    ours = backend_for(load_search_model(str(tmp_path)))
    plain = theirs.encode(MIXED)
    np.testing.assert_allclose(ours.embed(MIXED, ""), plain, **CLOSE)
    expected = theirs.similarity(theirs.encode_query(TEXTS[:2]), theirs.encode_document(MIXED))
    np.testing.assert_allclose(ours.relevance(TEXTS[:2], MIXED, ""), expected, atol=1e-3)
    pairs = list(zip(MIXED[1:], MIXED, strict=False))
    expected = theirs.similarity_pairwise(plain[1:], plain[:-1])
    np.testing.assert_allclose(ours.similarities(pairs, ""), expected, atol=1e-5)


def test_a_reranker_gives_the_logit_of_a_cross_encoder(reranker):
    pairs = [(query, text) for query in TEXTS[:2] for text in MIXED]
    expected = CrossEncoder(str(reranker)).predict(pairs, activation_fn=torch.nn.Identity())
    found = backend_for(load_search_model(str(reranker))).relevance(TEXTS[:2], MIXED, "")
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-4)


@pytest.mark.parametrize("query", ["the nurse", "the nurse " * 200])
def test_reads_ends_where_the_text_stops_to_matter(embedder, reranker, query):
    text = "the old town " * 150
    for folder in embedder, reranker:
        backend = backend_for(load_search_model(str(folder)))
        end = backend.reads(query, text)
        before, after = (
            text[:at] + " man" + text[at + 4 :] for at in (text.rfind(" ", 0, end), end)
        )
        same, other, unread = backend.relevance([query], [text, before, after], "")[0]
        assert abs(unread - same) < 1e-6 < abs(other - same)
        assert backend.reads(query, "the old town ") == 13
        backend.model.tokenizer.truncation_side = "left"
        assert backend.reads(query, text) == 0


def test_only_the_blocks_train_in_bfloat16(reranker):
    model = attach(load_search_model(str(reranker)), "lora", seed=0, bf16=True)
    logits = model.logits_of([("the nurse", text) for text in TEXTS])
    assert (logits != logits.bfloat16()).all()
    logits.sum().backward()
    assert any(w.grad.any() for w in model.network.parameters() if w.requires_grad)


def test_results_are_cached_in_pieces_and_apart_for_each_prompt(embedder, monkeypatch):
    monkeypatch.setattr(searching, "SAVED", 10)
    texts, asked, vectors = [f"{text} cached" for text in TEXTS[:30]], [], SearchModel.vectors

    def interrupted(self, part, role):
        asked.append(len(part))
        if len(asked) == 3:
            raise KeyboardInterrupt
        return vectors(self, part, role)

    monkeypatch.setattr(SearchModel, "vectors", interrupted)
    model = load_search_model(str(embedder))
    with pytest.raises(KeyboardInterrupt):
        backend_for(model).embed(texts, "", "query")
    found = backend_for(model).embed(texts, "", "query")
    assert asked == [10] * 4
    other = backend_for(model.prompted({"query": ""})).embed(texts, "", "query")
    np.testing.assert_allclose(found, model.modules.encode_query(texts), **CLOSE)
    np.testing.assert_allclose(other, model.modules.encode(texts), **CLOSE)


def test_models_are_told_apart_by_their_files(embedder, reranker, masked_folder, tmp_path):
    classifier = save_classifier(tmp_path, ["no", "yes"])
    found = [search_use(str(each)) for each in (embedder, reranker, masked_folder, classifier)]
    assert found == ["embedder", "reranker", None, None]
    with pytest.raises(InputError, match="gives a number or several labels"):
        evenhand.audit(reranker, task=[{"text": "he is late"}])


def test_a_hub_that_cannot_be_reached_is_asked_once_and_without_waiting(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(hub, "file_exists", unreachable)
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_, **__: pytest.fail("it would retry"))
    assert not hub.holds("someone/model", "modules.json", "0" * 40)


@pytest.mark.parametrize(
    "name, change, message",
    [
        (
            "modules.json",
            lambda m: [m[0] | {"type": "a.StaticEmbedding"}],
            "StaticEmbedding module",
        ),
        ("modules.json", lambda m: [m[0] | {"type": "a.Router"}, *m[1:]], "Router module"),
        ("modules.json", lambda m: m[:1], "no pooling"),
        ("modules.json", lambda m: [m[0], m[1] | {"path": "../x"}], "outside its folder"),
        ("modules.json", lambda m: [m[0], m[1] | {"type": "own.Pooling"}], "trust-remote-code"),
        ("modules.json", lambda m: {"broken": m}, "Cannot load"),
        ("config_sentence_transformers.json", lambda c: {"model_type": "SparseEncoder"}, "Sparse"),
        ("config.json", lambda c: c | {"model_type": "own", "auto_map": {}}, "trust-remote-code"),
    ],
)
def test_what_cannot_be_trained_or_trusted_is_refused(embedder, tmp_path, name, change, message):
    with pytest.raises(InputError, match=message):
        evenhand.load(edited(embedder, tmp_path, name, change))


def test_random_weights_are_refused_but_an_unused_pooler_is_not(embedder, reranker, tmp_path):
    def without(folder, part):
        path = shutil.copytree(folder, tmp_path / part) / "model.safetensors"
        save_file({k: v for k, v in load_file(path).items() if part not in k}, path)
        return str(path.parent)

    with pytest.raises(InputError, match="lacks classifier"):
        load_search_model(without(reranker, "classifier"))
    with pytest.raises(InputError, match=r"lacks encoder\.layer\.1"):
        load_search_model(without(embedder, "layer.1"))
    folder = without(embedder, "pooler")
    assert len({load_search_model(folder).info.fingerprint for _ in range(2)}) == 1


def test_prompts_come_from_the_settings_or_else_from_the_card(embedder, tmp_path):
    def prompts(declared, card=""):
        name = "config_sentence_transformers.json"
        folder = edited(embedder, tmp_path, name, lambda c: c | {"prompts": declared})
        (tmp_path / "README.md").write_text(card)
        return list(load_search_model(folder).info.prompts.values())

    card = 'Each input text should start with "query: " or "passage: ".'
    assert prompts({}, card) == ["query: ", "passage: "]
    assert prompts({}, "A query: what is a passage: ?") == ["", ""]
    assert prompts({"query": "q ", "passage": "p "}, card) == ["q ", "p "]


def test_adapters_load_from_memory_and_from_both_kinds_of_folder(embedder, tmp_path):
    theirs = SentenceTransformer(str(embedder))
    config = peft.LoraConfig(target_modules=["query", "value"], init_lora_weights=False)
    theirs.add_adapter(config)
    expected = theirs.encode(MIXED)
    assert abs(expected - SentenceTransformer(str(embedder)).encode(MIXED)).max() > 1e-3
    theirs.save(str(tmp_path / "whole"), create_model_card=False)
    theirs[0].model.save_pretrained(tmp_path / "bare")
    saved = [load_search_model(str(tmp_path / name)) for name in ("whole", "bare")]
    for model in wrap_search_model(theirs), *saved:
        np.testing.assert_allclose(backend_for(model).embed(MIXED, ""), expected, **CLOSE)
    np.testing.assert_array_equal(theirs.encode(MIXED), expected)
    assert any(weight.requires_grad for weight in theirs.parameters())
