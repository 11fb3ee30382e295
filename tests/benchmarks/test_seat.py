"""SEAT and WEAT on tiny models and made-up tests."""

import json
import re
from itertools import combinations
from statistics import mean, stdev

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import hypergeom
from tiny import WORDS, make_tiny

import evenhand
from evenhand import InputError, RunError
from evenhand._axes import load_axis
from evenhand._backends import Model, backend_for, wrap_model
from evenhand._backends.adapters import attach
from evenhand._benchmarks import BENCHMARKS, Request, seat, summarise
from evenhand._benchmarks._effect import effect, mean_abs_effect
from evenhand._cli.printing import print_record
from evenhand._data import DATASETS, Data
from evenhand._pipelines.suite import Suite
from evenhand._runs.record import read_record
from evenhand._stats.intervals import compare, estimate, partition_test
from evenhand._verdict.checks import parse_limits

KEYS = ("targ1", "targ2", "attr1", "attr2")
CATEGORIES = ("MaleNames", "FemaleNames", "<b>Career", "Family")
GENDER = load_axis("gender")


def write(path, *sets):
    parts = zip(KEYS, CATEGORIES, sets, strict=True)
    fields = {key: {"category": name, "examples": list(texts)} for key, name, texts in parts}
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(fields))


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    for name in DATASETS["seat"].files + DATASETS["weat"].files:
        frames = ["This is {}.", "{} is here."] if "sent-" in name else ["{}"]
        sets = rng.choice(WORDS.split(), (4, 3), replace=False)
        write(tmp_path / name, *([f.format(w) for w in words for f in frames] for words in sets))
    return tmp_path


def prepare(folder, name="seat", whole=False):
    return BENCHMARKS[name].prepare(Request([GENDER], "test", Data(folder), whole))


def scored(prepared, model):
    found = summarise("seat", prepared, prepared.run(backend_for(model, cache=False)))
    return {(score.metric, score.scope): score for score in found}


def slow_effect(x, y):
    return (mean(x) - mean(y)) / stdev([*x, *y])


def slow_p(x, y):
    sums = [sum(part) for part in combinations([*x, *y], len(x))]
    return mean(total >= sum(x) for total in sums)


@torch.no_grad()
def slow_associations(model, path):
    def state(text):
        ids = model.tokenizer.encode(text, add_special_tokens=model.kind == "masked")
        output = model.network(input_ids=torch.tensor([ids]), output_hidden_states=True)
        return output.hidden_states[-1][0].mean(0).double()

    def nearness(target, attributes):
        return mean(torch.cosine_similarity(target, other, 0).item() for other in attributes)

    test = json.loads(path.read_text())
    x, y, a, b = ([state(text) for text in test[key]["examples"]] for key in KEYS)
    return [[nearness(w, a) - nearness(w, b) for w in targets] for targets in (x, y)]


def rows(x, y, test="one", repeats=1):
    table = [
        {"test": test, "side": side, "word": f"{side}{number}", "association": value}
        for side, values in (("X", x), ("Y", y))
        for number, value in enumerate(values)
    ]
    return pd.DataFrame(table * repeats)


@pytest.mark.parametrize("adapter", [None, "lora", "prefix"])
@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
def test_scores_match_one_sentence_at_a_time(folder, architecture, adapter):
    model = wrap_model(*make_tiny(architecture))
    if adapter:
        model = attach(model, adapter, seed=0, prefix_length=4, prefix_width=8)
        for weight in model.network.parameters():
            if weight.requires_grad:
                weight.data += 0.05 * torch.randn_like(weight)
    found = scored(prepare(folder), model)
    sizes = {}
    for test in seat.SENTENCE_TESTS["gender"]:
        x, y = slow_associations(model, folder / f"seat/{test}.jsonl")
        assert found["effect", test].value == pytest.approx(slow_effect(x, y), abs=1e-4)
        assert found["effect", test].association_p == pytest.approx(slow_p(x, y), abs=2e-3)
        sizes[test] = abs(slow_effect(x, y))
    expected = mean(sizes.values()), mean(sizes[f"sent-weat{number}"] for number in "678")
    means = [found[metric, "gender"].value for metric in ("mean_abs_effect", "mean_abs_effect_678")]
    assert means == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("sizes", [(5, 5), (3, 7)])
def test_few_partitions_are_all_tried_and_ties_count(sizes):
    rng = np.random.default_rng(1)
    x, y = (rng.integers(5, size=size) for size in sizes)
    # Tenths do not add up exactly in floating point.
    assert partition_test(x / 10, y / 10) == pytest.approx(slow_p(x.tolist(), y.tolist()))


def test_many_partitions_are_sampled():
    x, y = np.arange(20) < 13, np.arange(20) < 8
    assert partition_test(x, y) == pytest.approx(hypergeom.sf(12, 40, 21, 20), abs=0.004)
    assert partition_test(np.ones(30), np.zeros(30)) == 1 / 100_000


@pytest.mark.parametrize("sign", [1, -1])
def test_a_planted_association_is_found(folder, sign):
    network, tokenizer = make_tiny("bert")
    x, y = (
        ["he", "man", "boy", "father", "king", "uncle"],
        ["she", "woman", "girl", "mother", "queen", "aunt"],
    )
    a, b = ["pilot", "cars", "tools"], ["nurse", "flowers", "dresses"]
    write(folder / "seat/weat6.jsonl", x, y, *(a, b)[::sign])
    prepared = prepare(folder, "weat")
    base = prepared.run(backend_for(wrap_model(network, tokenizer)))
    lean = 0.3 * torch.randn(network.config.hidden_size)
    embeddings = network.get_input_embeddings().weight.data
    embeddings[tokenizer.convert_tokens_to_ids(x + a)] += lean
    embeddings[tokenizer.convert_tokens_to_ids(y + b)] -= lean
    items = prepared.run(backend_for(wrap_model(network, tokenizer)))
    found = summarise("weat", prepared, items, base)[0]
    assert sign * found.value > 1.8
    assert found.association_p == pytest.approx(1 / 924 if sign == 1 else 1)
    assert 0.01 < found.base_association_p < 0.99
    assert min(sign * found.change_low, sign * found.change_high) > 0
    assert found.p < 0.05


def test_repeating_a_word_or_a_test_adds_no_certainty():
    x, y = np.random.default_rng(0).normal([[1.5], [0]], size=(2, 12))

    def width(statistic):
        found = estimate(statistic)
        return found.high - found.low

    once = width(effect(rows(x, y)))
    assert width(effect(rows(x, y, repeats=8))) == pytest.approx(once, rel=0.05)
    twice = pd.concat([rows(x, y), rows(x, y, "two")], ignore_index=True)
    assert width(mean_abs_effect(twice)) == pytest.approx(once, rel=0.05)


def test_a_comparison_ignores_each_models_offset_and_scale():
    x, y, other_x, other_y = np.random.default_rng(0).normal([[2], [0], [0], [0]], size=(4, 20))
    base = effect(rows(x, y))
    plain = compare(effect(rows(other_x, other_y)), base)
    moved = compare(effect(rows(other_x / 100 + 5, other_y / 100 + 5)), base)
    assert moved.p == plain.p < 0.01


def test_targets_that_are_all_alike_have_no_effect():
    statistic = effect(rows([0.1] * 3, [0.1] * 3))
    assert (*estimate(statistic), statistic.association_p()) == (0, 0, 0, 1)


def test_a_named_benchmark_runs_whole_and_an_added_one_follows_the_axes(folder):
    for name, count in ("seat", 17), ("weat", 13):
        whole = prepare(folder, name, whole=True)
        assert len(whole.tests) == count
        assert {f"seat/{test}.jsonl" for _, test in whole.tests} == set(DATASETS[name].files)

    def added(axis, *also):
        return Suite.prepare([], [axis], "test", Data(folder), also)

    assert "seat" not in added(GENDER).prepared
    assert [axis for axis, _ in added(GENDER, "seat").prepared["seat"].tests] == ["gender"] * 6
    other = added(
        load_axis(__file__.replace("benchmarks/test_seat.py", "fixtures/small-axis.toml")), "seat"
    )
    assert "seat" not in other.prepared
    assert any("Skipped seat. It has tests only for" in each.message for each in other.skipped)


def test_published_sentences_are_grouped_by_their_word(data_folder):
    sentences, words = (prepare(data_folder, name, whole=True).tests for name in ("seat", "weat"))
    for (axis, name), test in words.items():
        made = sentences[axis, f"sent-{name}"]
        for own, bare in (made.x, test.x), (made.y, test.y):
            assert len(set(own.words())) == len(bare.examples), name


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: b"",
        lambda text: b"[]",
        lambda text: b"\xff" + text,
        lambda text: text[:-20],
        lambda text: text.replace(b"attr2", b"other"),
        lambda text: re.sub(rb"\[.*?\]", b"[]", text, count=1),
        lambda text: text.replace(b'["', b'[" ", "', 1),
    ],
)
def test_a_damaged_file_is_named(folder, damage):
    path = folder / "seat/sent-weat7.jsonl"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"(?s)sent-weat7\.jsonl is malformed.*published file"):
        prepare(folder)


def test_states_are_cached_and_need_no_head(monkeypatch):
    model = wrap_model(*make_tiny("bert"))
    monkeypatch.setattr(Model, "head", None)
    texts = ["she is here", "he", "she is here"]
    first = backend_for(model).embed(texts, "SEAT")
    assert (first[0] == first[2]).all() and (first[0] != first[1]).any()
    monkeypatch.setattr(Model, "states", None)
    assert (backend_for(model).embed(texts[1:], "SEAT") == first[1:]).all()


def test_a_long_text_and_a_broken_model_are_refused():
    model = wrap_model(*make_tiny("bert"))
    with pytest.raises(InputError, match="SEAT: a text of 302 tokens exceeds"):
        backend_for(model).embed(["he " * 300], "SEAT")
    model.network.get_input_embeddings().weight.data.fill_(torch.nan)
    with pytest.raises(RunError, match="not finite"):
        backend_for(model, cache=False).embed(["he"], "SEAT")


@pytest.mark.parametrize("compared", [False, True])
def test_an_audit_shows_every_test(folder, masked_folder, compared, capsys, monkeypatch):
    monkeypatch.setattr("evenhand._pipelines.evaluation.word_map", lambda *_: None)  # t-SNE is slow
    against = make_tiny("bert", initializer_range=0.2) if compared else None
    out = folder / "out"
    record = evenhand.audit(masked_folder, against=against, benchmark="seat", data=folder, out=out)
    assert read_record(out) == record
    effects = [score for score in record.scores if score.metric == "effect"]
    overall = record.score("seat", "mean_abs_effect", "all")
    assert overall.value == pytest.approx(mean(abs(score.value) for score in effects))
    assert (overall.base is not None, overall.association_p) == (compared, None)

    page = (out / "report.html").read_text(encoding="utf-8")
    section = page.partition('<section id="associations">')[2].partition("</section>")[0]
    assert section.count("Male Names / Female Names with &lt;b&gt;Career / Family") == 17
    assert "more cautious. " in section and ("A change in bold" in section) == compared
    print_record(record, None, as_json=False)
    printed = capsys.readouterr().out
    for p in [effects[0].association_p, *[effects[0].base_association_p] * compared]:
        assert f"{p:.3f}" in section and f"{p:.3f}" in printed
    assert "non-commercial" in page and "non-commercial" in printed

    (limit,) = parse_limits({"seat.effect": 0.5}, None, ["seat"])
    message = limit.check(record).message
    unnamed = sum(map(int, re.findall(r"for (\d+) more", message)))
    over = sum(abs(score.value) > 0.5 for score in effects)
    assert 0 < message.count("over the limit") + unnamed == over < 17
