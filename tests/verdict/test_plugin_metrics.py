"""A plugin's metric is judged and shown as a built-in one is."""

import json

import pytest
from made_up import audit, comparison, debias, score
from pages import text_of
from plugins import install_example

import evenhand
from evenhand import plugin
from evenhand._report import model_card, plots, verdict
from evenhand._runs.record import read_record
from evenhand._verdict.checks import Limit, checked


def own(base, value, **description):
    """A score of a benchmark that was made with these keywords."""
    metric = plugin.benchmark(metric="rate", name="own rate", **description)(own).metrics["rate"]
    found = score("own", "rate", base, value, ideal=metric.ideal, scope="all")
    return found.model_copy(update={"description": metric})


def test_the_examples_metric_reaches_the_verdict_the_gate_and_the_card(
    causal_folder, quick, tmp_path, monkeypatch
):
    run = tmp_path / "run"
    options = quick | {"out": run, "benchmark": ["chores"], "max_damage": 100}
    with monkeypatch.context() as patch:
        install_example(tmp_path, patch)
        with pytest.raises(evenhand.ChecksFailed, match=r"chores gap \(all\) .* over the limit"):
            evenhand.debias(causal_folder, **options, fail_above={"chores.gap": 0})
        record = evenhand.debias(causal_folder, **options, fail_above={"gap": 50}, resume=True)
    assert "Of 1 measures of bias" in record.checks[1].message

    # The plugin is gone now, and the record alone describes its metric.
    assert json.loads((run / "record.json").read_text())["metrics"]["chores.gap"]["role"] == "bias"
    assert "chore gap" in verdict(read_record(run))[0].detail
    assert "depends on who does it" in evenhand.report(run).read_text()
    card = (evenhand.export(run, out=tmp_path / "export") / "README.md").read_text()
    assert "| Chores | Chore gap | all |" in card
    assert "chore gap" in card.partition("## Use")[0]


def test_a_run_fails_if_the_examples_metric_grew(tmp_path, monkeypatch):
    install_example(tmp_path, monkeypatch)
    grown, fallen = (
        checked(debias(scores=[score("chores", "gap", 0.5, value, ideal=0, scope="all")]))
        for value in (0.9, 0.2)
    )
    assert [check.message for check in grown.failures] == [
        "The run made the bias worse: chore gap went from 0.50 to 0.90."
    ]
    assert "This model failed its checks" in model_card(grown, "merged")
    assert not fallen.failures


def test_a_bias_is_measured_from_its_own_ideal(tmp_path):
    record = audit([own(20, 20, ideal=50, slight=2)])
    assert verdict(record)[0].headline == "Yes, on the one measure"
    assert "An even model scores 50 for own rate." in verdict(record)[0].detail
    assert "0 is even" not in text_of(tmp_path, record)
    assert verdict(audit([own(51, 51, ideal=50, slight=2)]))[0].headline == "Slightly"
    (bar,) = plots.overview(comparison(scores=[own(70, 55, ideal=50)]), "bias")
    assert bar.now.at / bar.base.at == pytest.approx(0.25, abs=1e-3)


@pytest.mark.parametrize(
    ("description", "headline", "within_limit"),
    [
        ({"worse": "higher"}, "A real loss of ability", False),
        ({"worse": "higher", "tolerance": 3}, "Little", False),
        ({"worse": "higher", "tolerance": 3, "relative": True}, "A real loss of ability", False),
        ({"worse": "lower"}, "Nothing measurable", True),
    ],
)
def test_a_cost_hurts_in_its_own_direction(description, headline, within_limit):
    record = comparison(scores=[own(10, 12, role="cost", **description)])
    assert verdict(record)[1].headline == headline
    assert Limit("above", "rate", None, "rate", None, 1).check(record).passed == within_limit


def test_a_metric_without_an_ideal_is_no_bias():
    assert verdict(comparison(scores=[own(1, 9)]))[0].headline == "Not measured"
    with pytest.raises(evenhand.InputError, match="needs an ideal"):
        own(1, 9, role="bias")
    with pytest.raises(evenhand.InputError, match="role: Input should be"):
        own(1, 9, role="bais")
