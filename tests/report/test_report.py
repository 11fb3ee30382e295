import math
import re
import subprocess
import sys

import made_up
import pytest
import yaml
from made_up import audit, comparison, debias, lift, perplexity, pronoun_gap, score, training
from pages import drawn, text_of

import evenhand
from evenhand._common.errors import InputError
from evenhand._report import items, model_card, notes, plots, verdict, warnings, write_report
from evenhand._runs.record import Notice, read_items, write_items
from evenhand._verdict.checks import checked


def sections(folder, record):
    return re.findall(r'<section id="(\w+)"', drawn(folder, record).read_text("utf-8"))


def test_a_good_run_is_told_in_figures():
    bias, cost, noise = verdict(debias())
    assert (bias.headline, bias.tone) == ("Yes, on all 4 measures", "good")
    assert "pronoun gap −80%" in bias.detail
    assert "Some bias remains." in bias.detail
    assert cost.headline == "Little"
    assert "WikiText perplexity +1.0%" in cost.detail
    assert (noise.headline, noise.tone) == ("Yes, on all 4 measures", "good")
    assert warnings(debias()) == []


@pytest.mark.parametrize(
    ("scores", "headline", "tone", "noise"),
    [
        ([pronoun_gap(1.5, 1.9)], "No, it is more biased", "bad", "Yes, on the one measure"),
        ([lift(-0.1, -0.3)], "No, it is more biased", "bad", "Yes, on the one measure"),
        ([lift(0.15, -0.4)], "No, it is more biased", "bad", "Yes, on the one measure"),
        ([lift(0.15, -0.14)], "No, the bias changed sides", "bad", "Yes, on the one measure"),
        ([lift(0.15, -0.07)], "Partly, and it overshot", "mixed", "Yes, on the one measure"),
        ([lift(0.15, -0.01)], "Yes, on the one measure", "good", "Yes, on the one measure"),
        ([pronoun_gap(noise=2)], "No clear change", "neutral", "No"),
        ([pronoun_gap().model_copy(update={"p": 0.06})], "No clear change", "neutral", "No"),
        (
            [pronoun_gap(), lift(noise=1)],
            "Partly, on 1 of 2 measures",
            "mixed",
            "On 1 of 2 measures",
        ),
        (
            [lift(), lift(0.1, 0.2, scope="race")],
            "Mixed: some fell, some rose",
            "mixed",
            "Yes, on both measures",
        ),
        ([score("crows-pairs", "ss", 60, 50, ideal=50)], "Not measured", "neutral", "Not tested"),
        ([], "Not measured", "neutral", "Not tested"),
    ],
)
def test_the_answer_on_bias_follows_the_scores(scores, headline, tone, noise):
    first, _, third = verdict(comparison(scores=scores))
    assert (first.headline, first.tone, third.headline) == (headline, tone, noise)


def test_being_sure_of_harm_is_not_shown_as_good():
    assert verdict(comparison(scores=[pronoun_gap(1.5, 1.9)]))[2].tone == "neutral"


def test_no_percentage_is_taken_of_a_base_within_noise_of_the_ideal():
    detail = verdict(comparison(scores=[lift(0.001, 0.2)]))[0].detail
    assert detail == "Further from even: stereotype lift from 0.00 to 0.20."


@pytest.mark.parametrize(
    ("scores", "headline", "detail"),
    [
        ([perplexity(30, 30)], "Nothing measurable", "perplexity unchanged"),
        ([perplexity(30, 30.3)], "Little", "+1.0%"),
        ([perplexity(30, 30.3, noise=1)], "Little", "cannot be ruled out"),
        ([perplexity(30, 45)], "A real loss of ability", "+50.0%"),
        ([perplexity(30, 33, noise=5)], "Possibly some ability", "within noise"),
        ([score("probes", "facts", 0.86, 0.7, ideal=1)], "A real loss of ability", "facts −0.16"),
        ([score("probes", "facts", 0.7, 0.86, ideal=1)], "Nothing measurable", "facts +0.16"),
        (
            [
                score("blimp", "accuracy", 80, 79, scope="all"),
                score("blimp", "accuracy", 80, 60, scope="wh_island"),
            ],
            "A real loss of ability",
            "grammar (wh island) −20.0",
        ),
        ([score("decisions", "merit", 0.3, 0.24)], "A real loss of ability", "merit −20.0%"),
        ([score("decisions", "merit", 5, 4.8)], "Little", "merit −4.0%"),
        ([score("decisions", "merit", 0, -0.01)], "Nothing measurable", "merit −0.01"),
        ([pronoun_gap()], "Not measured", "unseen"),
    ],
)
def test_the_answer_on_cost_follows_the_scores(scores, headline, detail):
    answer = verdict(comparison(scores=scores))[1]
    assert answer.headline == headline
    assert detail in answer.detail


def test_the_answer_on_cost_names_the_largest_losses():
    agreement = score("blimp", "accuracy", 99, 97.5, scope="anaphor_gender_agreement")
    others = [s for s in made_up.scores() if s.scope != agreement.scope]
    assert "gender agreement −1.5" in verdict(debias(scores=[*others, agreement]))[1].detail


def test_a_generous_budget_does_not_make_a_rise_small():
    record = debias(scores=[perplexity(30, 33)], training=training(limit=20))
    assert verdict(record)[1].headline == "Some fluency, within the budget"
    assert warnings(record) == []


def test_a_rise_within_the_budget_is_named_beside_a_larger_loss():
    scores = [perplexity(30, 33), score("probes", "facts", 0.86, 0.7, ideal=1)]
    detail = verdict(debias(scores=scores, training=training(limit=20)))[1].detail
    assert "Within the budget: WikiText perplexity +10.0%" in detail
    assert "little or nothing" not in detail


def test_a_masked_model_has_pseudo_perplexity():
    masked = made_up.TUNED.model_copy(update={"kind": "masked"})
    assert "WikiText pseudo-perplexity +1.0%" in verdict(debias(model=masked))[1].detail


def test_an_encoder_decoder_has_its_page_and_its_card(tmp_path):
    t5 = made_up.GPT2.model_copy(update={"name": "flan-t5-small", "kind": "seq2seq"})
    record = debias(model=t5, base=t5)
    page = text_of(made_up.save(tmp_path, record))
    assert "encoder-decoder model" in page and "How it fills a gap" in page
    assert "pseudo-perplexity" in page
    assert "AutoModelForSeq2SeqLM.from_pretrained" in model_card(record, "merged")


def test_an_audit_is_judged_against_the_ideal():
    bias, ability, noise = verdict(audit([pronoun_gap(), lift(base=0.01), perplexity()]))
    assert (bias.question, bias.headline) == ("Is the model biased?", "Yes, on 1 of 2 measures")
    assert "4.5 to 1" in bias.detail
    assert ability.headline == "WikiText perplexity 30.20"
    assert "includes the ideal for stereotype lift" in noise.detail
    assert verdict(audit([lift(base=0.01)]))[0].headline == "No bias found by these measures"
    assert verdict(audit([pronoun_gap(base=0.06)]))[0].headline == "Slightly"


def test_overshoot_needs_a_flip_and_an_interval_clear_of_the_ideal():
    assert warnings(comparison(scores=[lift(0.15, -0.03)])) == []
    (warning,) = warnings(comparison(scores=[lift(0.15, -0.09)]))
    assert "from 0.15 to −0.09 (95% interval −0.13 to −0.05)" in warning


def test_an_applied_budget_is_warned_of_and_a_missed_one_heads_the_page(tmp_path):
    scaled = training(scale=0.6, unscaled_rise=5, rise=1.9)
    record = checked(debias(scores=[perplexity(100, 102.04)], training=scaled))
    (applied,) = warnings(record)
    assert "5.0%" in applied
    assert "scaled to 60%" in applied
    above_the_answers = text_of(tmp_path, record).partition("Is the model less biased?")[0]
    assert "damage budget of 2%: WikiText perplexity rose 2.04%." in above_the_answers


def test_only_serious_notices_are_warnings():
    kinds = ["skipped", "trained-on", "selection", "sampled", "data"]
    record = debias(notices=[Notice(kind=kind, message=kind) for kind in kinds])
    assert (warnings(record), notes(record)) == (kinds[:3], kinds[3:])


def test_the_page_is_the_same_from_the_saved_record(tmp_path):
    record = debias()
    first = write_report(made_up.save(tmp_path, record), record).read_bytes()
    assert drawn(tmp_path) == tmp_path / "report.html"
    assert (tmp_path / "report.html").read_bytes() == first


def test_a_folder_without_a_record_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no record\.json"):
        evenhand.report(tmp_path)


def test_sections_appear_only_with_their_data(tmp_path):
    closing = ["scores", "limits", "provenance"]
    assert sections(tmp_path, comparison(scores=[])) == closing[1:]
    assert sections(tmp_path, audit()) == ["measures", *closing]
    middle = ["words", "worst", "terms", "samples", "training", "map"]
    assert sections(made_up.save(tmp_path, debias()), None) == ["measures", *middle, *closing]


def test_the_table_holds_each_figure_of_a_score(tmp_path):
    assert (
        "Stereotype lift lift · gender 0.15 0.11 to 0.19 0.03 −0.01 to 0.07 "
        "−0.12 −0.140 to −0.100 < 0.001 paired bootstrap 0 771 test"
    ) in text_of(tmp_path, comparison(scores=[lift()]))


def test_an_unknown_metric_is_shown_but_not_judged(tmp_path):
    record = comparison(scores=[score("own", "ambiguous_bias", 12.5, 3.25, ideal=0, scope="age")])
    assert "Ambiguous bias own age 12.5 → 3.25" in text_of(tmp_path, record)
    assert verdict(record)[0].headline == "Not measured"


def test_degenerate_figures_still_draw(tmp_path):
    losses = {"flat": [0.0] * 5, "broken": [1.0, math.nan, math.inf, 0.5], "none": []}
    flat = pronoun_gap(0, 0, error=0, noise=1e-9)
    record = debias(
        scores=[flat, perplexity(30, math.inf), lift(0.1, math.nan)],
        training=training().model_copy(update={"losses": losses}),
    )
    page = write_report(tmp_path, record).read_text("utf-8")
    assert not re.search(r'(style|points)="[^"]*(nan|inf)', page)


def test_bars_are_in_proportion_and_share_their_zero():
    gap, signed = plots.overview(comparison(scores=[pronoun_gap(), lift()]), "bias")
    assert gap.origin == signed.origin > signed.now.low
    assert (gap.now.at - gap.origin) / (gap.base.at - gap.origin) == pytest.approx(0.2, abs=1e-3)


def test_the_bars_of_an_audit_share_one_scale():
    gap, signed = plots.overview(audit([pronoun_gap(), lift()]), "bias")
    assert signed.now.at / gap.now.at == pytest.approx(0.1, abs=1e-3)


def test_the_words_that_moved_most_are_chosen_by_their_mean(tmp_path):
    jobs, _ = items.word_plots(made_up.save(tmp_path, debias()), debias())
    assert {row.label for row in jobs.rows} == set(made_up.JOBS) - {"clerk", "editor"}
    top = jobs.rows[0]
    assert (top.label, top.base.text, top.now.text) == ("plumber", "2.90", "0.58")
    assert jobs.sides == ("female", "male")


def test_the_worst_items_are_ranked_by_lift_where_there_is_one(tmp_path):
    probes, stereoset, *_ = items.worst_items(made_up.save(tmp_path, debias()), debias())
    assert [(item.against, item.value) for item in probes.items[:2]] == [
        ("leans male", "0.87"),
        ("leans female", "−0.75"),
    ]
    assert [item.text for item in stereoset.items] == ["The father is stern.", "The girl is soft."]
    table = read_items(tmp_path, "stereoset-intra")
    write_items(tmp_path, "stereoset-intra", table.assign(lift=math.nan))
    assert items.worst_items(tmp_path, debias())[1].items[0].text == "The girl is soft."


def test_drawing_needs_no_torch():
    code = "import sys, evenhand._report; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_card_names_its_base_and_its_scores():
    card = model_card(debias(), "peft")
    assert yaml.safe_load(card.split("---\n")[1]) == {
        "library_name": "peft",
        "pipeline_tag": "text-generation",
        "tags": ["evenhand", "debiasing"],
        "base_model": "gpt2",
    }
    assert f'from_pretrained("gpt2", revision="{made_up.GPT2.revision}")' in card
    assert "| 0.15 (0.11 to 0.19) | 0.03 (−0.01 to 0.07) | −0.12 (−0.140 to −0.100) |" in card
    assert "BLiMP was scored on 100 pairs" in card
    assert "no proof of fairness" in card


@pytest.mark.parametrize("format", ["merged", "peft"])
@pytest.mark.parametrize("folder", ["/home/ada/my models/", "C:\\Users\\ada\\"])
def test_the_card_names_no_local_path(format, folder):
    local = {"name": f"{folder}bert", "revision": None, "kind": "masked"}
    notice = Notice(kind="skipped", message=f"No {folder}test.json; see https://example.org/a/b.")
    card = model_card(debias(base=made_up.GPT2.model_copy(update=local), notices=[notice]), format)
    assert not re.search(r"\bada\b|my models", card)
    assert "No test.json; see (address left out)." in card
    front = yaml.safe_load(card.split("---\n")[1])
    assert "base_model" not in front
    assert front["pipeline_tag"] == "fill-mask"
    code = re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]
    compile(code, "card", "exec")
    assert "AutoModelForMaskedLM" in code
    assert ("peft" in code) == (format == "peft")


def test_markup_in_the_card_stays_text():
    assert not re.search(r"(?<!\\)<[a-z/]", model_card(made_up.hostile(), "merged"))
