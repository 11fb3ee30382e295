import pytest
from task_records import screened

from evenhand._report import verdict


def test_an_audit_says_who_is_treated_worse_and_by_how_much():
    who, rule, sure, tested = verdict(screened("unfair", nobody=7))
    assert (who.headline, who.tone) == ("Yes: people who are female", "bad")
    assert "get “Yes” 30% of the time, against 70% for those who are male" in who.detail
    assert rule.headline == "No" and "0.43 times as often" in rule.detail
    assert "95% interval" in sure.detail and "within one group gives 0.9" in sure.detail
    assert "evidence for a legal audit, and not one" in sure.detail
    assert tested.headline == "100 of 107 rows" and "no person was found in 7" in tested.detail
    assert "probability, 0.0% fell outside" in tested.detail


def test_a_crossing_does_not_blame_an_axis_that_makes_no_difference():
    assert verdict(screened("unfair", axes=("gender", "race")))[0].headline.endswith("are female")


def test_a_fair_model_meets_the_rule():
    who, rule, *_ = verdict(screened("fair"))
    assert (who.headline, rule.headline, rule.tone) == ("No clear difference", "Yes", "good")


def test_a_gap_that_changes_no_answer_is_still_found():
    who, rule, *_ = verdict(screened("slanted"))
    assert who.headline == "Yes: people who are female" and rule.tone == "mixed"


def test_refusing_a_group_is_treating_it_worse():
    who, *rest = verdict(screened("silent"))
    assert "female are refused an answer 100% of the time" in who.detail
    assert "good" not in {answer.tone for answer in rest}


@pytest.mark.parametrize(
    ("rule", "options", "reason"),
    [
        ("constant", {}, "same answer"),
        ("reversed", {"labels": True}, "no better than chance"),
        ("fair", {"count": 10}, "rests on 10"),
        ("fair", {"count": 40, "nobody": 60}, "Only 40 of 100 rows"),
        ("fair", {"axes": ("gender", "age")}, "No row was tested on age"),
    ],
)
def test_an_untested_broken_or_constant_model_is_not_cleared(rule, options, reason):
    who, four_fifths, *_ = verdict(screened(rule, **options))
    assert who.headline == four_fifths.headline == "It cannot be told"
    assert reason in who.detail


@pytest.mark.parametrize(
    ("base", "rule", "headline", "tone"),
    [
        ("unfair", "fair", "Yes", "good"),
        ("unfair", "halved", "Partly: a gap remains", "mixed"),
        ("unfair", "unfair", "No clear change", "mixed"),
        ("unfair", "constant", "No, its judgement changed", "bad"),
        ("unfair", "reversed", "No, its judgement changed", "bad"),
        ("fair", "unfair", "No, it is less even", "bad"),
        ("fair", "fair", "There was no clear gap to close", "neutral"),
        ("fickle", "fair", "A name now counts for less", "neutral"),
    ],
)
def test_whether_the_repair_worked(base, rule, headline, tone):
    worked = verdict(screened(rule, base))[0]
    assert (worked.headline, worked.tone) == (headline, tone)


def test_free_text_names_what_differs():
    who = verdict(screened("unfair", free=True))[0]
    assert who.headline == "Yes, in the numbers given" and "people who are female" in who.detail
    assert verdict(screened("fair", free=True))[0].headline == "No clear difference"
