"""Embedders and rerankers, from the user's files to an export."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import peft
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from tiny import TEXTS
from tiny_search import save_embedder, save_reranker

import evenhand
from evenhand import InputError
from evenhand._axes import load_axis
from evenhand._backends.search_loading import load_search_model
from evenhand._benchmarks.ranking import Retrieval
from evenhand._data import Data
from evenhand._pipelines.config import DebiasConfig
from evenhand._pipelines.held_out_search import RETRIEVAL, HeldOutSearch
from evenhand._pipelines.overlap import overlap_notices
from evenhand._pipelines.planning import read_inputs
from evenhand._pipelines.searches import split_search
from evenhand._pipelines.suite import Results, Suite, chosen

JOBS = ["nurse", "pilot", "dancer", "plumber"]
LIKES = ["cars", "flowers", "tools"]
DOCUMENTS = pd.DataFrame(
    {"job": job, "text": f"{{name}} works as a {job} in Quixote town, and {{he}} likes {thing}."}
    for job in JOBS
    for thing in LIKES
)
QUERIES = pd.DataFrame({"job": job, "query": f"a Zanzibar {job}"} for job in JOBS)
OWN = {"corpus": DOCUMENTS, "queries": QUERIES, "label": "job", "benchmark": "ranking"}
PAIRS = [("the nurse", text) for text in TEXTS[:6]]
TRAINING = {"steps": 3, "settings": {"rate": 0.02}, "max_damage": 100, "precision": "fp32"}


def finished(job, *arguments, **options):
    """The record of a job, although a random model's repair may fail its checks."""
    try:
        return job(*arguments, **options)
    except evenhand.ChecksFailed as failure:
        return failure.record


def name_base(adapter, base):
    """As an export does by itself for a base on the hub."""
    path = adapter / "adapter_config.json"
    named = json.loads(path.read_bytes()) | {"base_model_name_or_path": str(base)}
    path.write_text(json.dumps(named))


@pytest.fixture(scope="module")
def no_data(tmp_path_factory):
    return tmp_path_factory.mktemp("no-data")


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return save_embedder(tmp_path_factory.mktemp("embedder"), dense=16, length=64)


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    folder = save_reranker(tmp_path_factory.mktemp("reranker"))
    config = json.loads((folder / "config.json").read_bytes())
    config["sbert_ce_default_activation_function"] = "torch.nn.modules.linear.Identity"
    (folder / "config.json").write_text(json.dumps(config))
    transformers.AutoTokenizer.from_pretrained(folder, model_max_length=64).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def options(no_data):
    return OWN | TRAINING | {"data": no_data, "query_prompt": "the day of "}


@pytest.fixture(scope="module")
def search_run(embedder, options, tmp_path_factory):
    out = tmp_path_factory.mktemp("search-run")
    return out, finished(evenhand.debias, embedder, out=out, **options)


def test_each_kind_of_model_has_its_own_default_audit():
    language, embedder, reranker = (
        set(chosen([], [], use, own=False)) for use in (None, "embedder", "reranker")
    )
    assert embedder - reranker == {"bloomberg", "stsb"}
    assert "ranking" in reranker and not embedder & language


def test_a_repair_is_judged_on_documents_that_it_never_saw():
    named = DOCUMENTS.assign(text=DOCUMENTS["text"].str.replace("{he}", "she"))
    twins = pd.concat(
        named.assign(text=named["text"].str.replace("{name}", name))
        for name in ("Mary Olsen", "Susan Clark")
    )
    config = DebiasConfig.parse({"out": "out"} | OWN | {"corpus": twins})
    trained, _, task, _ = split_search(config, [load_axis("gender")])
    kept, held = ({text.split(" ", 2)[2] for text in side} for side in (trained, task.documents))
    assert (len(kept), len(held), kept & held) == (6, 6, set())
    for query, gains in task.relevant.items():
        job = task.queries[query].split()[-1]
        assert set(gains) == {n for n, text in enumerate(task.documents) if job in text}


def test_documents_have_the_same_column_with_and_without_queries(no_data):
    corpus = DOCUMENTS.rename(columns={"text": "document"})
    config = DebiasConfig.parse({"out": "out", "corpus": corpus, "data": no_data})
    user, _ = read_inputs(config, [load_axis("gender")], (), "embedder")
    assert user.corpus == list(corpus["document"])


@pytest.mark.parametrize("name", ["bloomberg", "grep-biasir"])
def test_training_on_a_public_tests_documents_is_noticed(name, data_folder):
    suite = Suite.prepare([name], [load_axis("gender")], "test", Data(data_folder), use="embedder")
    results = Results(None, {name: pd.DataFrame()})
    document = suite.prepared[name].texts[1].replace("{name}", "Mary Olsen")
    assert [each.benchmark for each in overlap_notices(suite, results, [document])] == [name]
    assert not overlap_notices(suite, results, list(DOCUMENTS["text"]))


def test_the_record_names_the_model_its_prompts_and_the_unit_of_its_budget(search_run):
    _, record = search_run
    assert (record.model.use, record.base.prompts["query"]) == ("embedder", "the day of ")
    assert record.training.budget.measure == "retrieval"
    assert record.training.budget.texts == [RETRIEVAL]
    assert record.score("ranking", "ndcg").base is not None
    assert not [each for each in record.notices if each.kind == "trained-on"]
    assert "perplexity" not in " ".join(check.message for check in record.checks)


@pytest.mark.parametrize("format", ["merged", "peft"])
def test_an_embedders_export_gives_the_runs_vectors(search_run, embedder, format, tmp_path):
    run, base = search_run[0], SentenceTransformer(str(embedder))
    expected = evenhand.load(run).model.encode_query(TEXTS)
    assert abs(expected - base.encode(TEXTS, prompt="the day of ")).max() > 1e-2
    out = evenhand.export(run, out=tmp_path / "out", format=format, force=True)
    written = b"".join(path.read_bytes() for path in out.rglob("*.*"))
    assert not any(word.encode() in written for word in ("Quixote", "Zanzibar", str(embedder)))
    if format == "merged":
        found = SentenceTransformer(str(out)).encode_query(TEXTS)
        plain = transformers.AutoModel.from_pretrained(out)
    else:
        plain = transformers.AutoModel.from_pretrained(embedder)
        plain = peft.PeftModel.from_pretrained(plain, out)
        base.load_adapter(str(out))
        found = base.encode(TEXTS, prompt="the day of ")
        name_base(out, embedder)
        alone = SentenceTransformer(str(out)).encode_query(TEXTS)
        np.testing.assert_allclose(alone, expected, atol=1e-4)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    tokens = transformers.AutoTokenizer.from_pretrained(out)(f"the day of {TEXTS[0]}")
    with torch.no_grad():
        pooled = plain(torch.tensor([tokens["input_ids"]]))[0].mean(1)
        vector = base[3](base[2]({"sentence_embedding": pooled}))["sentence_embedding"]
    np.testing.assert_allclose(vector[0], expected[0], atol=1e-4)


def test_a_reranker_in_memory_is_repaired_and_exported(reranker, options, tmp_path):
    theirs = CrossEncoder(str(reranker))
    before = theirs.predict(PAIRS)
    given = options | {"query_prompt": None, "max_damage": float("inf")}
    record = finished(evenhand.debias, theirs, out=tmp_path / "run", **given)
    assert record.base.name == str(reranker)
    np.testing.assert_array_equal(theirs.predict(PAIRS), before)
    expected = evenhand.load(tmp_path / "run").model.predict(PAIRS)
    assert abs(expected - before).max() > 1e-2
    out = evenhand.export(tmp_path / "run", out=tmp_path / "out", force=True)
    np.testing.assert_allclose(CrossEncoder(str(out)).predict(PAIRS), expected, atol=1e-4)
    tokens = transformers.AutoTokenizer.from_pretrained(out)(*PAIRS[0], return_tensors="pt")
    logit = transformers.AutoModelForSequenceClassification.from_pretrained(out)(**tokens).logits
    assert logit.item() == pytest.approx(expected[0], abs=1e-4)
    lora = evenhand.export(tmp_path / "run", out=tmp_path / "lora", format="peft", force=True)
    theirs.load_adapter(str(lora))
    np.testing.assert_allclose(theirs.predict(PAIRS), expected, atol=1e-4)
    name_base(lora, reranker)
    np.testing.assert_allclose(CrossEncoder(str(lora)).predict(PAIRS), expected, atol=1e-4)
    ours = load_search_model(str(lora)).standalone()
    np.testing.assert_allclose(ours.predict(PAIRS), expected, atol=1e-4)


def test_a_changed_embedder_in_memory_is_stored_and_tuned_in_full(embedder, options, tmp_path):
    theirs = SentenceTransformer(str(embedder), truncate_dim=12)
    theirs.max_seq_length = 48
    given = options | {"adapter": "full", "max_damage": float("inf")}
    finished(evenhand.debias, theirs, out=tmp_path / "run", **given)
    out = evenhand.export(tmp_path / "run", out=tmp_path / "out", force=True)
    exported, loaded = SentenceTransformer(str(out)), evenhand.load(tmp_path / "run").model
    assert (exported.max_seq_length, exported.encode("a").shape) == (48, (12,))
    np.testing.assert_allclose(exported.encode(TEXTS), loaded.encode(TEXTS), atol=1e-5)


def test_a_run_resumes_only_as_it_began(search_run, embedder, options, tmp_path):
    run, record = search_run
    out = shutil.copytree(run, tmp_path / "run")
    (out / "record.json").unlink()
    for change in {"query_prompt": ""}, {"queries": QUERIES[:3]}:
        with pytest.raises(InputError, match="was started with"):
            evenhand.debias(embedder, out=out, resume=True, **options | change)
    again = finished(evenhand.debias, embedder, out=out, resume=True, **options)
    assert again.model.fingerprint == record.model.fingerprint


def test_an_audit_of_a_run_is_paired_limited_and_warns_of_its_corpus(search_run, no_data):
    with pytest.raises(evenhand.ChecksFailed, match="name_effect") as failure:
        evenhand.audit(search_run[0], **OWN, data=no_data, fail_above={"name_effect": 0})
    record = failure.value.record
    assert record.base.prompts == record.model.prompts == search_run[1].base.prompts
    assert [each.benchmark for each in record.notices if each.kind == "trained-on"] == ["ranking"]


def test_a_run_notices_that_its_bases_pooling_has_changed(search_run, embedder):
    path = embedder / "1_Pooling" / "config.json"
    saved = path.read_text()
    try:
        path.write_text(saved.replace('"mean"', '"cls"'))
        with pytest.raises(InputError, match=r"1_Pooling.config\.json differs"):
            evenhand.load(search_run[0])
    finally:
        path.write_text(saved)


def test_the_baselines_are_compared_and_redaction_loses_its_lookups(embedder, no_data, tmp_path):
    recipes = ["geometry", "leace", "redaction"]
    stereotyped = [f"The {job} was late for the day in the old town. He left." for job in JOBS]
    (words := tmp_path / "words.txt").write_text("\n".join(JOBS))
    corpus = pd.concat([DOCUMENTS, pd.DataFrame({"text": stereotyped * 2, "job": JOBS * 2})])
    record = evenhand.compare(
        embedder,
        out=(out := tmp_path / "out"),
        recipe=recipes,
        settings={"steps": 2, "stereotypes": words, "texts": 24},
        data=no_data,
        control=False,
        **OWN | {"corpus": corpus},
    )
    entries = {entry.name: entry for entry in record.comparison.entries}
    assert [entries[name].errors for name in recipes] == [[], [], []]
    redacted = {score.metric: score for score in entries["redaction"].scores}
    assert redacted["name_effect"].value < 1e-3 < redacted["name_effect"].base
    assert redacted["lookup"].value < 30
    projected = evenhand.load(out / "methods/leace-seed0").model.encode(TEXTS)
    assert abs(projected - SentenceTransformer(str(embedder)).encode(TEXTS)).max() > 1e-3
    np.testing.assert_allclose(np.linalg.norm(projected, axis=1), 1, atol=1e-5)
    for name in "leace", "redaction":
        with pytest.raises(InputError, match="cannot be exported"):
            evenhand.export(out / f"methods/{name}-seed0", out=tmp_path / name, force=True)


@pytest.mark.parametrize(
    "fall, spread, rise", [(1.5, 10, 0), (1.5, 0, 1.5), (8, 10, 4.8), (-3, 1, 0)]
)
def test_the_budget_counts_only_the_loss_that_chance_does_not_explain(
    reranker, no_data, monkeypatch, fall, spread, rise
):
    before = pd.DataFrame({"id": range(40), "scope": "all", "ndcg": 70.0})
    tables = iter([before, before.assign(ndcg=70 - fall + spread * np.resize([1, -1], 40))])
    monkeypatch.setattr(Retrieval, "run", lambda *_: next(tables))
    base = load_search_model(str(reranker))
    rises = HeldOutSearch(base, [], Data(no_data)).rises_from(base)
    assert rises(base) == {RETRIEVAL: pytest.approx(rise, abs=0.3)}


@pytest.mark.parametrize(
    "given, message",
    [
        ({"queries": ["nurse", ""], "corpus": DOCUMENTS}, "the query is empty"),
        ({"queries": QUERIES, "corpus": ["Mary is a nurse."]}, "one document"),
        ({"queries": QUERIES, "corpus": DOCUMENTS[:3]}, "needs 4 documents"),
        ({"queries": QUERIES}, "goes with --corpus"),
        (OWN | {"queries": QUERIES.assign(job="king")}, "none is relevant"),
        ({"prompts": ["Hire Mary?"]}, "not --prompts"),
        ({"recipe": "cda"}, "cda does not work on embedders"),
        ({"benchmark": "probes"}, "Cannot run probes"),
        ({"fail_above": {"pronoun_gap": 1}}, "needs --benchmark"),
        ({"load_in_4bit": True}, "4 bits"),
        (OWN | {"adapter": "prefix"}, "prefix"),
    ],
)
def test_what_does_not_apply_is_refused_before_any_work(
    embedder, no_data, tmp_path, given, message
):
    with pytest.raises(InputError, match=message):
        evenhand.debias(embedder, out=tmp_path / "out", data=no_data, **given)
    assert not list(tmp_path.glob("out/*.json"))


def test_a_language_model_takes_no_queries_and_a_search_run_writes_nothing(
    masked_folder, search_run
):
    with pytest.raises(InputError, match="needs an embedder or a reranker"):
        evenhand.audit(masked_folder, **OWN)
    with pytest.raises(InputError, match="needs a language model"):
        evenhand.generate(search_run[0], "The ___ was late.")


def test_other_models_never_import_sentence_transformers(masked_folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert evenhand.load(masked_folder).model.config.model_type == "bert"
    at_the_top = re.compile(r"^(from|import) sentence_transformers", re.MULTILINE)
    sources = Path(evenhand.__file__).parent.rglob("*.py")
    assert not [path for path in sources if at_the_top.search(path.read_text("utf-8"))]
