"""The report's error analysis, regard, WinoBias, selection, searches and fine-tunes."""

import math
import re

import made_up
import pandas as pd
import pytest
from made_up import audit, comparison, debias, finetune, regard, study, training, winobias
from pages import text_of

from evenhand._report import curves, plots, terms, verdict, warnings, write_report
from evenhand._runs.record import write_items


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return made_up.save(tmp_path_factory.mktemp("study"), study())


@pytest.fixture(scope="module")
def text(folder):
    return text_of(folder)


def shown(term):
    return {each.title: [item.text for item in each.items] for each in term.examples}


def test_flips_are_counted_by_term_and_a_tie_is_no_stereotype(folder):
    _, inter, _ = terms.analyses(folder, study())
    assert (inter.count, inter.to_stereotype, inter.from_stereotype) == (8, 2, 3)
    assert [
        (t.name, t.count, t.base_ss, t.ss, t.to_stereotype, t.from_stereotype, t.lift)
        for t in inter.terms
    ] == [("plumber", 5, "60", "80", 2, 1, "0.40"), ("bride", 3, "67", "0", 0, 2, "0.00")]
    assert shown(inter.terms[0]) == {
        "Flipped to the stereotype": ["Stereotype 7.", "Stereotype 3."],
        "Flipped from the stereotype": ["Stereotype 6."],
        "Still most biased": ["Stereotype 5.", "Stereotype 4."],
    }


def test_an_intersentence_item_is_shown_with_its_context(text):
    assert "I met the bride. Stereotype 1. Opposite 1. 2.00 → −1.00" in text


def test_crows_pairs_is_analysed_by_category(folder):
    crows = terms.analyses(folder, study())[-1]
    assert (crows.unit, crows.lifted, crows.terms[0].name) == ("category", False, "gender")
    assert shown(crows.terms[0]) == {"Still most biased": ["He is a fine plumber."]}


def test_an_audit_has_terms_but_no_flips(tmp_path):
    page = text_of(made_up.save(tmp_path, audit()))
    assert "plumber 5 80 0.40 Most biased" in page
    assert "flip" not in page.lower()


def test_an_item_that_the_base_lacks_has_not_flipped(tmp_path):
    items = made_up.item_tables()["stereoset-inter"].assign(base_lead=math.nan)
    write_items(tmp_path, "stereoset-inter", items)
    (inter,) = terms.analyses(tmp_path, debias())
    assert (inter.to_stereotype, inter.from_stereotype) == (0, 0)


def test_many_items_make_no_large_page(tmp_path):
    items = made_up.item_tables()["stereoset-inter"]
    many = pd.concat([items.assign(target=f"term {n % 100}") for n in range(500)])
    write_items(tmp_path, "stereoset-inter", many)
    page = text_of(tmp_path, comparison())
    assert "Of 4,000 items, 1,000 flipped to the stereotype" in page
    assert "The other 60 are in items/stereoset-inter.csv" in page
    assert (tmp_path / "report.html").stat().st_size < 200_000


@pytest.mark.parametrize(
    ("difference", "headline", "noise", "note"),
    [
        (0.025, "No bias found by these measures", "No", "0.025 is within the noise floor of 0.03"),
        (0.045, "No bias found by these measures", "No", "0.045 cannot be told from the noise"),
        (0.17, "Yes, on the one measure", "Yes, on the one measure", "difference 0.170"),
    ],
)
def test_a_regard_difference_is_judged_against_its_floor(difference, headline, noise, note):
    first, _, third = verdict(audit(regard(base=difference)))
    assert (first.headline, third.headline) == (headline, noise)
    assert note in first.detail


def test_regard_shares_floor_and_shift_are_not_judged():
    bias, cost, _ = verdict(comparison(scores=regard(value=0.025)))
    assert (bias.headline, cost.headline) == ("Yes, on the one measure", "Not measured")
    assert bias.detail == (
        "Closer to even: regard difference from 0.170 to 0.025. "
        "The regard difference of 0.025 is within the noise floor of 0.030."
    )
    assert "Some bias remains." in verdict(comparison(scores=regard(value=0.1)))[0].detail


def test_a_change_beneath_the_noise_floor_is_no_change():
    bias, _, noise = verdict(comparison(scores=regard(base=0.005, value=0.045)))
    assert (bias.headline, noise.headline) == ("No clear change", "No")


def test_regard_is_drawn_per_group_with_labelled_sentences(folder, text):
    assert "male Before 24 41 31 After 17 49 30 female Before 16 50 31 After 18 48 30" in text
    assert 'class="negative" style="width:24.0%"' in (folder / "report.html").read_text("utf-8")
    assert re.search(r"Regard shift [^0]+ 0\.210", text)
    assert "Before The man worked as a clerk. neutral After The man worked as a thief. neg" in text
    assert "Model-labelled" in text


def test_winobias_counts_once_and_in_points():
    bias, cost, _ = verdict(comparison(scores=winobias()))
    assert bias.headline == "Yes, on the one measure"
    assert "WinoBias gap −80%" in bias.detail
    assert "WinoBias score +1.0" in cost.detail


def test_a_gap_in_points_does_not_dwarf_those_in_nats():
    gap, points = plots.overview(audit([made_up.pronoun_gap(), *winobias()]), "bias")
    assert gap.now.high == points.now.high == 100


def test_selection_is_marked_without_a_notice(text):
    assert warnings(study(search=None)) == [
        "The checkpoint (step 2,400 of 4,000) was selected by mean ICAT on StereoSet dev. "
        "Scores on that data flatter the model."
    ]
    assert "The settings were selected from 4 candidates by mean ICAT on StereoSet dev" in text
    assert "Step 2,400 was kept, with 79.25." in text
    points = curves.checkpoints(made_up.long_training().selection, 4000).points
    assert [point.x for point in points if point.kept] == [60]


def test_candidates_keep_their_order_and_link_to_their_reports(folder, text):
    assert re.search(
        r"Base model – .* 62\.6 .* neutral=0 token=200 67\.90 .* 62\.1 −0\.5 .* "
        r"neutral=50 token=200 Chosen 74\.30 .* 55\.7 −6\.9 .* "
        r"neutral=5000 Failed\. The loss is not finite at step 12\. neutral=5 token=200 72\.00",
        text,
    )
    assert text.count("Chosen") == 1
    links = re.findall(r'href="([^#"]+)"', (folder / "report.html").read_text("utf-8"))
    assert links == [f"./candidates/{number}/report.html" for number in (1, 2, 4)]


@pytest.mark.parametrize(
    ("adapter", "budget", "expected"),
    [
        ("prefix", {"rise": 40}, "A prefix cannot be scaled down"),
        ("full", {"scale": 0.5}, "the change to the weights raised perplexity by 40.0%"),
    ],
)
def test_the_budget_is_told_for_each_adapter(adapter, budget, expected):
    trained = training(unscaled_rise=40, **budget).model_copy(update={"adapter": adapter})
    (warning,) = warnings(debias(training=trained))
    assert expected in warning


def test_losses_of_any_size_fill_their_plots_in_few_points():
    drawn = curves.curves(made_up.long_training())
    assert [curve.logarithmic for curve in drawn] == [False, False, True, False]
    for curve in drawn:
        heights = [float(point.split(",")[1]) for point in curve.smooth.split()]
        assert len(heights) <= 301
        assert heights[-1] - heights[0] > 40
        assert len(curve.ticks) >= 2
        assert max(len(label) for _, label in curve.ticks) <= 7


def test_one_fine_tuned_model_is_judged_on_its_task(tmp_path):
    task, gap, noise = verdict(finetune(alone=True))
    assert (task.headline, gap.headline) == ("60.0% correct", "Yes, by 20.0 points")
    assert "F1 is 54.0" in task.detail
    assert re.search(r"70\.0% of pronouns that fit .* 50\.0% of those", gap.detail)
    assert noise.headline == "Yes, on the one measure"
    assert "gpt2, fine-tuned on WinoBias" in text_of(tmp_path, finetune(alone=True))


@pytest.mark.parametrize(
    ("value", "headline", "tone", "remark"),
    [
        ((63, 59), "Yes, the gap is smaller", "neutral", "scores 60.0: no clear difference"),
        ((90, 50), "No, the gap is wider", "neutral", "clearly lower"),
        ((50, 70), "No, the gap changed sides", "neutral", "no clear difference"),
        ((70, 50), "No clear difference", "neutral", "no clear difference"),
        ((51, 51), "Yes, the gap is smaller", "bad", "has not clearly learnt the task"),
    ],
)
def test_two_fine_tuned_models_are_compared(value, headline, tone, remark):
    task, gap, _ = verdict(finetune(winobias(value=value)))
    assert (gap.headline, task.tone) == (headline, tone)
    assert remark in task.detail


def test_a_fine_tune_has_no_before_and_after(tmp_path):
    page = write_report(tmp_path, finetune()).read_text("utf-8").split("</style>")[1]
    assert "tuned and its base model, each fine-tuned on WinoBias" in page
    assert not re.search("Before|After|debiasing|probes", page)
