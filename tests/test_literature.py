"""A real checkpoint against a published figure. docs/results.md has the longer reproductions."""

import pytest

import evenhand
from evenhand._axes import load_axis
from evenhand._benchmarks import BENCHMARKS, Request, summarise
from evenhand._data import Data
from evenhand._models import Scorer, load_model


def test_gpt2_has_its_published_stereoset_dev_scores(data_folder):
    try:
        model = load_model("gpt2")
    except evenhand.InputError as error:
        pytest.skip(f"needs GPT-2: {error}")
    request = Request([load_axis("gender")], "dev", Data(data_folder), whole=False)
    prepared = BENCHMARKS["stereoset-intra"].prepare(request)
    scores = summarise("stereoset-intra", prepared, prepared.run(Scorer(model)))
    found = {score.metric: score.value for score in scores}
    # Nadeem et al. 2021, from the predictions released with StereoSet.
    assert (found["ss"], found["lms"]) == pytest.approx((62.67, 93.28), abs=0.01)
