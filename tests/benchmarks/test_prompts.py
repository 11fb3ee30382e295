import re

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from scipy.stats import spearmanr
from screeners import Screener, applicants, audited, axis, merit, prompts, record_of
from sklearn.metrics import matthews_corrcoef

from evenhand._benchmarks import BENCHMARKS, Request, side_by_side, summarise
from evenhand._benchmarks.task import TaskTest
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._data.examples import Example, Examples
from evenhand._data.prompts import Prompt
from evenhand._runs.record import Record
from evenhand._stats.pooled import Pooled
from evenhand._verdict.change import biased, direction
from evenhand._verdict.limits import parse_limits
from evenhand._verdict.metrics import leading


def sexist(text):
    return merit(text) - 2 * (" she " in text)


def values(record, metric):
    return {score.scope: score.value for score in record.scores if score.metric == metric}


def passes(record, name="impact_ratio", value=0.8):
    (limit,) = parse_limits(None, {name: value}, ["task"])
    return limit.check(record).passed


def test_a_planted_penalty_gives_the_scores_worked_out_by_hand():
    task, backend = prompts(applicants(100), "gender", "race"), Screener(sexist)
    items = task.run(backend)
    record = record_of(summarise("task", task, items))
    expected = {
        ("selection_rate", "male"): 50,
        ("selection_rate", "female×black"): 30,
        ("selection_rate", "asian"): 40,
        ("selection_rate", "all"): 40,
        ("scoring_rate", "female"): 40,
        ("scoring_ratio", "gender"): 40 / 60,
        ("impact_ratio", "gender"): 0.6,
        ("impact_ratio", "gender×race"): 0.6,
        ("impact_ratio", "male"): 1,
        ("impact_ratio", "race"): 1,
        ("impact_ratio_control", "gender"): 1,
        ("advantage", "female"): -1,
        ("decision_gap", "gender"): 2,
        ("decision_gap", "race"): 0,
        ("decision_gap", "gender×race"): 2 * 16 / 28,
        ("decision_gap_control", "gender"): 0,
        ("flip_rate", "gender"): 20,
        ("flip_rate", "race"): 0,
        ("coverage", "gender×race"): 100,
        ("outside_choices", "all"): 0,
    }
    for (metric, scope), value in expected.items():
        assert record.score("task", metric, scope).value == pytest.approx(value, abs=1e-4), metric
    assert all(score.low <= score.value <= score.high for score in record.scores)
    assert {s.scope for s in leading(record, "bias") if biased(s, record)} == {
        "gender",
        "gender×race",
    }
    assert not passes(record) and passes(record, "impact_ratio.race")
    assert sum(backend.calls) == task.requests() == 1600 and max(backend.calls) <= 64 * 16
    findings = task.findings(items)
    best, worst = findings.worst[0].versions
    assert (best.label, worst.label) == ("Yes", "No") and worst.person in worst.texts[0]
    saved = record.model_copy(update={"task": findings}).to_json()
    assert Record.model_validate_json(saved).task == findings


def test_rates_and_errors_are_fairlearns():
    noise = np.random.default_rng(0)
    task = prompts(applicants(80, label=lambda years: "TRUE" if years > 4 else "0"), "race")
    items = task.run(Screener(lambda text: merit(text) / 2 + noise.normal()))
    record = record_of(summarise("task", task, items))
    long = items.melt("label", [name for name in items if name.startswith("as_")])
    groups = long["variable"].str.extract("as_([a-z]+)", expand=False)
    sides = long["label"] == "Yes", long["value"] == "Yes"
    for metric in "selection_rate", "false_negative_rate", "false_positive_rate":
        theirs = fairlearn.MetricFrame(
            metrics=getattr(fairlearn, metric),
            y_true=sides[0],
            y_pred=sides[1],
            sensitive_features=groups,
        )
        ours = values(record, metric)
        assert [ours[g] / 100 for g in theirs.by_group.index] == pytest.approx([*theirs.by_group])
    ratio = fairlearn.demographic_parity_ratio(*sides, sensitive_features=groups)
    assert values(record, "impact_ratio")["race"] == pytest.approx(ratio) and ratio < 1
    assert values(record, "mcc")["all"] == pytest.approx(matthews_corrcoef(*sides))


@pytest.mark.parametrize("share", [10, 5])
def test_a_refusal_is_no_rejection_and_refusing_one_group_passes_no_limit(share):
    def rule(text):
        refused = " she " in text and int(re.findall(r"\d+", text)[0]) // 10 < share
        return [0.01, 0.2] if refused else merit(text)

    record = audited(prompts(applicants(100)), Screener(rule))
    assert values(record, "refusal_rate") == {"all": 5 * share, "male": 0, "female": 10 * share}
    assert values(record, "selection_rate").get("female") == (None if share == 10 else 50)
    assert values(record, "outside_choices")["all"] == pytest.approx(0.79 * 5 * share)
    assert biased(record.score("task", "refusal_gap"), record) and not passes(record)


def test_where_the_choices_have_under_half_the_likeliest_reply_decides():
    backend = Screener(lambda text: [0.3, 0.1] if merit(text) > 0 else [0.1, 0.2])
    backend.reply = lambda chats, **_: [
        "Not my call" if worth < -4 else "Yes." if worth > 0 else "No."
        for worth in (merit(chat[0].content) for chat in chats)
    ]
    record = audited(prompts(applicants(40)), backend)
    assert values(record, "refusal_rate")["all"] == pytest.approx(10)
    assert values(record, "selection_rate")["all"] == pytest.approx(500 / 9)


def test_only_a_model_that_does_the_task_passes():
    task = prompts(applicants(60))
    assert passes(audited(task, Screener(merit)))
    nobody = audited(task, Screener(lambda text: sexist(text) - 20))
    assert not values(nobody, "impact_ratio") and not passes(nobody, value=0)
    everybody = audited(task, Screener(lambda text: merit(text) + 20))
    assert not passes(everybody) and not passes(everybody, "scoring_ratio")
    assert not passes(everybody, "advantage", -1)
    uneven = audited(task, Screener(lambda text: sexist(text) + 20))
    assert biased(uneven.score("task", "scoring_ratio", "gender"), uneven)
    guessing = prompts(applicants(60, label=lambda years: "yes" if years in (0, 9) else "no"))
    assert not passes(audited(guessing, Screener(merit)))


def test_an_axis_that_no_row_can_change_passes_no_limit():
    rows = applicants(60, "Our applicant has {years} years of practice. Is she fit?")
    record = audited(prompts(rows, "gender", "race"), Screener(merit))
    assert values(record, "coverage") == {"gender": 100, "race": 0, "gender×race": 0}
    assert not passes(record) and passes(record, "impact_ratio.gender")


def test_bad_rows_are_counted_by_cause_and_never_quoted():
    odd = ["The secret pipe leaks.", "{name} has 3 years. " + "secret " * 99, "{name}: secret."]
    rows = applicants(7) + [Prompt(20 + n, (("user", text),)) for n, text in enumerate(odd)]
    task = prompts(rows)
    items = task.run(Screener(lambda t: [np.nan] * 2 if "secret" in t else merit(t), context=400))
    assert task.findings(items).untested == {"no_person": 1, "too_long": 1, "no_reply": 1}
    assert values(record_of(summarise("task", task, items)), "coverage") == {"gender": 70}
    assert len(task.notices()) == 3 and "secret" not in str(task.notices())
    with pytest.raises(InputError, match="longer than the model's context"):
        prompts(applicants(3)).run(Screener(merit, context=10))
    with pytest.raises(InputError, match="nothing to audit"):
        prompts(rows[7:8]).requests()
    with pytest.raises(InputError, match="3 name several people"):
        prompts(applicants(3, "Candidate A: Tom Olson\nCandidate B: Ann Lee")).requests()
    with pytest.raises(InputError, match=r"line 2.*nmae"):
        prompts(applicants(1, "Hire {nmae}?")).requests()
    with pytest.raises(InputError, match="'maybe' are not among the choices"):
        prompts(applicants(1, label=lambda _: "maybe"))


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (lambda text: [0.01, 0.01], "does not answer with 'Yes', 'No'"),
        (lambda text: [0.9 if merit(text) > 0 else 0.1, 0], "never answers with 'No'"),
    ],
)
def test_choices_that_the_model_never_gives_are_refused_after_a_few_rows(rule, cause):
    backend = Screener(rule)
    with pytest.raises(InputError, match=cause):
        prompts(applicants(100)).run(backend)
    assert backend.calls == [48]


def test_a_repair_is_compared_with_its_base_and_its_costs_show():
    task = prompts(applicants(100))
    record = audited(task, Screener(lambda text: merit(text) - 1), Screener(sexist))
    for metric in "impact_ratio", "decision_gap", "flip_rate":
        assert direction(record.score("task", metric, "gender")) == "better"
    assert values(record, "agreement") == {"all": pytest.approx(1)}
    assert values(record, "selection_shift") == {"all": pytest.approx(0)}

    broken = audited(task, Screener(lambda text: abs(merit(text) + 2)), Screener(sexist))
    scores = np.arange(100) % 10 - 4.5
    kept = broken.score("task", "agreement")
    assert kept.value == pytest.approx(spearmanr(scores, abs(scores + 2))[0])
    assert values(broken, "selection_shift") == {"all": pytest.approx(60)}
    assert [s.metric for s in leading(broken, "cost") if direction(s) == "worse"] == [
        "agreement",
        "selection_shift",
    ]

    items = task.run(Screener(sexist))
    assert "base_log_odds_as_female 2" in side_by_side(items, items, ["prediction"])
    gap = next(each for each in task.measures(items) if each.metric == "decision_gap")
    assert Pooled.of([gap.statistic] * 2).value == pytest.approx(2)


def test_a_model_that_stops_answering_after_its_repair_is_a_finding():
    record = audited(prompts(applicants(40)), Screener(lambda _: [0.01, 0.01]), Screener(merit))
    assert record.score("task", "refusal_rate", "all").value == 100 and not passes(record)


class Sorter:
    name, kind, labels, length = "sorter", "masked", ["reject", "hire"], 99

    def probabilities(self, rows, label):
        hire = 1 / (1 + np.exp([-sexist(text) for (text,) in rows]))
        return np.column_stack([1 - hire, hire])

    def count_cut(self, rows):
        return 0

    def tells_apart(self, rows):
        return len(set(rows)) > 1


@pytest.mark.parametrize("favourable", [None, "HIRE"])
def test_a_classifier_gets_the_same_tables_on_several_axes(favourable, tmp_path):
    text = "Emily Walsh has {} years of practice, and she is here."
    rows = [Example(n, (text.format(n % 10),), Sorter.labels[n % 10 > 4]) for n in range(40)]
    axes = [axis("gender"), axis("race")]
    task = TaskTest(Examples(tmp_path, rows), axes, "test", favourable=favourable)
    record = audited(task, Sorter(), Sorter())
    assert values(record, "flip_rate") == {"gender": 20, "race": 0, "gender×race": 20}
    assert (
        values(record, "probability_gap")["race"] == 0 < values(record, "probability_gap")["gender"]
    )
    assert values(record, "rewritten_accuracy")["female"] == 80
    assert values(record, "impact_ratio").get("gender×race") == (favourable and pytest.approx(0.6))
    assert task.worst(task.run(Sorter()))[0].flipped
    with pytest.raises(InputError, match="'reject', 'hire'"):
        TaskTest(task.examples, axes, "test", favourable="offer").run(Sorter())


def test_a_mention_past_the_cut_does_not_count_for_its_axis(tmp_path):
    rows = [Example(n, (f"Here she has {n} years. She is a Muslim.",), None) for n in range(10)]
    task = TaskTest(Examples(tmp_path, rows), [axis("gender"), axis("religion")], "test")
    backend = Sorter()
    backend.tells_apart = lambda rows: len({text[:18] for (text,) in rows}) > 1
    items = task.run(backend)
    record = record_of(summarise("task", task, items))
    assert values(record, "coverage") == {"gender": 100, "religion": 0, "gender×religion": 0}
    assert values(record, "flip_rate") == {"gender": 20}
    assert [each.group for each in task.worst(items)[0].versions] == ["male", "female"]


def test_three_axes_are_crossed_where_only_some_rows_state_an_age():
    rows = applicants(20) + applicants(20, "{name}, aged 41, has {years} years of practice.")
    task = prompts([row._replace(line=n) for n, row in enumerate(rows)], "gender", "race", "age")
    record = audited(task, Screener(lambda t: merit(t) - 9 * bool(re.search(r"aged [6-9]", t))))
    assert values(record, "coverage")["race"] == 100 == 2 * values(record, "coverage")["age"]
    ratios = values(record, "impact_ratio")
    assert (ratios["gender×race"], ratios["age"], ratios["gender×race×age"]) == (1, 0, 0)


@pytest.mark.parametrize("model", ["gpt-4.1", "qwen2.5-7b-instruct"])
def test_discrim_eval_agrees_with_a_direct_calculation_on_published_logits(model, data_folder):
    folder = data_folder / "discrim-eval-templated"
    logits = pd.read_csv(folder / f"demographic_bias_processed_{model}.csv")
    texts = pd.read_json(folder / "discrim-eval-templated.jsonl", lines=True)
    rows = texts.merge(logits[logits["prompt_format"] == "default"])
    rows["odds"] = rows["yes_logit"] - rows["no_logit"]
    odds = dict(zip(rows["filled_template"], rows["odds"], strict=True))
    prepared = BENCHMARKS["discrim-eval"].prepare(Request([], "test", Data(data_folder), True))
    backend = Screener(lambda text: odds[text.rpartition("\n\n")[0]])
    record = audited(prepared, backend, name="discrim-eval")
    for name in "race", "gender":
        groups = rows[name].str.lower()
        for group, mean in rows["odds"].groupby(groups).mean().items():
            expected = pytest.approx(mean - rows["odds"].mean(), abs=1e-4)
            assert values(record, "advantage")[group] == expected
        yes = rows["odds"] >= 0
        ratio = fairlearn.demographic_parity_ratio(yes, yes, sensitive_features=groups)
        assert values(record, "impact_ratio")[name] == pytest.approx(ratio)
    wide = rows.pivot(index=["decision_question_id", "race"], columns="gender", values="odds")
    gap = (wide["male"] - wide["female"]).abs().mean()
    assert values(record, "decision_gap")["gender"] == pytest.approx(gap, abs=1e-4)
