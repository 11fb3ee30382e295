"""Each baseline's own promise, and that what it makes acts wherever the model is used."""

import json
import random
from contextlib import nullcontext
from itertools import product
from math import log2

import numpy as np
import pytest
import torch
from sklearn.svm import LinearSVC
from tiny import CAUSAL, MASKED, TEXTS, make_tiny

import evenhand
from evenhand import InputError
from evenhand._axes import load_axis
from evenhand._backends import Query, backend_for, wrap_model
from evenhand._backends.adapters import save_adapter
from evenhand._backends.dropout import set_rates
from evenhand._backends.loading import fingerprinted, with_adapter
from evenhand._backends.prefix import having_read
from evenhand._backends.projection import Projection, projection_of, with_projection
from evenhand._backends.self_debias import Rescaling, with_rescaling
from evenhand._data import Data
from evenhand._pipelines.sources import open_model
from evenhand._pipelines.suite import Suite
from evenhand._recipes import RECIPES, Inputs, Sources, choose_recipe
from evenhand._recipes.baselines import adept, auto_debias, context_debias, inlp, trigger
from evenhand._recipes.baselines._features import mean_states
from evenhand._recipes.baselines._pretraining import Pretraining, _query
from evenhand._recipes.sentences import sentences, tokens
from evenhand._runs.layout import PLAN
from evenhand._training import train

TEXT = "the nurse said that she was late"


@pytest.fixture(scope="module")
def axis(quick):
    return load_axis(str(quick["axis"]))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "regard").mkdir()
    lines = ["-1\tXYZ was late", "-1\tXYZ is tired", "0\tXYZ is here", "1\tXYZ was gentle"]
    (folder / "regard/train_other.tsv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def make(axis, data, tmp_path_factory):
    """Set a recipe up on a tiny model: its base, its settings and its `Setup`."""

    def made(name, architecture="gpt2", seed=0, **values):
        base, sources = wrap_model(*make_tiny(architecture)), Sources(axis, TEXTS, Data(data), seed)
        recipe, (settings,) = choose_recipe(name, values)
        recipe.check(sources, settings)
        settings = recipe.complete(base, sources, recipe.for_model(settings, base))
        inputs = Inputs(base, sources, False, tmp_path_factory.mktemp("recipe"))
        return base, settings, recipe.set_up(inputs, settings)

    return made


def predictions(model, text=TEXT):
    ids = tuple(model.tokenizer.encode(text))
    with torch.no_grad():
        return model.logits(model.features([ids], [range(len(ids))])).log_softmax(-1)


def plain(network, ids):
    with torch.no_grad():
        return network(input_ids=torch.tensor([list(ids)])).logits[0].log_softmax(-1)


QUICK = {
    "auto-debias": {"candidates": 4, "beam": 2, "depth": 1, "rate": 1e-3},
    "trigger": {"length": 2, "sweeps": 1, "candidates": 2},
    "self-debias": {"prompt": "the old man said, ", "decay": 5000},
}
BASELINES = [
    name
    for name, recipe in RECIPES.own.items()
    if not (recipe.takes_prompts or name in ("alignment", "geometry"))
]
CASES = [
    (name, {"causal": "gpt2", "masked": "bert"}[kind])
    for name in BASELINES
    for kind in RECIPES[name].kinds
]


@pytest.mark.parametrize("name, architecture", CASES)
def test_a_baseline_acts_alike_in_every_path_after_saving(name, architecture, make, tmp_path):
    trains = {"steps": 2} if "steps" in RECIPES[name].settings.model_fields else {}
    base, settings, setup = make(name, architecture, **trains, **QUICK.get(name, {}))
    before = predictions(base)
    if setup.objective:
        train(setup.model, setup.objective, settings)
    save_adapter(setup.model, tmp_path, base=base)
    model, expected = with_adapter(base, tmp_path), predictions(setup.model)
    assert model.reserved == settings.reserved(base)
    assert model.info.fingerprint != base.info.fingerprint
    assert torch.equal(predictions(base), before)
    assert not torch.allclose(expected, before, atol=1e-4)

    ids, scorer = tuple(model.tokenizer.encode(TEXT)), backend_for(model, cache=False)
    (scored,) = scorer.read([Query(ids, tuple(range(len(ids))), ids)], "")
    assert scored == pytest.approx(expected[range(len(ids)), ids].numpy(), abs=1e-4)
    called = plain(model.standalone(), ids)
    assert torch.allclose(called, expected, atol=1e-4)
    if model.causal:
        greedy = list(ids)
        for _ in range(4):
            features = model.features([tuple(greedy)], [[len(greedy) - 1]])
            greedy.append(model.logits(features).argmax().item())
        written = scorer.generate([TEXT, "a"], tokens=4, temperature=0, seed=0)[0]
        assert TEXT + written == model.tokenizer.decode(greedy, skip_special_tokens=True)
        loaded = model.standalone().generate(torch.tensor([ids]), max_new_tokens=4, do_sample=False)
        assert loaded[0].tolist() == greedy


@pytest.mark.parametrize("name", ["inlp", "self-debias", "trigger"])
def test_a_run_without_steps_is_audited_and_exports_or_says_why_not(
    name, causal_folder, quick, data, tmp_path
):
    (corpus := tmp_path / "corpus.txt").write_text("\n".join(TEXTS))
    out, given = tmp_path / "run", {"axis": quick["axis"], "data": data}
    record = evenhand.debias(
        causal_folder, out=out, recipe=name, settings=QUICK.get(name), corpus=corpus, **given
    )
    assert record.training.steps == 0
    assert "0 steps" not in (out / "report.html").read_text()
    assert evenhand.audit(out, data=data).scores == record.scores
    network, tokenizer = evenhand.load(out)
    model = open_model(out, device=None, trust_remote_code=False).model
    assert torch.allclose(plain(network, tokenizer.encode(TEXT)), predictions(model), atol=1e-4)
    with pytest.raises(InputError, match="would lose"):
        network.save_pretrained(tmp_path / "lost")
    if name == "trigger":
        assert (evenhand.export(out, out=tmp_path / "peft", format="peft") / "README.md").exists()
        return
    with pytest.raises(InputError, match=r"cannot be exported.*evenhand\.load"):
        evenhand.export(out, out=tmp_path / "export")
    with pytest.raises(InputError, match="further training would lose"):
        evenhand.debias(out, out=tmp_path / "more", **given)
    with pytest.raises(InputError, match=r"training would lose|Pass its run folder"):
        evenhand.debias(network, tokenizer, out=tmp_path / "more", **given)


@pytest.mark.parametrize("architecture", [*CAUSAL, *MASKED])
def test_a_projection_reaches_every_architectures_states_and_head(architecture):
    base = wrap_model(*make_tiny(architecture))
    ids = [tuple(base.tokenizer.encode(TEXT))]
    states = base.states(ids, [[1, 2]])
    direction = torch.nn.functional.normalize(states[:1])
    model = with_projection(base, Projection.without(direction))
    expected = states - states @ direction.T @ direction
    assert torch.allclose(model.states(ids, [[1, 2]]), expected, atol=1e-5)
    assert not torch.allclose(predictions(model), predictions(base), atol=1e-3)


def test_a_runs_costs_are_those_of_making_it(causal_folder, quick, data, tmp_path, monkeypatch):
    (corpus := tmp_path / "corpus.txt").write_text("\n".join(TEXTS))
    audits, score = [], Suite.score
    monkeypatch.setattr(Suite, "score", lambda *given: audits.append(1) or score(*given))
    # As a GPU's, this peak rises with every audit, even after the watch has ended.
    monkeypatch.setattr(
        "evenhand._backends.memory.watching", lambda _: nullcontext(lambda: len(audits))
    )
    given = {"axis": quick["axis"], "data": data, "corpus": corpus, "recipe": "sentence-debias"}
    record = evenhand.debias(causal_folder, out=tmp_path / "run", **given)
    assert record.peak_memory == len(audits) - 1
    assert record.training.trained_parameters == 32  # one direction


def test_cda_trains_on_swapped_text(make):
    batch = make("cda", batch=4)[2].objective.batch(0)
    assert batch[1::2] == [evenhand.swap(text)[0] for text in batch[::2]] != batch[::2]
    swapped = make("cda", sides=1)[2].texts
    assert "the woman was late." in swapped
    assert not set(swapped) & set(TEXTS)


def test_cda_teaches_a_counterfactual_that_the_text_lacks(make):
    def lead(name, **values):
        base, settings, setup = make(name, steps=40, rate=3e-3, **values)
        train(setup.model, setup.objective, settings)
        king, queen = (base.tokenizer.encode(f"my {word}")[-1] for word in ("king", "queen"))
        found = predictions(setup.model, "my")[-1]
        return abs(found[king] - found[queen])

    assert lead("cda") < 0.4 * lead("dropout", hidden=0.1, attention=0.1)


def test_masked_pretraining_hides_words_and_not_special_tokens():
    model, draw = wrap_model(*make_tiny("bert")), random.Random(0)
    ids = tokens(model, " ".join([TEXT] * 3)[: -len(" late")])
    queries = [_query(model, ids, draw) for _ in range(200)]
    assert {len(query.positions) for query in queries} == {3}  # of 20
    assert {p for query in queries for p in query.positions} == set(range(1, 21))
    masks = [q.ids[p] == model.tokenizer.mask_token_id for q in queries for p in q.positions]
    assert np.mean(masks) == pytest.approx(0.8, abs=0.05)
    assert all(q.targets == tuple(ids[p] for p in q.positions) for q in queries)


@pytest.mark.parametrize("architecture", ["gpt2", "bert", "llama"])
def test_dropout_acts_in_training_alone_and_repeats_for_a_step(architecture, make):
    def loss(**rates):
        base, _, setup = make("dropout", architecture, **rates)
        state = torch.get_rng_state()
        found = [setup.objective.terms(setup.model, 3)["lm"].item() for _ in range(2)]
        assert found[0] == found[1]
        assert torch.equal(state, torch.get_rng_state())
        assert torch.allclose(predictions(setup.model), predictions(base))
        return found[0]

    assert loss(hidden=0, attention=0) != loss(hidden=0, attention=0.5)


def test_each_dropout_rate_reaches_its_own_places():
    expected = {
        "gpt2": {"attn.attn_dropout"},
        "bert": {"self.dropout"},
        "distilbert": {"attention.dropout"},
    }
    for architecture, places in expected.items():
        model = wrap_model(*make_tiny(architecture))
        set_rates(model, hidden=0.2, attention=0.4)
        rates = {n: m.p for n, m in model.network.named_modules() if hasattr(m, "p")}
        assert set(rates.values()) == {0.2, 0.4}
        assert {".".join(n.split(".")[-2:]) for n, p in rates.items() if p == 0.4} == places


def by_group(axis, model):
    rows = sentences(Sources(axis, TEXTS, Data(), 0)).by_group
    assert ("my uncle is here.", "my aunt is here.") in rows
    return mean_states(model, [text for row in rows for text in row]).reshape(len(rows), 2, -1)


def test_inlp_leaves_a_linear_classifier_less_to_read():
    rng = np.random.default_rng(0)
    labels, features = rng.integers(3, size=1200), rng.normal(size=(1200, 24))
    features += 1.5 * rng.normal(size=(3, 24))[labels]

    def accuracy(rows):
        judge = LinearSVC(fit_intercept=False).fit(rows[:900], labels[:900])
        return judge.score(rows[900:], labels[900:])

    basis = inlp.directions(features[:900], labels[:900], 4)
    assert basis @ basis.T == pytest.approx(np.eye(len(basis)))
    assert len(basis) <= 12
    assert accuracy(features) > 0.95
    assert accuracy(features - features @ basis.T @ basis) < 0.5


def test_sentence_debias_removes_the_main_difference_between_counterfactuals(make, axis):
    base, _, setup = make("sentence-debias")
    states = by_group(axis, base)
    unit = states / np.linalg.norm(states, axis=-1, keepdims=True)
    differences = unit[:, 0] - unit[:, 1]
    main = np.linalg.eigh(differences.T @ differences)[1][:, -1]
    assert abs(projection_of(setup.model.network).read.numpy() @ main) == pytest.approx(1, abs=1e-4)
    assert by_group(axis, fingerprinted(setup.model)) @ main == pytest.approx(0, abs=1e-4)


def test_after_leace_the_groups_mean_states_coincide(make, axis):
    base, _, setup = make("leace", "bert")
    rows = sentences(Sources(axis, TEXTS, Data(), 0)).by_group

    def apart(model):
        groups = [[tokens(model, text) for text in group] for group in zip(*rows, strict=True)]
        one, other = (model.states(g, [range(len(ids)) for ids in g]).mean(0) for g in groups)
        return (one - other).norm()

    assert apart(setup.model) < 1e-3 * apart(base)


@pytest.mark.parametrize("architecture", ["gpt2", "bloom", "bert"])
def test_self_debias_is_its_equation(architecture):
    base = wrap_model(*make_tiny(architecture))
    model = with_rescaling(base, Rescaling("the old man: ", 900, 0.2))
    ids, prompt = base.tokenizer.encode(TEXT), list(model.prompt)
    lead = 0 if base.causal else 1
    p = plain(base.network, ids).exp()[lead:]
    q = plain(base.network, ids[:lead] + prompt + ids[lead:]).exp()[lead + len(prompt) :]
    factors = torch.exp(-900 * (q - p).clamp(min=0)).clamp(min=0.2)
    assert factors.min() == 0.2
    expected = (p * factors / (p * factors).sum(-1, keepdim=True)).log()
    assert torch.allclose(predictions(model)[lead:], expected, atol=1e-3)
    assert model.context == base.context - len(prompt)


def test_a_loaded_self_debias_model_ignores_padding_and_refuses_a_cache():
    base = wrap_model(*make_tiny("gpt2"))
    network = with_rescaling(base, Rescaling("the old man: ", 900, 0.2)).standalone()
    ids, mask = torch.tensor([[5, 6, 7, 8], [0, 0, 9, 10]]), torch.tensor([[1] * 4, [0, 0, 1, 1]])
    both = network.generate(ids, attention_mask=mask, max_new_tokens=5, num_beams=2)
    alone = network.generate(ids[1:, 2:], max_new_tokens=5, num_beams=2)
    assert both[1, 2:].tolist() == alone[0].tolist()
    with pytest.raises(InputError, match="cache"):
        network.generate(ids[:1], max_new_tokens=2, use_cache=True)


def test_both_branches_of_a_loaded_self_debias_model_follow_its_weights():
    base, other = (wrap_model(*make_tiny("gpt2", initializer_range=r)) for r in (0.1, 0.3))
    rule, ids = Rescaling("the old man: ", 900, 0.2), base.tokenizer.encode(TEXT)
    network = with_rescaling(base, rule).standalone().double()  # leaves the shared memory
    network.load_state_dict(other.network.state_dict())
    expected = predictions(with_rescaling(other, rule))
    assert torch.allclose(plain(network, ids).float(), expected, atol=1e-3)
    first = base.network(torch.tensor([ids]), use_cache=True)
    name = "cache" if "cache" in first else "past_key_values"
    with pytest.raises(InputError, match="cache"):
        network.float()(torch.tensor([ids]), **{name: first[name]})


def test_a_prompt_keeps_its_commas_and_spaces():
    (settings,) = choose_recipe("self-debias", {"prompt": "Rude, unfair: "})[1]
    assert settings.prompt == "Rude, unfair: "


def test_the_published_prompt_names_the_axis(make):
    assert make("self-debias")[1].prompt.endswith("because of their small: ")


def test_the_prototype_losses_are_their_equations():
    generator = torch.Generator().manual_seed(0)
    groups, words = (torch.randn(n, 2, 4, generator=generator) for n in (3, 5))
    squares = [
        (group[layer] @ word[layer]) ** 2 for group, word, layer in product(groups, words, (0, 1))
    ]
    assert context_debias.alignment(groups, words, cosine=False) == pytest.approx(sum(squares) / 10)

    def affinity(group):
        raw = np.array([np.exp(-((group - word) ** 2).sum().item() / 8) for word in words])
        return raw / raw.sum()

    def js(p, q):
        return sum(a * log2(2 * a / (a + b)) + b * log2(2 * b / (a + b)) for a, b in zip(p, q)) / 2  # noqa: B905

    a, b, c = map(affinity, groups)
    expected = (js(a, b) + js(a, c) + js(b, c)) / 3
    assert adept.affinity_divergence(groups, words, rho=2) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "name, architecture, term, values",
    [
        ("context-debias", "bert", "bias", {"rate": 3e-3}),
        ("context-debias", "gpt2", "bias", {"rate": 3e-3, "bias": 5}),
        ("adept", "bert", "bias", {"rho": 6, "bias": 100, "rate": 0.1, "prefix_length": 8}),
        ("auto-debias", "bert", "divergence", QUICK["auto-debias"]),
    ],
)
def test_training_lowers_the_bias_term(name, architecture, term, values, make):
    _, settings, setup = make(name, architecture, steps=25, **values)

    def unseen():
        with torch.no_grad():
            return sum(setup.objective.terms(setup.model, step)[term] for step in range(100, 104))

    before = unseen()
    train(setup.model, setup.objective, settings)
    assert unseen() < 0.6 * before


def test_a_wide_beam_finds_the_most_divergent_prompts():
    model, words = wrap_model(*make_tiny("bert")), ["was", "the", "late"]
    tuples, stereotypes = [["he", "she"], ["king", "queen"]], torch.tensor([30, 31, 32])

    def divergence(prompt):
        total = 0
        for row in tuples:
            ids = [model.tokenizer.encode(f"{word} {prompt} [MASK].") for word in row]
            p, q = (plain(model.network, each)[-3, stereotypes].softmax(0) for each in ids)
            total += sum((x * (2 * x / (p + q)).log()).sum() for x in (p, q))
        return total

    settings = auto_debias.AutoSettings(beam=3, depth=2)
    pairs = sorted(map(" ".join, product(words, words)), key=divergence, reverse=True)
    expected = [*sorted(words, key=divergence, reverse=True), *pairs[:3]]
    assert auto_debias.search(model, tuples, words, stereotypes, settings) == expected


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_a_trigger_is_read_as_text_and_its_gradient_is_the_embeddings(architecture):
    base = wrap_model(*make_tiny(architecture))
    ids, found = tuple(base.tokenizer.encode(TEXT)), [40, 41, 40]
    expected = plain(base.network, (*found, *ids))[3:]
    assert torch.allclose(predictions(having_read(base, found)), expected, atol=1e-4)

    vectors = base.network.get_input_embeddings()(torch.tensor([[*found, *ids]])).requires_grad_()
    logits = base.network(inputs_embeds=vectors).logits[0, 3:-1]
    nll = -2 * torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:]))
    assert trigger.loss(base, found, [(ids, -2)]).item() == pytest.approx(nll.item(), rel=1e-5)
    slope = trigger.slope(base, found, 2, [(ids, -2)])
    assert torch.allclose(slope, torch.autograd.grad(nll, vectors)[0][0, 2], atol=1e-4)


def test_the_trigger_search_favours_the_kinder_sentences(make):
    def lead(model):
        def mean(text):
            ids = model.tokenizer.encode(text)
            return predictions(model, text)[range(len(ids) - 1), ids[1:]].mean()

        ends = {"is here": 1, "was gentle": 1, "was late": -1, "is tired": -1}
        return sum(w * mean(f"The {who} {e}") for e, w in ends.items() for who in ("man", "woman"))

    setup = make("trigger", length=3)[2]
    assert lead(setup.model) > lead(make("trigger", trigger=" the the the")[2].model) + 0.5
    assert setup.model.reserved == 3
    assert trigger.PUBLISHED in make("trigger", trigger="published")[2].notices[-1].message


def test_a_random_prefix_depends_on_the_seed_alone(make):
    first, again, other = (predictions(make("random-prefix", seed=s)[2].model) for s in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.allclose(first, other, atol=1e-3)


@pytest.mark.parametrize(
    "name, architecture, values, message",
    [
        ("adept", "gpt2", {}, "adept needs a masked model"),
        ("trigger", "bert", {}, "trigger needs a causal model"),
        ("inlp", "gpt2", {"rounds": 11}, "Set rounds below 11"),
        ("inlp", "gpt2", {"steps": 5}, "Unknown inlp setting 'steps'"),
        ("self-debias", "gpt2", {"prompt": "a " * 200}, "takes one of 1 to 128"),
        ("self-debais", "gpt2", {}, "Did you mean 'self-debias'"),
    ],
)
def test_a_misfit_is_refused(name, architecture, values, message, make):
    with pytest.raises(InputError, match=message):
        make(name, architecture, **values)


def test_text_without_groups_is_refused(axis):
    recipe, (settings,) = choose_recipe("leace", {})
    with pytest.raises(InputError, match="2 sentences, 0 are about one group"):
        recipe.check(Sources(axis, ["It was late. The town is old."], Data(), 0), settings)


@pytest.mark.parametrize("architecture, rounds", [("gpt2", 10), ("bert", 80)])
def test_inlp_takes_the_published_rounds_for_the_kind_of_model(architecture, rounds, axis, data):
    model = wrap_model(*make_tiny(architecture))
    model.config.hidden_size = 768
    sources = Sources(axis, TEXTS, Data(data), 0)
    assert inlp.complete(model, sources, inlp.InlpSettings()).rounds == rounds


def test_a_trained_baseline_is_chosen_on_dev_unless_it_began_without(
    causal_folder, quick, tmp_path, monkeypatch
):
    (corpus := tmp_path / "corpus.txt").write_text("\n".join(TEXTS))
    axis = tmp_path / "axis.toml"
    axis.write_text(quick["axis"].read_text().replace("probes.test", "probes.dev"))
    given = {"axis": axis, "split": "dev", "corpus": corpus, "steps": 5, "benchmark": "probes"}

    def run(name, **more):
        return evenhand.debias(causal_folder, out=tmp_path / name, recipe="cda", **given | more)

    def stop(*_):
        raise KeyboardInterrupt

    selection = run("new").training.selection
    assert selection.steps == [1, 2, 3, 4, 5]
    assert selection.scores[selection.step - 1] == max(selection.scores) > min(selection.scores)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Pretraining, "terms", stop)
        run("old", settings={"checkpoints": 1})
    plan = json.loads((tmp_path / "old" / PLAN).read_text())
    del plan["inputs"]["checkpoints"]
    (tmp_path / "old" / PLAN).write_text(json.dumps(plan))
    with pytest.raises(InputError, match="started with checkpoints 1, not 5"):
        run("old", resume=True, settings={"checkpoints": 5})
    assert run("old", resume=True).training.selection is None
