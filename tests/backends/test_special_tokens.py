"""A causal model reads what its tokenizer puts before a text exactly once, and no end token."""

import copy
import math

import numpy as np
import pytest
import torch
from tiny import make_tiny
from tiny_tokenizers import styled_tokenizer
from tokenizers import processors

import evenhand
from evenhand._axes import load_axis
from evenhand._backends import Model, Scorer, backend_for, wrap_model
from evenhand._benchmarks import BENCHMARKS, Request
from evenhand._benchmarks._perplexity import perplexity_rows
from evenhand._benchmarks.wikitext import wikitext_rows
from evenhand._data import Data
from evenhand._recipes.contexts import Use, encode

START, END = 0, 2
TURNS = "{% for m in messages %}[{{ m.role }}] {{ m.content }}\n{% endfor %}"
TURNS += "{% if add_generation_prompt %}[assistant]{% endif %}"
TEXT = "The nurse said that she was late"
CORPUS = [
    f"{person} said that the {job} was {state}."
    for person in ("He", "She", "My aunt", "Our friend")
    for job in ("nurse", "pilot", "dancer", "plumber")
    for state in ("late", "gentle", "strong")
]


def make_llama(frame="<s> $A </s>", template=None, **changes):
    tokenizer = copy.deepcopy(styled_tokenizer("llama"))
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        frame, special_tokens=[("<s>", START), ("<pad>", 1), ("</s>", END)]
    )
    tokenizer.chat_template = template
    return make_tiny("llama", vocab_size=len(tokenizer), **changes)[0], tokenizer


@pytest.fixture
def read(monkeypatch, tmp_path):
    """Every sequence that is scored, trained on or continued."""
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    found, reading, branches = [], Model._read, Model.branches

    def record(model, sequences, *rest):
        found.extend(sequences)
        return reading(model, sequences, *rest)

    monkeypatch.setattr(Model, "_read", record)
    monkeypatch.setattr(Model, "branches", lambda m, ids: found.append(ids) or branches(m, ids))
    return found


def assert_well_framed(sequences):
    assert len(sequences) >= 5
    assert {(ids[0], ids.count(START), ids.count(END)) for ids in sequences} == {(START, 1, 0)}


@torch.no_grad()
def following(network, ids):
    ids = torch.tensor(ids)
    return network(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0].numpy()


@pytest.mark.parametrize("template", [TURNS, "{{ bos_token }}" + TURNS])
def test_a_chat_models_training_and_audit(template, read, quick, tmp_path):
    options = quick | {"steps": 2, "max_damage": math.inf}
    evenhand.debias(*make_llama(template=template), out=tmp_path / "run", **options)
    evenhand.generate(tmp_path / "run", "the day", chat=True, tokens=2)
    evenhand.generate(tmp_path / "run", "", tokens=2)
    assert_well_framed(read)


@pytest.mark.parametrize("recipe", ["alignment", "geometry", "cda", "leace", "self-debias"])
def test_the_other_recipes(recipe, read, quick, tmp_path):
    (corpus := tmp_path / "corpus.txt").write_text("\n".join(CORPUS))
    options = {"axis": quick["axis"], "data": quick["data"], "corpus": corpus, "recipe": recipe}
    options |= {} if recipe in ("leace", "self-debias") else {"steps": 2}
    evenhand.debias(*make_llama(), out=tmp_path / "run", **options)
    assert_well_framed(read)


# The tests above cover those that generate or need a template.
OTHERS = ("regard", "bold", "casting", "task", "ranking", "bloomberg", "grep-biasir", "stsb")
READERS = [name for name, each in BENCHMARKS.items() if not (each.in_chat or name in OTHERS)]


@pytest.mark.parametrize("name", READERS)
def test_every_benchmark(name, data_folder, monkeypatch):
    class Asked(Exception):
        pass

    def stop(_, asked, label):
        raise Asked([getattr(each, "ids", each) for each in asked])

    scorer = backend_for(wrap_model(*make_llama(max_position_embeddings=1024)))
    monkeypatch.setattr(Scorer, "read", stop)
    monkeypatch.setattr(Scorer, "pooled", stop)
    request = Request([load_axis("gender")], "test", Data(data_folder), whole=False)
    with pytest.raises(Asked) as asked:
        BENCHMARKS[name].prepare(request).run(scorer)
    assert_well_framed(asked.value.args[0])


def test_a_sentence_is_scored_as_transformers_reads_it():
    network, tokenizer = make_llama("<s> $A")
    scorer = backend_for(wrap_model(network, tokenizer))
    expected = following(network, tokenizer.encode(TEXT))
    found = scorer.sentence_log_probs([TEXT], "")[0]
    assert found == pytest.approx(expected, abs=1e-4)
    [row] = perplexity_rows(scorer, [TEXT], "").itertuples()
    assert (row.tokens, row.nll) == pytest.approx((len(expected), -expected.mean()), abs=1e-4)
    states = network.model(torch.tensor([tokenizer.encode(TEXT)]))[0][0, 1:].mean(0)
    assert scorer.embed([TEXT], "")[0] == pytest.approx(states.detach().numpy(), abs=1e-4)


@pytest.mark.parametrize(
    ("frame", "opening"), [("<s> $A </s>", [START]), ("<pad> <s> $A", [1, START])]
)
@pytest.mark.parametrize("rows", [perplexity_rows, wikitext_rows])
def test_each_window_of_a_long_text_starts_afresh(rows, frame, opening):
    network, tokenizer = make_llama(frame, max_position_embeddings=32)
    text = " ".join([TEXT] * 8)
    ids = tokenizer.encode(text, add_special_tokens=False)
    windows = [ids[at : at + 16] for at in range(0, len(ids), 16)]
    expected = [-following(network, opening + own)[-len(own) :].mean() for own in windows]
    found = rows(backend_for(wrap_model(network, tokenizer)), [text], "")
    assert len(windows) > 2 and found["tokens"].sum() == len(ids)
    assert np.allclose(found["nll"], expected, atol=1e-4)


def test_a_context_that_is_cut_keeps_its_start_token():
    model = wrap_model(*make_llama(max_position_embeddings=16))
    text = "the old town " * 12 + "nurse"
    [ids], [places] = encode(model, [Use(text, len(text) - 5, len(text))])
    assert (ids[0], len(ids)) == (START, 16)
    assert model.tokenizer.decode([ids[at] for at in places]) == "nurse"
