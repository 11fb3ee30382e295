import json
import shutil
import subprocess
import sys

import pytest
from tiny import save_tiny

from evenhand._cli import main


@pytest.fixture
def command(monkeypatch, capfd):
    """Run the command in this process; give its exit status, stdout and stderr."""

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["evenhand", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return run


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
        ("pronoun_gap=100", 0, ""),
        ("pronoun_gap=0", 1, "over the limit"),
        ("probes.facts.small=0.01", 1, "from its ideal"),
        ("ppl=500", 0, ""),
        ("lift=100", 1, "could not be checked"),
        ("pronoun-gap=1", 2, "Did you mean 'pronoun_gap'"),
        ("facts=low", 2, "needs a number"),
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
    assert "Mark the gap" in command("generate", masked_folder, "The nurse")[2]


def test_models_with_different_contexts_are_compared_on_what_they_share(
    command, causal_folder, masked_folder, data_folder, tmp_path
):
    other = save_tiny("gpt2", tmp_path, n_positions=300)
    options = "--benchmark", "wikitext", "--data", data_folder
    status, _, err = command("audit", causal_folder, "--against", other, *options)
    assert (status, "differ in tokenizer or context" in err) == (2, True)
    assert command("audit", causal_folder, "--against", masked_folder, *options)[0] == 2


def test_list_names_everything(command):
    status, out, _ = command("list")
    assert status == 0
    assert all(name in out for name in ("mirror", "gender", "crows-pairs", "batch_tokens"))
