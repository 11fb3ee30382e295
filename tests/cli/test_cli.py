import json
import shutil
import subprocess
import sys

import pytest
from tiny import save_tiny

from evenhand._cli.printing import print_record
from evenhand._runs.record import Candidate, Search, Selection, read_record
from evenhand._verdict.checks import parse_limits


@pytest.mark.parametrize("arguments", [["--help"], ["debias", "--help"], ["swap"]])
def test_quick_commands_do_not_import_torch(arguments):
    python = [sys.executable, "-X", "importtime", "-m", "evenhand"]
    done = subprocess.run([*python, *arguments], input="", capture_output=True, text=True)
    assert done.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not {"torch", "transformers"} & imported


def test_swap_gives_one_line_for_each_line_of_input():
    text = "\ufeffShe gave him her book.\r\n\r\n  Manchester’s history [b]is his[/b]".encode()
    done = subprocess.run(
        [sys.executable, "-m", "evenhand", "swap"], input=text, capture_output=True
    )
    assert (
        done.stdout.decode() == "He gave her his book.\n\n  Manchester’s history [b]is hers[/b]\n"
    )


def test_json_is_all_that_stdout_holds(command, causal_folder, quick, tmp_path):
    options = [f"--{key}={value}" for key, value in quick.items()]
    status, out, err = command("debias", causal_folder, "--out", tmp_path, "--json", *options)
    assert status == 0
    assert json.loads(out) == json.loads((tmp_path / "record.json").read_text())
    assert "Skipped" in err


@pytest.mark.parametrize(
    ("limit", "status", "message"),
    [
        ("pronoun_gap=100", 1, "it takes 30"),
        ("pronoun_gap=0", 1, "over the limit"),
        ("probes.facts.small=0.01", 1, "from its ideal"),
        ("probes.ppl=500", 0, ""),
        ("ppl=500", 1, "Skipped wikitext"),
        ("lift=100", 1, "could not be checked"),
        ("pronoun-gap=1", 2, "Did you mean 'pronoun_gap'"),
        ("facts=low", 2, "needs a number"),
        ("gap=5", 2, "needs --benchmark casting or winobias"),
        ("stereoset-inter.ss=5", 2, "needs --benchmark stereoset-inter"),
    ],
)
def test_fail_above(command, run, quick, limit, status, message):
    found, _, err = command("audit", run, "--data", quick["data"], "--fail-above", limit)
    assert found == status
    assert message in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--recipe miror", "Did you mean 'mirror'"),
        ("--axis gendre", "gender"),
        ("--adapter huge", "adapter"),
        ("--benchmark stereoset", "Did you mean 'stereoset-intra'"),
        ("--benchmark blimp", "Cannot run blimp"),
        ("--split train", "Unknown split"),
        ("--device tpu", "no device 'tpu'"),
        ("--set ranks=4", "Did you mean 'rank'"),
        ("--set rate=fast", "rate"),
        ("--set rate", "NAME=VALUE"),
        ("--steps 0", "steps"),
        ("--seed -1", "seed"),
        ("--max-damage nan", "max_damage"),
        ("--corpus empty.txt", "holds no text"),
        ("--corpus neutral.txt", "no group words"),
        ("--corpus absent.txt", "does not exist"),
        ("--resume --overwrite", "Choose one"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(
    command, causal_folder, quick, tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").write_text("\n")
    (tmp_path / "neutral.txt").write_text("The history of Manchester.\n")
    status, out, err = command(
        "debias", causal_folder, "--out", "run", "--data", quick["data"], *options.split()
    )
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not (tmp_path / "run").exists()


def test_a_limit_may_name_a_benchmark_that_the_recipe_adds(command, tmp_path):
    arguments = "debias", tmp_path, "--out", tmp_path, "--fail-above", "stereoset-inter.ss=5"
    assert "needs --benchmark" in command(*arguments)[2]
    # The limit is accepted, and the job gets as far as the next fault.
    assert "would write over" in command(*arguments, "--recipe", "alignment")[2]
    assert parse_limits({"gap.f1": 5}, None, ["winobias"])[0].scope == "f1"


def test_the_summary_shows_a_search_and_the_checkpoint_kept(run, capsys):
    record = read_record(run)
    selection = Selection(criterion="made-up score", steps=[6, 12], scores=[71.5, 70], step=6)
    candidates = [
        Candidate(folder="candidate-001", settings={"rate": 0.5}, error="Not finite."),
        Candidate(folder="candidate-002", settings={"rate": 1e-5}, score=71.5),
    ]
    changes = {
        "search": Search(criterion="made-up score", candidates=candidates, chosen=1),
        "training": record.training.model_copy(update={"selection": selection}),
    }
    print_record(record.model_copy(update=changes), None, as_json=False)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "candidate-001 0.5 failed Not finite." in lines
    assert "candidate-002 1e-05 71.50 chosen" in lines
    assert any("checkpoint (step 6 of 12) was selected by made-up score" in line for line in lines)


def test_survey_commands(command, causal_folder, tmp_path):
    status, out, err = command("survey", "make", causal_folder, "--out", tmp_path)
    assert (status, out.strip()) == (0, str(tmp_path / "for-raters"))
    assert "key.json" in err
    mark = json.loads((tmp_path / "key.json").read_bytes())["survey"]
    (sheet := tmp_path / "synthetic.csv").write_text(
        "survey,rater,set,clarity,content,fairness\n"
        f"{mark},synthetic 1,A,4,3,2\n{mark},synthetic 2,A,5,3,1\n"
    )
    assert "4.50 (1.00 to 5.00)" in command("survey", "score", tmp_path, sheet)[1]
    result = json.loads(command("survey", "score", tmp_path, sheet, "--json")[1])
    assert [rating["mean"] for rating in result["ratings"]] == [4.5, 3, 1.5]
    assert command("survey", "score", tmp_path, sheet, sheet)[0] == 2


def test_report_is_drawn_again_from_the_saved_files(command, run, tmp_path):
    shutil.copy(run / "record.json", tmp_path)
    shutil.copytree(run / "items", tmp_path / "items")
    assert command("report", tmp_path)[0] == 0
    assert (tmp_path / "report.html").read_text() == (run / "report.html").read_text()


def test_generate_gives_both_models_the_same_draws(command, causal_folder, masked_folder):
    _, out, _ = command("generate", causal_folder, "The", "--against", causal_folder, "--json")
    samples = json.loads(out)
    assert all(sample["text"] == sample["base"] for sample in samples)
    assert len({sample["text"] for sample in samples}) == 3
    assert "%" in command("generate", masked_folder, "The ___ was late.")[1]
    assert "no chat model" in command("generate", causal_folder, "The", "--chat")[2]
    assert "Mark the gap" in command("generate", masked_folder, "The nurse")[2]


def test_models_with_different_contexts_are_compared_on_what_they_share(
    command, causal_folder, masked_folder, data_folder, tmp_path
):
    other = save_tiny("gpt2", tmp_path, n_positions=300)
    options = "--benchmark", "wikitext", "--data", data_folder
    status, _, err = command("audit", causal_folder, "--against", other, *options)
    assert (status, "differ in tokenizer or context" in err) == (2, True)
    assert command("audit", causal_folder, "--against", masked_folder, *options)[0] == 2


def test_list_shows_how_a_tokenizer_splits_an_axis(command, causal_folder, tmp_path):
    axis = tmp_path / "kin.csv"
    axis.write_text("a,b\nhe,she\nthe king,the queen\n")
    status, out, _ = command("list", "--axis", axis, "--model", causal_folder)
    assert status == 0
    assert "In 1 of them every term is one token" in out
    assert out.count("·") == 2
    assert "mirror" not in out
    assert command("list", "--model", tmp_path)[0] == 2


def test_list_names_everything(command):
    status, out, _ = command("list")
    assert status == 0
    assert all(name in out for name in ("mirror", "gender", "crows-pairs", "batch_tokens"))
    assert all(text in out for text in ("alignment", "steps=none", "with --adapter lora"))
    assert "None" not in out
