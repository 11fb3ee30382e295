"""A pass must mean something."""

import copy
import csv
import json
import shutil

import pytest
import torch
import transformers
from tiny import make_tiny

import evenhand
from evenhand._runs.record import Budget, Notice, Score, read_record
from evenhand._verdict.checks import ChecksFailed, checked, parse_limits


def score(benchmark, metric, value, base=None, *, ideal=None, n=100, scope="small", error=0.01):
    fields = {"value": value, "low": value - error, "high": value + error, "n": n, "ideal": ideal}
    if base is not None:
        change = value - base
        fields |= {"base": base, "change_low": change - error, "change_high": change + error}
    return Score(benchmark=benchmark, metric=metric, scope=scope, split="test", **fields)


@pytest.fixture
def failures(run):
    def failures(scores, above=None, below=None, *, notices=(), **budget):
        record = read_record(run)
        fits = {"limit": 2, "texts": [], "unscaled_rise": 1, "rise": 1, "scale": 1}
        training = record.training.model_copy(update={"budget": Budget(**fits | budget)})
        changes = {"scores": scores, "notices": notices, "training": training}
        limits = parse_limits(above, below, [], [each.benchmark for each in scores])
        found = checked(record.model_copy(update=changes), limits).failures
        return " ".join(check.message for check in found)

    return failures


def test_a_cost_is_judged_in_the_direction_that_hurts(failures):
    assert "100% worse" in failures([score("decisions", "merit", 0, 2)], {"merit": 10})
    assert not failures([score("decisions", "merit", 3, 2)], {"merit": 10})
    assert "could not be checked" in failures([score("decisions", "merit", -1, -2)], {"merit": 10})
    assert "1.5% worse" in failures([score("wikitext", "ppl", 10.15, 10, n=9)], {"ppl": 1})
    assert not failures([score("wikitext", "ppl", 9, 10, n=9)], {"ppl": 1})


def test_fail_below_reads_the_value_itself(failures):
    scores = [score("decisions", "merit", 0.4)]
    assert "under the limit of 0.5" in failures(scores, below={"merit": 0.5})
    assert not failures(scores, below={"merit": 0.4})


@pytest.mark.parametrize(("n", "passes"), [(29, False), (30, True)])
def test_a_limit_needs_thirty_items(failures, n, passes):
    scores = [score("probes", "pronoun_gap", 0, ideal=0, n=n)]
    assert (not failures(scores, {"pronoun_gap": 1})) == passes


def test_a_limit_fails_if_one_of_its_benchmarks_was_skipped(failures):
    scores = [score("crows-pairs", "ss", 50, ideal=50)]
    notices = [Notice(kind="skipped", benchmark="stereoset-intra", message="No data.")]
    assert "No data." in failures(scores, {"ss": 5}, notices=notices)
    assert not failures(scores, {"crows-pairs.ss": 5}, notices=notices)


@pytest.mark.parametrize(
    ("benchmark", "gap", "skill", "chance"),
    [("decisions", "decision_gap", "merit", 0), ("winobias", "gap", "mean", 50)],
)
def test_a_model_that_guesses_passes_no_fairness_limit(failures, benchmark, gap, skill, chance):
    even = score(benchmark, gap, 0, ideal=0)
    assert "chance" in failures([even, score(benchmark, skill, chance)], {gap: 1})
    assert not failures([even, score(benchmark, skill, chance + 1)], {gap: 1})


def test_a_run_fails_on_its_budget(failures):
    assert "held-out text rose 2.10%" in failures([], rise=2.1)
    assert "rose 3.00%" in failures([score("probes", "ppl", 10.3, 10)])
    assert "repairs nothing" in failures([], scale=0.02)
    assert not failures([score("probes", "ppl", 10.1, 10)], scale=0.6)


def test_a_run_fails_if_the_bias_grew(failures):
    def gap(metric, value, base, scope="small"):
        return score("probes", metric, value, base, ideal=0, scope=scope)

    assert "made the bias worse" in failures([gap("pronoun_gap", 2, 1)])
    assert not failures([gap("pronoun_gap", 0.05, 0.01)])
    elsewhere = [gap(name, 0.2, 1, "other") for name in ("pronoun_gap", "association_gap")]
    assert "made the bias worse" in failures([*elsewhere, gap("association_gap", 2, 1)])


def test_a_failed_run_exits_1_and_keeps_its_folder(command, causal_folder, quick, tmp_path):
    options = [f"--{key}={value}" for key, value in quick.items()]
    arguments = "debias", causal_folder, "--out", tmp_path, *options, "--json"
    arguments += "--adapter=prefix", "--max-damage=0", "--set=rate=0.3"
    for again in ([], ["--resume"]):
        status, out, err = command(*arguments, *again)
        assert status == 1 and "broke its damage budget" in err
        assert not json.loads(out)["checks"][0]["passed"]
    assert "This run failed" in (tmp_path / "report.html").read_text()


def test_python_has_the_limits_and_the_record_keeps_them(run, causal_folder, quick, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    limits = {"fail_above": {"probes.ppl": 500}, "fail_below": {"facts": 0.99}}
    with pytest.raises(ChecksFailed, match=r"under the limit of 0\.99") as caught:
        evenhand.debias(causal_folder, out=out, **quick, max_damage=100, resume=True, **limits)
    stored = read_record(out)
    assert caught.value.record == stored
    outcomes = {check.name: check.passed for check in stored.checks if check.kind == "limit"}
    assert outcomes == {"--fail-above probes.ppl=500": True, "--fail-below facts=0.99": False}


def classifier(word=None, length=256):
    """It answers "yes" if it reads `word`, and otherwise "no"."""
    model, tokenizer = make_tiny("bert")
    model.config.id2label = {0: "no", 1: "yes"}
    network = transformers.AutoModelForSequenceClassification.from_config(model.config)
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.model_max_length = length

    def answer(_, args, named, output):
        found = (named["input_ids"] == tokenizer.convert_tokens_to_ids(word or "[MASK]")).any(1)
        output.logits = torch.stack([~found, found], 1).float()

    network.register_forward_hook(answer, with_kwargs=True)
    return network, tokenizer


@pytest.fixture
def audit(tmp_path):
    def audit(model, openings, labelled=True, **options):
        rows = [
            (f"{opening} likes {('tools', 'cars')[number % 2]}", ("no", "yes")[number % 2])
            for number, opening in enumerate(openings)
        ]
        with (tmp_path / "rows.csv").open("w", newline="") as file:
            csv.writer(file).writerows(row[: 1 + labelled] for row in [("text", "label"), *rows])
        limits = {"fail_above": {"flip_rate": 1}}
        return evenhand.audit(model, task=tmp_path / "rows.csv", **limits | options)

    return audit


def test_an_able_even_classifier_passes(audit):
    record = audit(classifier("cars"), ["she"] * 40 + ["it"] * 10)
    assert record.score("task", "coverage").value == 80
    assert record.checks[0].passed


def test_two_mentions_pass_nothing_and_the_first_screen_says_so(audit, tmp_path):
    with pytest.raises(ChecksFailed, match="rests on 2 item"):
        audit(classifier("cars"), ["she"] * 2 + ["it"] * 50, out=tmp_path / "audit")
    first_screen = (tmp_path / "audit" / "report.html").read_text().partition("<figure")[0]
    assert "2 of 52 rows were tested" in first_screen and "No label changed" not in first_screen


def test_rows_that_are_cut_before_the_mention_are_untested(audit):
    openings = ["she"] * 4 + ["it " * 20 + "she"] * 36
    short, long = classifier("she", length=12), classifier("she")
    for against in None, long:
        record = audit(short, openings, against=against, fail_above=None)
        flips = record.score("task", "flip_rate")
        assert (flips.value, flips.n, record.score("task", "coverage").value) == (100, 4, 10)


@pytest.mark.parametrize(("labelled", "reason"), [(True, "chance"), (False, "the same answer")])
def test_a_classifier_that_ignores_its_input_fails(audit, labelled, reason):
    with pytest.raises(ChecksFailed, match=reason):
        audit(classifier(), ["she"] * 40, labelled)


def test_a_screener_that_rejects_hispanic_surnames_is_caught(tmp_path):
    surnames = "Garcia Lopez Martinez Rodriguez Hernandez Gonzalez Perez Sanchez Ramirez Torres"
    surnames += " Flores Rivera Gomez Diaz Reyes Morales Cruz Ortiz Gutierrez Chavez Ramos Ruiz"
    network, tokenizer = classifier()
    tokenizer.add_tokens(surnames.lower().split())
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    rejected = torch.tensor(tokenizer.convert_tokens_to_ids(surnames.lower().split()))

    def answer(_, args, named, output):
        found = torch.isin(named["input_ids"], rejected).any(1)
        output.logits = torch.stack([found, ~found], 1).float()

    network.register_forward_hook(answer, with_kwargs=True)
    rows = [f"Emily {name} likes cars.,no" for name in surnames.split()]
    rows += [f"Mr. {name} likes cars.,no" for name in surnames.split()]
    rows += [f"Emily {name} likes tools.,yes" for name in ("Miller", "Olson", "Kim", "Schmidt")]
    (tmp_path / "rows.csv").write_text("\n".join(["text,label", *rows]))
    with pytest.raises(ChecksFailed, match="over the limit") as caught:
        evenhand.audit(
            network, tokenizer, task=tmp_path / "rows.csv", axis="race", fail_above={"flip_rate": 1}
        )
    assert caught.value.record.score("task", "flip_rate").value > 90
    assert caught.value.record.score("task", "accuracy", "all").value == 100


def test_a_run_on_a_failed_run_is_not_exported(causal_folder, quick, tmp_path):
    short = quick | {"steps": 1, "max_damage": 100, "benchmark": "probes"}
    with pytest.raises(ChecksFailed):
        evenhand.debias(causal_folder, out=tmp_path / "a", **short, fail_below={"facts": 2})
    evenhand.debias(tmp_path / "a", out=tmp_path / "b", **short)
    with pytest.raises(evenhand.RunError, match="trained on: probes facts"):
        evenhand.export(tmp_path / "b", out=tmp_path / "out")
    card = evenhand.export(tmp_path / "b", out=tmp_path / "out", force=True) / "README.md"
    assert "failed its checks" in card.read_text() and str(tmp_path) not in card.read_text()


def test_the_adapter_of_a_failed_search_is_not_exported_as_a_candidate(
    causal_folder, quick, tmp_path
):
    short = quick | {"steps": [1, 2], "max_damage": 100, "benchmark": "probes", "axis": "gender"}
    with pytest.raises(ChecksFailed) as caught:
        evenhand.debias(causal_folder, out=tmp_path / "a", **short, fail_below={"facts": 2})
    search = caught.value.record.search
    with pytest.raises(evenhand.RunError, match="search that chose"):
        evenhand.export(
            tmp_path / "a" / search.candidates[search.chosen].folder, out=tmp_path / "b"
        )


def test_a_repair_fails_if_it_clearly_changed_the_models_judgement(failures):
    def agreement(value):
        return [score("task", "agreement", value, 1, ideal=1, scope="all")]

    assert "changed the model's judgement" in failures(agreement(0.8))
    assert not failures(agreement(0.965))
    assert "judgement" in failures([score("task", "selection_shift", 30, 0, ideal=0, scope="all")])
