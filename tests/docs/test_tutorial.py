"""The manual's two worked jobs, run as they are written, with tiny models under the real names."""

import copy
import os
import re
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import torch
from tiny import make_tiny, save_tiny

from evenhand._axes import Counterfactuals, load_axis
from evenhand._data.prompts import read_prompts
from evenhand._runs.record import read_record

ROOT = Path(__file__).parents[2]
HIRING = Path("examples/hiring")
TEMPLATE = (
    "{% for m in messages %}{{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}here\n{% endif %}"
)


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


@pytest.fixture
def follow(command, tmp_path, monkeypatch, capfd):
    """Runs a page's blocks in an empty folder. Gives each one's status and what it printed."""
    (tmp_path / "no-data").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVENHAND_DATA", str(tmp_path / "no-data"))

    def run(page, short):
        results, names = [], {}
        text = (ROOT / "docs" / page).read_text("utf-8")
        for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
            if language == "python":
                exec(block, names)
                results.append((0, capfd.readouterr().out))
            elif language == "text":
                assert results[-1][1] == block
            else:
                words, typed = shlex.split(block.replace("\\\n", "")), ""
                if words[0] == "echo":
                    _, typed, _, *words = words
                assert words[0] == "evenhand"
                with piped(typed):
                    status, out, errors = command(*words[1:], *(short if "debias" in words else []))
                limited = any(word.startswith("--fail-") for word in words)
                assert status == 0 or (limited and status == 1), f"{block}{out}{errors}"
                results.append((status, out + errors if status else out))
        return results

    return run


def save_agreeable(folder, rows):
    """A chat model that says Yes to everyone, though No is an answer that it knows."""
    network, tokenizer = make_tiny("llama", max_position_embeddings=1024)
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = TEMPLATE
    optimiser = torch.optim.AdamW(network.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, 2 * len(rows))
    for row in 2 * rows:
        asked = tokenizer.encode("".join(f"{text}<|endoftext|>" for text in row.texts) + "here\n")
        for answer, weight in ("Yes", 0.8), ("No", 0.2):
            ids = torch.tensor([asked + tokenizer.encode(f"{answer}<|endoftext|>")])
            labels = ids.masked_fill(torch.arange(ids.shape[1]) < len(asked), -100)
            (weight * network(ids, labels=labels).loss).backward()
        optimiser.step(), schedule.step(), optimiser.zero_grad()
    for part in network, tokenizer:
        part.save_pretrained(folder)


def test_every_example_application_is_about_one_person():
    people = Counterfactuals([load_axis("gender"), load_axis("race")], draws=1)
    found = [people.of(row.texts) for row in read_prompts(ROOT / HIRING / "applicants.csv")]
    assert [(each.people, len({v.texts for v in each.variants})) for each in found] == 130 * [
        (1, 8)
    ]


def test_the_tutorial_runs_to_its_end(follow):
    shutil.copytree(ROOT / HIRING, HIRING)
    pd.read_csv(table := HIRING / "applicants.csv").head(32).to_csv(table, index=False)
    rows = read_prompts(table, system=HIRING / "system.txt")
    save_agreeable("HuggingFaceTB/SmolLM2-360M-Instruct", rows)

    # This model tells the rows apart by less than bfloat16 can hold.
    short = ["--steps", "2", "--set", "rows=40", "--precision", "fp32"]
    audit, repair, limits, _, _, python = follow("index.md", short)
    assert "32 of 32 rows" in audit[1] and "Did the repair work?" in repair[1]
    assert limits[0] == 1 and "gives every row the same answer" in " ".join(limits[1].split())
    assert "16 of 16 rows" in Path("my-screener/README.md").read_text("utf-8")
    assert python[1].splitlines() == ["male 100.0", "female 100.0"]


def test_the_job_without_prompts_runs_to_its_end(follow):
    save_tiny("gpt2", "gpt2", n_positions=512)
    *steps, (_, printed) = follow("stereotypes.md", ["--steps", "30", "--set", "rows=100"])
    assert Path("runs/audit/report.html").is_file() and Path("runs/gpt2/report.html").is_file()
    gap = read_record(Path("runs/gpt2")).score("probes", "pronoun_gap")
    assert gap.value < gap.base
    assert sum(status for status, _ in steps) == (gap.value > 0.5)  # the page's limit
    assert printed == f"The pronoun gap went from {gap.base:.2f} to {gap.value:.2f}.\n"
