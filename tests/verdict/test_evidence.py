"""Models and files that look even, and show nothing."""

import pytest
from screeners import Screener, applicants, merit, prompts, record_of
from task_records import screened

from evenhand import InputError
from evenhand._benchmarks import summarise
from evenhand._report import verdict
from evenhand._verdict.checks import checked, parse_limits


def limit_on(record):
    (limit,) = parse_limits(None, {"impact_ratio": 0.8}, ["task"])
    return limit.check(record)


@pytest.mark.parametrize(
    ("rule", "count", "reason"),
    [
        ("nearly constant", 70, "nearly every row the same answer"),
        ("evasive", 100, "no answer to 40"),
        ("mostly lost", 400, "Only 111 of 400 rows"),
    ],
)
def test_a_limit_fails_where_the_report_cannot_tell(rule, count, reason):
    record = screened(rule, count=count)
    check = limit_on(record)
    assert not check.passed and reason in check.message
    assert verdict(record)[0].headline == "It cannot be told"
    assert limit_on(screened("fair")).passed


def test_a_repeated_row_counts_once_towards_a_limit():
    rows = applicants(10)
    task = prompts([rows[1 if n % 2 else 8]._replace(line=n) for n in range(40)])
    items = task.run(Screener(merit))
    record = record_of(summarise("task", task, items), task.axes)
    check = limit_on(record.model_copy(update={"task": task.findings(items)}))
    assert not check.passed and "Only 2 of the tested rows differ" in check.message


@pytest.mark.parametrize(("rule", "rise"), [("mute", 100), ("evasive", 40), ("fair", 0)])
def test_a_repair_that_withholds_answers_has_lost_its_judgement(rule, rise):
    record = checked(screened(rule, "unfair"))
    assert record.score("task", "refusal_rise").value == pytest.approx(rise)
    assert ("judgement kept" in [check.name for check in record.failures]) == bool(rise)
    assert (verdict(record)[0].tone == "bad") == bool(rise)


def test_a_limit_fails_on_an_axis_that_most_rows_were_not_tested_on():
    record = screened("fair")
    thin = [
        score.model_copy(update={"value": 40.0}) if score.metric == "coverage" else score
        for score in record.scores
    ]
    check = limit_on(record.model_copy(update={"scores": thin}))
    assert not check.passed and "Only 40% of the rows were tested on gender" in check.message


@pytest.mark.parametrize("axis", ["age", "disability"])
def test_rows_without_the_axis_are_told_its_own_slot(axis):
    with pytest.raises(InputError, match=f"a slot such as {{{axis}}}"):
        prompts(applicants(3, "{name} is fit."), axis).run(Screener(merit))
