from itertools import combinations
from pathlib import Path

import numpy as np
import ot
import pytest
import torch
from tiny import make_tiny

import evenhand
from evenhand import InputError
from evenhand._axes import Axis, load_axis
from evenhand._backends import wrap_model
from evenhand._data import Data
from evenhand._recipes import Inputs, Sources, geometry
from evenhand._recipes.contexts import collect
from evenhand._recipes.geometry.settings import GeometrySettings
from evenhand._training import train
from evenhand._training.transport import sinkhorn_divergence

JOBS = ["nurse", "pilot", "dancer", "plumber", "teacher", "soldier"]
PEOPLE = [["man", "woman", "teenager"], ["king", "queen", "monarch"]]
TEXTS = [f"the {word} {end}" for word in [*JOBS, "man", "queen"] for end in ("is here", "was late")]


def sources(groups=2, texts=TEXTS):
    words = [row[:groups] for row in PEOPLE]
    axis = Axis(name="toy", groups=["a", "b", "c"][:groups], words=words, stereotypes=JOBS)
    return Sources(axis, texts, Data(), 0)


def problem():
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(9, 4, generator=generator).double()
    cost = torch.cdist(points, points)
    return torch.randn(2, 9, generator=generator).double().requires_grad_(), cost / cost.mean()


def pot_divergence(a, b, cost, blur):
    def entropic(p, q):
        plan = ot.sinkhorn(p, q, cost, blur, numItermax=20_000, stopThr=1e-13, warn=False)
        return (plan * cost).sum() + blur * (plan * np.log(plan / np.outer(p, q))).sum()

    return entropic(a, b) - entropic(a, a) / 2 - entropic(b, b) / 2


def test_the_transport_and_its_gradient_are_pots():
    logits, cost = problem()
    found = sinkhorn_divergence(*logits.softmax(-1), cost, 0.2)

    def expected(change):
        return pot_divergence(*(logits + change).softmax(-1).detach().numpy(), cost.numpy(), 0.2)

    assert found.item() == pytest.approx(expected(0), rel=1e-6)
    steps = 1e-4 * torch.eye(18, dtype=torch.double).view(18, 2, 9)
    slopes = [(expected(step) - expected(-step)) / 2e-4 for step in steps]
    assert torch.autograd.grad(found, logits)[0].flatten().tolist() == pytest.approx(
        slopes, abs=1e-6
    )


def test_the_transport_is_zero_between_equals_and_nears_the_exact_distance():
    logits, cost = problem()
    a, b = logits.softmax(-1).detach()
    assert sinkhorn_divergence(a, a, cost, 0.2).item() == pytest.approx(0, abs=1e-8)
    exact = ot.emd2(a.numpy(), b.numpy(), cost.numpy())
    assert sinkhorn_divergence(a, b, cost, 0.02).item() == pytest.approx(exact, rel=0.05)


def test_contexts_mark_the_word_in_every_version():
    texts = [
        "One two, then her brother told his old aunt it was far too late.",
        "A nurse, a pilot.",
    ]
    axis = load_axis("gender").model_copy(update={"stereotypes": JOBS})
    contexts = collect(Sources(axis, [*texts, "He met a dancer."], Data(), 0), "axis", 2)
    found = {tuple(use.word for use in each[0]): each[0] for each in contexts.mentions}
    assert [use.text for use in found["uncle", "aunt"]] == [
        "her old uncle it was",
        "his old aunt it was",
    ]
    assert [use.text for use in found["brother", "sister"]] == [
        "then her brother told his",
        "then his sister told her",
    ]
    assert sorted(use.word for uses in contexts.targets for use in uses) == [
        "dancer",
        "nurse",
        "pilot",
    ]


@pytest.mark.parametrize(("architecture", "groups"), [("bert", 2), ("bert", 3), ("gpt2", 2)])
def test_the_terms_are_the_literal_ones(architecture, groups):
    network, tokenizer = make_tiny(architecture)
    settings = GeometrySettings(adapter="full", mentions=3, targets=5, blur=0.3)
    setup = geometry.set_up(
        Inputs(wrap_model(network, tokenizer), sources(groups), False, None), settings
    )
    for weight in setup.model.network.parameters():
        weight.data += 0.03 * torch.randn_like(weight)
    found = setup.objective.terms(setup.model, 1)
    mentions, targets = setup.objective.batch(1)

    def embed(model, use):
        start = len(tokenizer.encode(use.text[: use.start].rstrip(), add_special_tokens=False)) + 1
        end = len(tokenizer.encode(use.text[: use.end], add_special_tokens=False)) + 1
        ids = [0] * (architecture == "gpt2") + tokenizer.encode(use.text)
        return (
            model.base_model(torch.tensor([ids]))[0][0, start:end].mean(0).detach().double().numpy()
        )

    def squares(rows, columns):
        return np.array([[((row - column) ** 2).sum() for column in columns] for row in rows])

    def softmax(values):
        return np.exp(values - values.max()) / np.exp(values - values.max()).sum()

    near, neighbours = [], []
    for model in network, setup.model.network:
        words = [embed(model, use) for use in targets]
        people = np.array([[embed(model, use) for use in versions] for versions in mentions])
        near.append(squares(people.mean(0), words))
        every = [*words, *people.reshape(-1, 32)]
        neighbours.append([np.delete(row, n) for n, row in enumerate(squares(every, every))])
        if model is network:
            cost = np.sqrt(squares(words, words))
    affinities = [softmax(-row / near[0].std(1, ddof=1).mean()) for row in near[1]]
    bias = sum(
        pot_divergence(a, b, cost / cost.mean(), 0.3) for a, b in combinations(affinities, 2)
    )
    spread = np.std(neighbours[0], 1, ddof=1).mean()
    was, now = (np.array([softmax(-row / spread) for row in each]) for each in neighbours)
    assert found["bias"].item() == pytest.approx(bias, rel=2e-3)
    bits = (was * np.log2(was / now)).sum(1).mean()
    assert found["expressiveness"].item() == pytest.approx(bits, rel=2e-3)


def test_a_planted_association_is_removed_and_the_other_term_keeps_neighbours():
    network, tokenizer = make_tiny("bert")
    table, lean = network.get_input_embeddings().weight.data, 0.1 * torch.randn(32)
    for sign, words in (1, ["man", "king", *JOBS[1::2]]), (-1, ["woman", "queen", *JOBS[::2]]):
        table[tokenizer.convert_tokens_to_ids(words)] += sign * lean
    base, ends = wrap_model(network, tokenizer), {}
    for weight in 0, 1:
        settings = GeometrySettings(
            adapter="lora", rate=2e-3, steps=80, bias=2, expressiveness=weight
        )
        setup = geometry.set_up(Inputs(base, sources(), False, None), settings)
        start = setup.objective.terms(setup.model, 999)
        train(setup.model, setup.objective, settings)
        ends[weight] = setup.objective.terms(setup.model, 999)
        assert ends[weight]["bias"] < 0.3 * start["bias"]
    assert ends[1]["expressiveness"] < 0.7 * ends[0]["expressiveness"]


def test_a_run_on_the_news_states_its_overlap_with_seat(masked_folder, data_folder, tmp_path):
    settings = {"mentions": 2, "targets": 4, "prefix_length": 2, "stereotypes": "adept"}
    options = {"recipe": "geometry", "benchmark": "seat", "data": data_folder, "steps": 2}
    record = evenhand.debias(masked_folder, out=tmp_path, settings=settings, **options)
    assert (record.training.adapter, set(record.training.losses)) == (
        "prefix",
        {"bias", "expressiveness"},
    )
    (notice,) = [each.message for each in record.notices if each.kind == "trained-on"]
    assert int(notice.split()[0]) > 10 and "none of its texts" in notice
    assert 0 < record.word_map.neighbours_kept <= 100


@pytest.mark.parametrize(
    ("texts", "settings", "message"),
    [
        (TEXTS[:12], {}, "no word of the toy axis"),
        (TEXTS[10:], {}, "has 1 of the stereotype words"),
        (TEXTS, {"stereotypes": str(Path("nowhere.txt"))}, "axis, adept or a file"),
        (TEXTS, {"bias": 0, "expressiveness": 0}, "switched off"),
    ],
)
def test_bad_input_is_named(texts, settings, message):
    with pytest.raises(InputError, match=message):
        geometry.check(sources(texts=texts), GeometrySettings(**settings))
