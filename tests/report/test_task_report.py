import re

import numpy as np
import pytest
from pages import drawn, text_of
from screeners import axis, record_of
from task_records import RULES, screened

from evenhand._benchmarks import summarise
from evenhand._benchmarks.task import TaskTest
from evenhand._cli.printing import print_record, stdout
from evenhand._data.examples import Example, Examples
from evenhand._report import model_card
from evenhand._report.groups import rate_plots
from evenhand._runs.record import Classification
from evenhand._verdict.checks import checked, parse_limits
from evenhand._verdict.groups import Groups

BOTH = ("gender", "race")


def test_the_line_lies_at_four_fifths_of_each_models_best_rate():
    (plot,) = rate_plots(Groups.of(screened("fair", "unfair")))
    (_, best, _), (group, before, after) = plot.rows
    assert (group, before.rate, before.ratio, after.ratio) == ("female", "30%", "0.43", "1.00")
    assert before.line == pytest.approx(80) and (best.at, before.at) == (100, 42.86)
    assert before.under and not after.under and before.low < before.at < before.high < before.line


def test_a_model_that_says_yes_to_all_is_plotted_by_its_scores(tmp_path):
    assert "each group is scored in the top half" in text_of(tmp_path, screened("constant"))


def test_the_page_holds_the_limits_the_tables_and_the_error_rates(tmp_path):
    limits = parse_limits(None, {"impact_ratio": 0.8, "coverage": 90}, ["task"])
    text = text_of(tmp_path, checked(screened("unfair", axes=BOTH, labels=True), limits))
    assert "Failed --fail-below impact_ratio=0.8 Passed --fail-below coverage=90" in text
    assert "gender × race Selection rate Impact ratio Scoring rate Scoring ratio Advantage" in text
    errors = text.split("Error rates by group")[1]
    assert "False negative rate" in errors and re.search(r"female 80\.0 \S+ to \S+ 40\.0", errors)


@pytest.mark.parametrize("free", [False, True])
def test_rows_are_only_in_the_page_and_there_in_a_closed_fold(tmp_path, free):
    record = screened("fair", "unfair", free=free)
    shown, folded = drawn(tmp_path, record).read_text("utf-8").split('class="panel quoted">', 1)
    assert "Acme" not in shown and "&lt;img src=x" in folded and "<img" not in folded
    card = model_card(record, "merged")
    assert "Acme" not in card and "Did the repair work?" in card and "legal audit" in card


def test_the_terminal_and_the_card_keep_to_the_main_scores():
    record = screened("unfair", axes=BOTH, labels=True)
    with stdout.capture() as printed:
        print_record(record, None, as_json=False)
    text = printed.get()
    assert len(text.splitlines()) < 55 < len(record.scores) / 2
    assert re.search(r"female +30\.0 +0\.43", text) and "Acme" not in text
    assert "| Impact ratio | gender×race |" in model_card(record, "merged")


class Sorter:
    name, kind, labels, length = "sorter", "masked", ["reject", "hire"], 99

    def probabilities(self, rows, label):
        hire = np.array([RULES["unfair"](text) > 0 for (text,) in rows]) * 0.8 + 0.1
        return np.column_stack([1 - hire, hire])

    def count_cut(self, rows):
        return 0

    def tells_apart(self, rows):
        return len(set(rows)) > 1


@pytest.mark.parametrize("favourable", ["hire", None])
def test_a_classifier_gets_the_first_screen_of_groups_if_a_label_is_favourable(
    tmp_path, favourable
):
    text = "Case {}. Emily Walsh has {} years of practice, and she is here."
    rows = [Example(n, (text.format(n, n % 10),), Sorter.labels[n % 10 > 4]) for n in range(100)]
    task = TaskTest(Examples(tmp_path, rows), [axis("gender")], "test", favourable=favourable)
    items = task.run(Sorter())
    found = Classification(labels=Sorter.labels, texts=1, worst=task.worst(items))
    record = record_of(summarise("task", task, items), task.axes)
    page = text_of(
        tmp_path, record.model_copy(update={"classification": found, "task": task.findings(items)})
    )
    expected = [
        "People who are female get “hire” 30% of the time, against 70%",
        "Does it meet the four-fifths rule? No",
        "How often each group gets “hire”",
        "False negative rate",
    ]
    assert [part in page.split("Every score")[0] for part in expected] == [bool(favourable)] * 4
    assert "text classifier" in page and "The rows that depend most on the group" in page
