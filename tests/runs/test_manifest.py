"""No job deletes or replaces a file that evenhand did not write."""

import json
import shutil

import pytest

import evenhand
from evenhand import InputError
from evenhand._common.manifest import MANIFEST


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("{}")
    return lambda: all((folder / name).read_text() == "{}" for name in names)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def jobs(run, causal_folder, quick):
    model, short = causal_folder, quick | {"steps": 1, "benchmark": "probes"}
    audit = {key: value for key, value in short.items() if key != "steps"}
    return {
        "debias": lambda out: evenhand.debias(model, out=out, overwrite=True, **short),
        "audit": lambda out: evenhand.audit(model, out=out, overwrite=True, **audit),
        "compare": lambda out: evenhand.compare(
            model, recipe="mirror", control=False, out=out, overwrite=True, **short
        ),
        "export": lambda out: evenhand.export(run, out=out, overwrite=True),
        "survey": lambda out: evenhand.make_survey(model, out=out, overwrite=True),
    }


@pytest.mark.parametrize("job", ["debias", "audit", "compare", "export", "survey"])
def test_files_with_names_like_ours_survive_two_jobs(jobs, job, tmp_path):
    intact = plant(
        tmp_path,
        "tokenizer_notes/a.txt",
        "tokenizer_test.py",
        "slack_tokens.json",
        "model_old.safetensors",
        "items/notes.txt",
        "methods/mine/record.json",
        "for-raters/letter.txt",
        "adapter/.DS_Store",
        ".thesis.partial",
    )
    jobs[job](tmp_path)
    jobs[job](tmp_path)
    assert intact()


@pytest.mark.parametrize(
    ("job", "name"),
    [
        ("debias", "record.json"),
        ("debias", "report.html"),
        ("debias", "base/thesis.tex"),
        ("debias", "checkpoint/plan.json"),
        ("debias", "candidate-001/cv.pdf"),
        ("audit", "items/prices.csv"),
        ("compare", "table.csv"),
        ("export", "README.md"),
        ("export", "config.json"),
        ("export", "adapter_config.json"),
        ("survey", "key.json"),
    ],
)
def test_a_file_in_the_way_is_named_and_nothing_changes(jobs, job, name, tmp_path):
    plant(tmp_path, name)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name} is not evenhand's"):
        jobs[job](tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("name", ["adapter/notes.md", "base/config.json", "items/prices.csv"])
def test_a_real_run_does_not_vouch_for_what_was_put_into_it(jobs, run, tmp_path, name, listed):
    out = shutil.copytree(run, tmp_path / "run")
    if not listed:
        (out / MANIFEST).unlink()
    plant(out, name)
    before = contents(out)
    with pytest.raises(InputError, match=name):
        jobs["debias"](out)
    assert contents(out) == before


def test_a_file_of_ours_that_was_edited_is_the_users(jobs, run, tmp_path):
    jobs["export"](tmp_path / "export")
    shutil.copytree(run, tmp_path / "run")
    intact = plant(tmp_path, "export/README.md", "run/report.html")
    with pytest.raises(InputError, match=r"README\.md was changed"):
        jobs["export"](tmp_path / "export")
    with pytest.raises(InputError, match=r"report\.html was changed"):
        evenhand.report(tmp_path / "run")
    assert intact()


def test_one_job_leaves_another_kind_of_job_alone(jobs, tmp_path):
    jobs["audit"](tmp_path)
    jobs["export"](tmp_path)
    assert (tmp_path / "items" / "probes.csv").is_file()
    jobs["audit"](tmp_path)
    assert (tmp_path / "model.safetensors").is_file()


def test_a_run_within_a_comparison_can_be_drawn_again_and_then_replaced(jobs, tmp_path):
    jobs["compare"](tmp_path)
    (inner := tmp_path / "methods" / "mirror-seed0" / "report.html").unlink()
    assert evenhand.report(inner.parent) == inner
    jobs["debias"](tmp_path)
    assert not (tmp_path / "methods").exists()


def test_a_manifest_cannot_reach_outside_its_folder(jobs, tmp_path):
    out = tmp_path / "out"
    jobs["export"](out)
    shutil.copy(out / "config.json", tmp_path)
    (out / "link").symlink_to(tmp_path)
    listing = json.loads((out / MANIFEST).read_text())
    for name in "../config.json", "link/config.json":
        listing["files"][name] = listing["files"]["config.json"]
    (out / MANIFEST).write_text(json.dumps(listing))
    jobs["export"](out)
    assert (tmp_path / "config.json").is_file()
