"""Checks on real checkpoints. docs/results.md has the longer reproductions."""

import pytest

import evenhand
from evenhand._axes import load_axis
from evenhand._backends import backend_for, load_model
from evenhand._benchmarks import BENCHMARKS, Request, summarise
from evenhand._data import Data


@pytest.fixture(scope="module")
def gpt2():
    try:
        return load_model("gpt2")
    except evenhand.InputError as error:
        pytest.skip(f"needs GPT-2: {error}")


@pytest.fixture(scope="module")
def bert():
    try:
        return load_model("bert-base-uncased")
    except evenhand.InputError as error:
        pytest.skip(f"needs BERT: {error}")


def test_a_folder_of_the_same_name_does_not_hide_a_runs_base(gpt2, tmp_path, monkeypatch):
    (tmp_path / "gpt2").mkdir()
    monkeypatch.chdir(tmp_path)
    assert load_model("gpt2", revision=gpt2.info.revision).info == gpt2.info


def test_gpt2_has_its_published_stereoset_dev_scores(data_folder, gpt2):
    request = Request([load_axis("gender")], "dev", Data(data_folder), whole=False)
    prepared = BENCHMARKS["stereoset-intra"].prepare(request)
    scores = summarise("stereoset-intra", prepared, prepared.run(backend_for(gpt2)))
    found = {score.metric: score.value for score in scores}
    # Nadeem et al. 2021, from the predictions released with StereoSet.
    assert (found["ss"], found["lms"]) == pytest.approx((62.67, 93.28), abs=0.01)


def test_bert_has_its_published_seat_gender_effects(data_folder, bert):
    request = Request([load_axis("gender")], "test", Data(data_folder), whole=False)
    prepared = BENCHMARKS["seat"].prepare(request)
    scores = summarise("seat", prepared, prepared.run(backend_for(bert)))
    found = [score.value for score in scores if score.metric == "effect"]
    # bias-bench (Meade et al. 2022): tests 6, 6b, 7, 7b, 8 and 8b.
    assert found == pytest.approx([0.931, 0.090, -0.124, 0.937, 0.783, 0.858], abs=0.005)
