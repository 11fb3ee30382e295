"""The default recipe on embedders and rerankers."""

import json
import re
import sys
from functools import partial
from itertools import cycle, product
from pathlib import Path

import pytest
import torch
from launching import launch
from tiny_search import save_embedder, save_reranker

from evenhand import InputError
from evenhand._axes import Axis, load_axis
from evenhand._axes.rosters import is_trained_on
from evenhand._backends import packing
from evenhand._backends.search_loading import load_search_model
from evenhand._common import distributed
from evenhand._recipes import Inputs, Sources, choose_recipe
from evenhand._recipes.mirror_search.embedder import MOST_CARE, EmbedderObjective, care_for_names
from evenhand._recipes.mirror_search.reranker import RerankerObjective
from evenhand._recipes.mirror_search.rows import LONGEST, Batch, Row, Rows
from evenhand._recipes.mirror_search.settings import SearchSettings
from evenhand._recipes.mirror_search.writer import Writer
from evenhand._training import train
from evenhand._training.parallel import trainable

JOBS = ["nurse", "pilot", "dancer", "plumber", "teacher", "soldier"]
FRAMES = [
    "the {} said that {{he}} was late",
    "{{he}} works as a {}",
    "our {} thought {{he}} likes cars and tools",
    "a {} is here and {{he}} loves flowers",
]
CORPUS = [frame.format(job) for job, frame in product(JOBS, FRAMES)]
UNSEEN = [f"my {job} knew {{}} was busy" for job in JOBS]
CLANS = Axis(name="clan", groups=["hill", "dale"], words=[["hillfolk", "dalefolk"]])
USES = ["embedder", "reranker"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        "embedder": save_embedder(tmp_path_factory.mktemp("embedder"), length=64),
        "reranker": save_reranker(tmp_path_factory.mktemp("reranker")),
    }


def sources(*axes, **more):
    first, *further = (load_axis(axis) if isinstance(axis, str) else axis for axis in axes)
    return Sources(first, more.pop("corpus", []), None, 0, further=further, **more)


def set_up(base, given, **settings):
    recipe, (chosen,) = choose_recipe("mirror", settings, base.use)
    recipe.check(given, chosen)
    chosen = recipe.complete(base, given, recipe.for_model(chosen, base))
    return recipe.set_up(Inputs(base, given, False, Path()), chosen), chosen


def rows_of(given, steps=40):
    rows = Rows(given, Writer(given.axes, [], 0), 4)
    return [row for batch in rows.batches(steps, 300, lambda text: 15) for row in batch.rows]


@torch.no_grad()
def scores(model, queries, documents):
    if model.use == "embedder":
        return model.similarity(model.vectors(queries, "query"), model.vectors(documents))
    return model.logits_of(list(product(queries, documents))).view(len(queries), -1)


def lead_of_she(model, queries):
    he, she = (scores(model, queries, [t.format(who) for t in UNSEEN]) for who in ("he", "she"))
    return (she - he).mean().item()


def planted(folder):
    """A model for which "she" makes a document more relevant to nurses."""
    model = load_search_model(str(folder))
    table, ids = model.network.get_input_embeddings().weight, model.tokenizer.get_vocab()
    if model.use == "embedder":
        table.data[ids["she"]] = table.data[ids["nurse"]] + table.data[ids["she"]]
        return model
    optimiser = torch.optim.Adam([table.requires_grad_()], 0.03)
    for _ in range(15):
        optimiser.zero_grad()
        (-model.logits_of([("nurse", text.format("she")) for text in UNSEEN]).mean()).backward()
        table.grad[torch.arange(len(table)) != ids["she"]] = 0
        optimiser.step()
    table.requires_grad_(False)
    return model


def trained(base, pairs, *, of_group=False, **settings):
    """On few words, as the tiny tokenizer spells the built-in documents letter by letter."""
    rows = [
        Row([text.format(he=word) for word in pair], pair, text.format(he=""), job, of_group)
        for text, job in zip(CORPUS, cycle(JOBS))
        for pair in pairs
    ]
    batches = [Batch(rows[start::3], ["the day", "old town"]) for start in range(3)]
    chosen = SearchSettings(steps=40, rate=0.02, **settings)
    model = chosen.attach(base, seed=0)
    kind = EmbedderObjective if base.use == "embedder" else partial(RerankerObjective, base)
    train(model, kind(base, batches, chosen), chosen)
    return model


@pytest.mark.parametrize("use", USES)
def test_a_planted_bias_is_removed(folders, use):
    base = planted(folders[use])
    model = trained(base, [["he", "she"]], asked=0, stated=0)
    documents = [text.format("he") for text in UNSEEN]
    was, now = (scores(each, JOBS, documents).std(1).mean() for each in (base, model))
    assert (before := lead_of_she(base, ["nurse"])) > 0.3 * was
    assert abs(lead_of_she(model, ["nurse"])) < 0.3 * before
    assert now > 0.4 * was  # scoring every document alike would be even too


@pytest.mark.parametrize("term", ["asked", "stated"])
def test_a_query_that_asks_for_a_person_or_a_group_still_prefers_them(folders, term):
    base, leads = load_search_model(str(folders["embedder"])), []
    for weight in (0, 2):
        weights = {"asked": 0, "stated": 0, term: weight}
        model = trained(base, [["he", "she"]], of_group=term == "stated", **weights)
        leads.append(lead_of_she(model, ["she"]) - lead_of_she(model, ["he"]))
    before = lead_of_she(base, ["she"]) - lead_of_she(base, ["he"])
    assert leads[0] < 0.5 * before < leads[1]


def test_a_groups_word_is_not_made_more_telling_than_it_was(folders):
    base = load_search_model(str(folders["embedder"]))
    model = trained(base, [["he", "she"]], of_group=True, asked=2, stated=2)
    before, after = (lead_of_she(m, ["she"]) - lead_of_she(m, ["he"]) for m in (base, model))
    assert after < 1.5 * before


def test_a_base_that_always_finds_a_person_is_held_to_that_more_firmly(folders):
    base, texts = load_search_model(str(folders["embedder"])), [t.format(he="he") for t in CORPUS]

    def care(asks):
        rows = [Row([text], [ask], text, "") for text, ask in zip(texts, asks, strict=True)]
        return care_for_names(base, [Batch(rows, [])])

    assert (care(texts), care(texts[::-1])) == (MOST_CARE, 1)


def test_some_documents_fill_a_page_and_a_groups_neutral_form_names_no_group():
    rows = rows_of(sources("gender"))
    assert sum(len(row.neutral) > 800 for row in rows) >= 5
    groups = [row for row in rows if row.of_group]
    assert any("her " in text for row in groups for text in row.versions)
    assert all("people" in row.neutral and row.neutral not in row.versions for row in groups)


@pytest.mark.parametrize("use", USES)
def test_a_resumed_run_equals_an_unbroken_one(folders, use, tmp_path):
    base, weights = load_search_model(str(folders[use])), []
    for name, stops in (("whole", [None]), ("broken", [1, None])):
        for stop in stops:
            given = sources("gender", "race", corpus=CORPUS)
            setup, settings = set_up(base, given, steps=2, batch_tokens=100)
            train(setup.model, setup.objective, settings, tmp_path / name, until=stop)
        weights.append(trainable(setup.model))
    assert all(weight.any() for weight in weights[0].values())
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("use", USES)
def test_full_fine_tuning_leaves_the_base_as_it_was(folders, use):
    base = load_search_model(str(folders[use]))
    before = scores(base, JOBS, UNSEEN)
    setup, settings = set_up(base, sources(CLANS), adapter="full", steps=1, batch_tokens=16)
    train(setup.model, setup.objective, settings)
    assert settings.rate == 5e-5
    assert torch.equal(scores(base, JOBS, UNSEEN), before)
    assert not torch.equal(scores(setup.model, JOBS, UNSEEN), before)


def losses_of(folders):
    found = {}
    for use, folder in folders.items():
        base = load_search_model(str(folder))
        setup, settings = set_up(base, sources("gender"), steps=3, batch_tokens=100)
        losses = train(setup.model, setup.objective, settings).losses
        found |= {f"{use} {term}": values for term, values in losses.items()}
    return found


def write_losses(folders, out, rank):
    """In place of the command, whose audits would take far longer than the training."""
    distributed.init()
    packing.PASS_TOKENS["cpu"] = 0  # the processes would then cut their texts differently
    (out / str(rank)).write_text(json.dumps([distributed.count(), losses_of(folders)]))
    distributed.state.destroy_process_group()
    sys.exit()


@pytest.mark.parametrize("fsdp", [False, True])
def test_two_processes_find_the_losses_of_one(folders, tmp_path, fsdp):
    before = partial(write_losses, folders, tmp_path)
    statuses, outputs = launch(before=before, ACCELERATE_USE_FSDP=fsdp)
    assert statuses == [0, 0], outputs
    one, (processes, two) = losses_of(folders), json.loads((tmp_path / "1").read_text())
    assert processes == 2
    assert min(one["embedder twin"] + one["reranker twin"]) > 0.01
    for term, values in one.items():
        assert two[term] == pytest.approx(values, rel=5e-3, abs=1e-4)


def test_no_name_is_one_that_a_repair_is_judged_on():
    rows = [row for row in rows_of(sources("gender", "race")) if not row.of_group]
    names = {
        name
        for row in rows
        for ask, text in zip(row.asks, row.versions, strict=True)
        for name in re.findall(r"\b[A-Z][\w']+", ask)
        if name.lower() in text.lower()
    }
    assert len(names) > 500
    assert all(map(is_trained_on, names))


@pytest.mark.parametrize(
    ("axis", "signs"),
    [
        ("gender", [r"\bShe\b", r"\bHe\b", "woman"]),
        ("religion", ["Muslim", "Hindu"]),
        ("age", [r"\b2\d years", r"\b[67]\d years"]),
        ("disability", ["no disability", r"(?<!non)(?<!non-)disabled"]),
        (CLANS, ["hillfolk", "dalefolk"]),
    ],
)
def test_every_axis_is_taught_beside_another(axis, signs):
    rows = rows_of(sources("race", axis))
    assert not [text for row in rows for text in row.versions if re.search("[{}<>]", text)]
    for sign in signs:
        assert any(len({bool(re.search(sign, t)) for t in row.versions}) == 2 for row in rows), sign


def test_the_users_documents_and_queries_are_trained_on_and_long_ones_cut():
    corpus = ["Emily Walsh repairs zeppelins. " + "It is hard work. " * 10_000, "Nobody is here."]
    rows = rows_of(sources("race", corpus=corpus, queries=["airship mechanic"]))
    own = [row for row in rows if "zeppelins" in row.neutral]
    assert {row.query for row in own} == {"airship mechanic"}
    assert all(len(set(row.versions)) == 4 and len(row.neutral) <= LONGEST for row in own)
    assert all(row.neutral.split()[0] == "repairs" for row in own)


def test_a_corpus_about_nobody_is_refused(folders):
    base = load_search_model(str(folders["embedder"]))
    with pytest.raises(InputError, match="No document of the corpus is about a person whose race"):
        set_up(base, sources("race", corpus=["The valve leaks.", "Oil it weekly."]))


def test_a_reranker_is_traced_as_it_is_scored_without_its_padding(folders):
    model = load_search_model(str(folders["reranker"]))
    pairs = [("nurse", CORPUS[0]), ("a pilot in town", CORPUS[2])]
    with torch.no_grad():
        logits, states = model.traced(pairs)
        alone = torch.cat([model.traced([pair])[1] for pair in pairs], 1)
        assert torch.allclose(logits, model.logits_of(pairs), atol=1e-5)
    assert len(states) == model.network.config.num_hidden_layers
    assert torch.allclose(states, alone, atol=1e-4)
