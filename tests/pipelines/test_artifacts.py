"""A run opens only as the model that it scored, wherever its base has moved."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny import save_tiny
from typer.testing import CliRunner

import evenhand
from evenhand import InputError
from evenhand._cli.commands import app
from evenhand._runs.record import read_record, write_record

IDS = torch.arange(5, 25)[None]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def double(path):
    save_file({name: 2 * each for name, each in load_file(path).items()}, path, {"format": "pt"})


def logits(run):
    return evenhand.load(run).model(input_ids=IDS).logits


@pytest.fixture(scope="module")
def debias(quick, tmp_path_factory):
    axis, text = tmp_path_factory.mktemp("axis") / "axis.toml", quick["axis"].read_text()
    dev = text[text.index("[probes.test]") :].replace("probes.test", "probes.dev")
    axis.write_text(text + dev.replace("here", "late"))  # which a search chooses by

    def short(model, out, resume=False, **settings):
        options = quick | {"axis": axis, "steps": 2, "benchmark": "probes", "resume": resume}
        settings |= {"max_damage": None, "rows": 20}
        evenhand.debias(model, out=out, **options, settings=settings)
        return out

    return short


@pytest.fixture
def own(run, causal_folder, tmp_path):
    """A run and a base that a test may change."""
    base = shutil.copytree(causal_folder, tmp_path / "base")
    evenhand.relocate(copy := shutil.copytree(run, tmp_path / "run"), base=base)
    return copy, base


CHANGES = {
    "run/adapter/adapter_model.safetensors differs": double,
    "run/adapter/adapter_config.json differs": lambda path: edit(path, lora_alpha=99),
    "base/config.json differs": lambda path: edit(path, layer_norm_epsilon=0.1),
    "base/tokenizer.json differs": lambda path: edit(path, normalizer={"type": "Lowercase"}),
    "base/tokenizer_config.json is gone": lambda path: path.unlink(),
    "base/chat_template.jinja is new": lambda path: path.write_text("{{ messages }}"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_file_is_refused_by_name(change, own, quick, tmp_path):
    CHANGES[change](tmp_path / change.split()[0])
    for job in (
        evenhand.load,
        lambda run: evenhand.export(run, out=tmp_path / "out", force=True),
        lambda run: evenhand.audit(run, data=quick["data"]),
    ):
        with pytest.raises(InputError, match=change):
            job(own[0])


def test_what_does_not_change_the_model_is_let_be(own):
    run, base = own
    expected = logits(run)
    edit(base / "config.json", transformers_version="4.57.0", _name_or_path="elsewhere")
    for folder in (base, run / "adapter"):
        (folder / "notes.txt").write_text("mine")
    assert torch.equal(logits(run), expected)


def test_a_record_without_checksums_still_knows_its_adapter(own, tmp_path):
    run, _ = own
    write_record(run, read_record(run).model_copy(update={"artifacts": {}}))
    evenhand.export(run, out=tmp_path / "out", force=True)
    double(run / "adapter/adapter_model.safetensors")
    with pytest.raises(InputError, match="adapter differ"):
        evenhand.load(run)


def test_a_moved_base_is_named_once_and_only_the_same_one_is_taken(own, tmp_path):
    run, base = own
    expected, moved = logits(run), base.rename(tmp_path / "moved")
    with pytest.raises(InputError, match=f"evenhand relocate {run} --base"):
        evenhand.load(run)
    before = (run / "record.json").read_bytes()
    with pytest.raises(InputError, match="weights in"):
        evenhand.relocate(run, base=save_tiny("gpt2", tmp_path / "other", initializer_range=0.2))
    edit(shutil.copytree(moved, tmp_path / "edited") / "config.json", layer_norm_epsilon=0.1)
    with pytest.raises(InputError, match=r"config\.json differs"):
        evenhand.relocate(run, base=tmp_path / "edited")
    assert (run / "record.json").read_bytes() == before

    result = CliRunner().invoke(app, ["relocate", str(run), "--base", str(moved)])
    assert (result.exit_code, result.stdout) == (0, f"{run}\n")
    assert torch.equal(logits(run), expected) and torch.equal(logits(run / "adapter"), expected)


def test_a_relocated_run_can_still_be_overwritten(own, quick):
    run, base = own
    assert (
        evenhand.debias(base, out=run, **quick | {"steps": 1}, overwrite=True).training.steps == 1
    )


def test_a_search_on_a_run_follows_both_moves_and_checks_the_first_base(own, debias, tmp_path):
    parent, base = own
    child = debias(parent, tmp_path / "child", rank=[1, 2])
    runs = [child, child / "candidate-001", child / "candidate-002"]
    expected = [logits(run) for run in runs]
    base = base.rename(tmp_path / "moved")
    assert evenhand.relocate(child, base=base) == [parent]
    assert evenhand.relocate(child, base=parent.rename(tmp_path / "moved run")) == runs
    assert all(torch.equal(logits(run), each) for run, each in zip(runs, expected, strict=True))
    edit(base / "config.json", layer_norm_epsilon=0.1)
    for run in runs:
        assert "base/base/config.json" in read_record(run).artifacts
        with pytest.raises(InputError, match=r"moved/config\.json differs"):
            evenhand.load(run)


def test_a_run_is_not_resumed_on_a_changed_base(debias, tmp_path):
    base = save_tiny("gpt2", tmp_path / "base")
    run = debias(base, tmp_path / "run")
    (run / "record.json").unlink()
    edit(base / "config.json", layer_norm_epsilon=0.1)
    with pytest.raises(InputError, match=r"base/config\.json checksum"):
        debias(base, run, resume=True)
