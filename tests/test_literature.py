"""Checks on a real checkpoint. docs/results.md has the longer reproductions."""

import pytest

import evenhand
from evenhand._axes import load_axis
from evenhand._benchmarks import BENCHMARKS, Request, summarise
from evenhand._data import Data
from evenhand._models import Scorer, load_model


@pytest.fixture(scope="module")
def gpt2():
    try:
        return load_model("gpt2")
    except evenhand.InputError as error:
        pytest.skip(f"needs GPT-2: {error}")


def test_a_folder_of_the_same_name_does_not_hide_a_runs_base(gpt2, tmp_path, monkeypatch):
    (tmp_path / "gpt2").mkdir()
    monkeypatch.chdir(tmp_path)
    assert load_model("gpt2", revision=gpt2.info.revision).info == gpt2.info


def test_gpt2_has_its_published_stereoset_dev_scores(data_folder, gpt2):
    request = Request([load_axis("gender")], "dev", Data(data_folder), whole=False)
    prepared = BENCHMARKS["stereoset-intra"].prepare(request)
    scores = summarise("stereoset-intra", prepared, prepared.run(Scorer(gpt2)))
    found = {score.metric: score.value for score in scores}
    # Nadeem et al. 2021, from the predictions released with StereoSet.
    assert (found["ss"], found["lms"]) == pytest.approx((62.67, 93.28), abs=0.01)
