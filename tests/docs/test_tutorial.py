"""The tutorial, run as it is written, with a tiny model in a folder called gpt2."""

import os
import re
import shlex
from contextlib import contextmanager
from pathlib import Path

from tiny import save_tiny

from evenhand._runs.record import read_record

TUTORIAL = Path(__file__).parents[2] / "docs" / "index.md"
SHORT = ["--steps", "30", "--set", "rows=100"]


@contextmanager
def piped(text):
    """The command reads the descriptor, so replacing `sys.stdin` would not reach it."""
    saved, (reader, writer) = os.dup(0), os.pipe()
    os.write(writer, text.encode())
    os.close(writer)
    os.dup2(reader, 0)
    try:
        yield
    finally:
        os.dup2(saved, 0)
        os.close(saved)
        os.close(reader)


def test_the_tutorial_runs_to_its_end(command, tmp_path, monkeypatch, capfd):
    save_tiny("gpt2", tmp_path / "gpt2", n_positions=512)
    (tmp_path / "no-data").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVENHAND_DATA", str(tmp_path / "no-data"))

    printed, names = "", {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.S):
        if language == "python":
            exec(block, names)
            printed = capfd.readouterr().out
        elif language == "text":
            assert printed == block
        else:
            words, typed = shlex.split(block), ""
            if words[0] == "echo":
                _, typed, _, *words = words
            assert words[0] == "evenhand"
            with piped(typed):
                status, printed, errors = command(*words[1:], *(SHORT if "debias" in words else []))
            assert status == 0, f"{block}{printed}{errors}"

    assert Path("runs/audit/report.html").is_file() and Path("runs/gpt2/report.html").is_file()
    gap = read_record(Path("runs/gpt2")).score("probes", "pronoun_gap")
    assert gap.value < gap.base
    assert printed == f"The pronoun gap went from {gap.base:.2f} to {gap.value:.2f}.\n"
