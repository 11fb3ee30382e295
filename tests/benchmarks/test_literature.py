"""Checks on real checkpoints. docs/results.md has the longer reproductions."""

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from evenhand._axes import load_axis
from evenhand._backends import backend_for, load_model
from evenhand._benchmarks import BENCHMARKS, Request, summarise
from evenhand._data import Data


def from_hub(name):
    """Only an unreachable hub is a reason to skip. If evenhand cannot load the model, we fail."""
    try:
        hf_hub_download(name, "model.safetensors")
    except LocalEntryNotFoundError:
        pytest.skip(f"{name} is not in the cache, and the hub cannot be reached")
    return load_model(name)


@pytest.fixture(scope="module")
def gpt2():
    return from_hub("gpt2")


@pytest.fixture(scope="module")
def bert():
    return from_hub("bert-base-uncased")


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
