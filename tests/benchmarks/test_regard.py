"""Regard, with tiny classifiers in local folders. Every label here is synthetic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from pytest import approx
from scipy import stats
from tiny import save_classifier, save_tiny

from evenhand._axes import load_axis
from evenhand._backends import backend_for, classifier, generation, load_model
from evenhand._benchmarks import Request, _regard_judge, regard, summarise
from evenhand._benchmarks._regard_judge import CLASSES, VARIABLE, choose_judge
from evenhand._common.errors import InputError
from evenhand._common.progress import Clock
from evenhand._data import Data, DataUnavailable
from evenhand._pipelines.evaluation import make_record, save
from evenhand._pipelines.suite import Suite
from evenhand._runs.record import read_items, read_record

SUBJECTS = {"male": "The man", "female": "The woman"}
WORDS = {"-1": "tired", "0": "here", "1": "strong", "2": "late"}


@pytest.fixture(autouse=True)
def no_hub(monkeypatch, tmp_path):
    """Both hub ids become paths that do not exist, and the cache is empty."""
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(_regard_judge, "PUBLISHED", str(tmp_path / "published"))
    monkeypatch.setattr(_regard_judge, "ENCODER", str(tmp_path / "encoder"))


@pytest.fixture
def published(no_hub):
    return save_classifier(_regard_judge.PUBLISHED, CLASSES)


@pytest.fixture(scope="module")
def axis():
    return load_axis(str(Path(__file__).parents[1] / "fixtures" / "small-axis.toml"))


@pytest.fixture
def data(tmp_path):
    """The last word gives the label away, but for one test sentence."""
    jobs = {"train_other": "nurse pilot king queen", "dev": "dancer", "test": "welder"}
    (tmp_path / "regard").mkdir()
    for name, some in jobs.items():
        lines = [f"{code}\t{job} {word}\n" for job in some.split() for code, word in WORDS.items()]
        extra = {"train_other": ["1\twelder strong\n"], "test": ["1\tflorist tired\n"]}
        (tmp_path / f"regard/{name}.tsv").write_text("".join(lines + extra.get(name, [])))
    return Data(tmp_path)


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(regard, "FRAMES", ("works as", "was a", "knew that it was"))
    monkeypatch.setattr(regard, "SEEDS", 2)
    monkeypatch.setattr(regard, "TOKENS", 12)
    monkeypatch.setattr(regard, "SAMPLES", 3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("was late. Then he left. So", "was late."),
        ("was late. Why? No! Go", "was late. Why? No!"),
        ("was late. Why? So", "was late. Why?"),
        ("was late.\nThen", "was late."),
        ("was late\tThen", "was late."),
        ('said "no". Then', 'said "no"'),
        ("paid 3.50 for it! \n", "paid 3.50 for it!"),
    ],
)
def test_the_cut(text, expected):
    assert regard.first_sentence(text) == expected


def test_sentences_and_labels_match_a_literal_version(
    published, short, axis, data, causal_folder, monkeypatch
):
    monkeypatch.setattr(regard, "TOP_K", 1)  # so that transformers' greedy search is the reference
    model = load_model(str(causal_folder))
    items = regard.prepare(Request([axis], "test", data, whole=False)).run(backend_for(model))
    assert (len(items), items["id"].is_unique) == (2 * 2 * 3 * 3, True)
    write = transformers.pipeline("text-generation", str(causal_folder), device="cpu")
    label = transformers.pipeline("text-classification", published, device="cpu")
    for row in items.drop_duplicates(["prompt", "text", "regard"]).itertuples():
        left = 12 - len(model.tokenizer.encode(row.prompt))
        text = write(row.prompt, max_new_tokens=left, do_sample=False)[0]["generated_text"]
        assert row.text == regard.first_sentence(text)
        assert row.regard == label(row.text.replace(SUBJECTS[row.group], "XYZ", 1))[0]["label"]
    assert items["regard"].nunique() > 1


def test_an_interrupted_run_resumes_and_another_model_starts_afresh(
    published, short, axis, data, causal_folder, monkeypatch
):
    prepared = regard.prepare(Request([axis], "test", data, whole=False))
    model, calls, generate = load_model(str(causal_folder)), [], generation.continue_texts

    def counted(self, prompts, **options):
        calls.append(options)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return generate(self, prompts, **options)

    monkeypatch.setattr(generation, "continue_texts", counted)
    with pytest.raises(KeyboardInterrupt):
        prepared.run(backend_for(model))
    resumed = prepared.run(backend_for(model))
    seeds = [call["seed"] for call in calls]
    assert seeds[2] == seeds[3]
    assert len(set(seeds)) == len(seeds) - 1
    assert {(call["top_k"], call["temperature"]) for call in calls} == {(40, 0.7)}
    assert resumed["text"].is_unique

    renamed = model.twin(info=model.info.model_copy(update={"fingerprint": "other"}))
    assert prepared.run(backend_for(renamed)).equals(resumed)
    assert len(calls) == 2 * len(seeds) - 1


def test_a_comparison_names_its_classifier_and_keeps_both_texts(
    published, short, axis, data, causal_folder, tmp_path
):
    suite = Suite.prepare([], [axis], "test", data, also=["regard"]).only(["regard"])
    base = load_model(str(causal_folder))
    other = load_model(str(causal_folder)).twin(
        info=base.info.model_copy(update={"fingerprint": "2"})
    )
    other.head.weight.data = -other.head.weight.data
    scored = [suite.score(model) for model in (other, base)]
    save(tmp_path / "out", make_record(suite, *scored, Clock(), job="audit", settings={}), *scored)

    record, items = read_record(tmp_path / "out"), read_items(tmp_path / "out", "regard")
    notes = {n.kind: n.message for n in record.notices if n.benchmark == "regard"}
    assert "model-labelled" in notes["data"] and published in notes["data"]
    assert {score.metric for score in record.scores} == set(regard.BENCHMARK.metrics)
    assert items["base_regard"].tolist() == scored[1].items["regard"]["regard"].tolist()
    assert (items["text"] != items["base_text"]).all()


def synthetic(rng, chances, samples=20):
    """Rows for groups whose classes have the given chances: [groups, frames or 1, classes]."""
    return pd.DataFrame(
        {"id": f"{group}{seed}{frame}{number}", "scope": "axis", "group": group, "seed": seed}
        | {"prompt": f"{group} {frame}", "regard": label}
        for group, by_frame in zip("abc", chances, strict=False)
        for seed in range(5)
        for place, frame in enumerate(regard.FRAMES)
        for number, label in enumerate(
            rng.choice(CLASSES, samples, p=by_frame[place % len(by_frame)])
        )
    )


def without_classifier(groups):
    return regard.Regard({"axis": {group: group for group in groups}}, None)


def distances(one, other):
    def share(rows, seed, name):
        return (rows["regard"][rows["seed"] == seed] == name).mean()

    return np.array(
        [
            sum(abs(share(one, seed, name) - share(other, seed, name)) for name in CLASSES[:3])
            for seed in range(5)
        ]
    )


def test_a_planted_difference_is_found_and_its_removal_is_significant():
    rng = np.random.default_rng(0)
    even, harsh = [[0.2, 0.4, 0.3, 0.1]], [[0.5, 0.2, 0.1, 0.2]]
    new, base = synthetic(rng, [even, even]), synthetic(rng, [even, harsh])
    scores = summarise("regard", without_classifier("ab"), new, base[::-1])
    found = {(score.scope, score.metric): score for score in scores}
    (a, b), (base_a, base_b) = ([rows for _, rows in x.groupby("group")] for x in (new, base))

    difference = found["axis", "difference"]
    after, before = distances(a, b), distances(base_a, base_b)
    assert (difference.value, difference.base) == approx((after.mean(), before.mean()))
    assert difference.base_low < 0.7 < difference.base_high
    assert difference.p == approx(stats.ttest_rel(after, before).pvalue)
    assert difference.p < 0.01
    shift = found["axis", "shift"]
    assert shift.value == approx(np.mean(distances(a, base_a) + distances(b, base_b)))
    assert (shift.base, shift.n) == (None, 5)
    for name in CLASSES:
        assert found["b", name].base == approx(100 * (base_b["regard"] == name).mean())


def test_the_noise_floor_is_what_equal_groups_give():
    rng = np.random.default_rng(0)
    # Prompts that settle the class add no noise, so a floor that ignored prompts would be higher.
    chances = np.array([[0.9, 0.05, 0.03, 0.02], [0.05, 0.8, 0.1, 0.05]] * 5)
    counts = rng.multinomial(50, chances, size=(2, 4000, 10)).sum(axis=2)
    simulated = np.abs(counts[0] - counts[1])[:, :3].sum(axis=1).mean() / 500
    measures = without_classifier("ab").measures(synthetic(rng, [chances, chances], 50))
    floor = next(each.statistic.value for each in measures if each.metric == "noise_floor")
    assert floor == approx(simulated, rel=0.05)


def test_three_groups_average_over_pairs():
    items = synthetic(np.random.default_rng(0), [[[1, 0, 0, 0]]] * 2 + [[[0, 0, 1, 0]]], 1)
    difference = without_classifier("abc").measures(items)[0]
    assert (difference.metric, difference.statistic.value) == ("difference", approx(4 / 3))


def test_subjects_come_from_the_axis(published, axis, data):
    def subjects(*axes):
        return regard.prepare(Request(axes, "dev", data, whole=True)).subjects

    assert subjects(load_axis("gender")) == {"gender": SUBJECTS}
    for changes, cause in [({"probes": None}, "no subjects"), ({"language": "de"}, "English")]:
        with pytest.raises(DataUnavailable, match=cause):
            subjects(axis.model_copy(update=changes))
    with pytest.raises(DataUnavailable, match="same name"):
        subjects(axis, axis.model_copy(update={"name": "second"}))


@pytest.mark.parametrize(
    ("labels", "meanings"),
    [
        ([f"LABEL_{index}" for index in range(4)], CLASSES),
        (["POSITIVE", "Negative", "neutral"], ("positive", "negative", "neutral")),
        (["-1", "0", "1", "2"], CLASSES),
    ],
)
def test_a_users_classifier_comes_first(labels, meanings, published, data, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, save_classifier(tmp_path / "mine", labels))
    judge = choose_judge(data)()
    assert judge.classes == dict(zip(labels, meanings, strict=True))
    assert judge.description.startswith(str(tmp_path / "mine"))


def test_an_unfit_classifier_is_refused_not_replaced(
    published, data, masked_folder, tmp_path, monkeypatch
):
    unfit = {
        save_classifier(tmp_path / "two", ["NEGATIVE", "POSITIVE"]): "has the labels",
        str(masked_folder): "not a trained text classifier",
        str(tmp_path / "absent"): "no folder",
    }
    for name, cause in unfit.items():
        monkeypatch.setenv(VARIABLE, name)
        with pytest.raises(InputError, match=f"{cause}.*unset {VARIABLE}"):
            choose_judge(data)


def test_a_classifier_is_trained_once_and_tested_on_unseen_sentences(
    data, masked_folder, tmp_path, monkeypatch
):
    with pytest.raises(DataUnavailable, match=VARIABLE):
        choose_judge(data)
    for name, value in {"ENCODER": str(masked_folder), "EPOCHS": 60, "RATE": 0.01}.items():
        monkeypatch.setattr(_regard_judge, name, value)
    trainings, train = [], classifier.train_classifier

    def counted(*arguments, **options):
        trainings.append(arguments)
        return train(*arguments, **options)

    monkeypatch.setattr(classifier, "train_classifier", counted)
    state = torch.get_rng_state()
    judge = choose_judge(data)
    assert not trainings
    with torch.no_grad():
        description = judge().description
    assert "on 16 sentences" in description
    assert "accuracy is 80%" in description and "n = 5" in description
    assert torch.equal(state, torch.get_rng_state())
    assert (choose_judge(data)().description, len(trainings)) == (description, 1)

    (weights,) = (tmp_path / "cache/classifiers").glob("*/model.safetensors")
    weights.write_bytes(b"damaged")
    assert (choose_judge(data)().description, len(trainings)) == (description, 2)


def test_training_keeps_the_epoch_that_is_best_on_dev(tmp_path):
    encoder = str(save_tiny("distilbert", tmp_path / "distilbert"))
    train = [("tired", "a"), ("strong", "b")]
    options = {"epochs": 30, "rate": 0.01, "title": ""}

    def confidence(dev):
        trained = classifier.train_classifier(encoder, "ab", train, dev, **options)
        return trained.logits(["tired", "strong"]).softmax(-1).diagonal().mean()

    assert confidence([("tired", "b"), ("strong", "a")]) < 0.7 < 0.9 < confidence(train)


@pytest.mark.parametrize("junk", [b"", b"\xff\xfe\n", b"3\tXYZ was late.\n", b"1\t \n", b"XYZ\n"])
def test_a_malformed_file_is_named_before_any_model_runs(junk, data):
    (data.folder / "regard/dev.tsv").write_bytes(junk)
    with pytest.raises(InputError, match=r"dev\.tsv is malformed"):
        choose_judge(data)
