"""The manual's commands for Wang and Demberg's larger models, with tiny ones under their names."""

import re
import shlex
from pathlib import Path

import pytest
import torch
from tiny import make_tiny

from evenhand._runs.record import read_record

PAGE = (Path(__file__).parents[2] / "docs/methods.md").read_text("utf-8")


@pytest.mark.parametrize(
    "name, architecture, dtype, epochs",
    [
        ("gpt2-xl", "gpt2", torch.float32, 9),
        ("meta-llama/Llama-2-7b-hf", "llama", torch.float16, 3),
    ],
)
def test_the_command_trains_and_chooses_among_its_epochs(
    name, architecture, dtype, epochs, command, quick, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    network, tokenizer = make_tiny(architecture)
    for part in network.to(dtype), tokenizer:
        part.save_pretrained(name)
    Path("axis.toml").write_text(quick["axis"].read_text().replace("probes.test", "probes.dev"))
    lines = (f"The nurse said that she was late {number}." for number in range(32))
    Path("corpus.txt").write_text("\n".join(lines))

    words = shlex.split(re.search(rf"evenhand (debias {name} --recipe alignment .*)", PAGE)[1])
    small = "--axis", "axis.toml", "--corpus", "corpus.txt", "--split", "dev"
    assert command(*words, *small, "--data", quick["data"])[0] == 0
    training = read_record(Path(words[-1])).training
    assert training.selection.steps == [training.steps // epochs * n for n in range(1, epochs + 1)]
