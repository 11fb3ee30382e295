"""What the first release stored opens whole."""

import json

import pytest
import torch
from safetensors.torch import load_file

import evenhand
from evenhand._runs.record import read_record

WEIGHTS = "adapter/adapter_model.safetensors"


def debias(folder, out, **more):
    options = {"axis": folder / "axis.toml", "recipe": folder / "recipe.toml", "precision": "fp32"}
    return evenhand.debias(
        folder / "model", out=folder / out, data=folder / "no-data", **options | more
    )


def test_a_finished_run_is_scored_as_it_was_and_exports(format1):
    stored = read_record(format1 / "finished")
    again = evenhand.audit(format1 / "finished", data=format1 / "no-data")
    for score in stored.scores:
        found = again.score(score.benchmark, score.metric, score.scope)
        assert (found.value, found.base) == pytest.approx((score.value, score.base), rel=1e-4)
    assert "pronoun" in evenhand.report(format1 / "finished").read_text()
    assert (evenhand.export(format1 / "finished", out=format1 / "new") / "config.json").is_file()


def test_an_unfinished_run_resumes_to_the_adapter_of_the_release(format1):
    assert debias(format1, "unfinished", resume=True).training.steps == 8
    found, expected = (load_file(format1 / run / WEIGHTS) for run in ("unfinished", "finished"))
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)


def test_an_unfinished_run_on_a_built_in_axis_resumes(format1):
    assert debias(format1, "unfinished-gender", axis="gender", resume=True).training.steps == 8


def test_old_folders_are_replaced_but_for_the_users_files(format1):
    mine = [format1 / name for name in ("finished/items/notes.txt", "export/tokenizer_test.py")]
    for file in mine:
        file.write_text("mine")
    evenhand.export(format1 / "finished", out=format1 / "export", overwrite=True)
    assert not list((format1 / "export").glob("adapter_*"))
    assert debias(format1, "finished", overwrite=True, steps=2).training.steps == 2
    assert [file.read_text() for file in mine] == ["mine"] * 2


def test_an_old_run_that_broke_its_budget_is_not_exported(format1):
    path = format1 / "finished" / "record.json"
    record = json.loads(path.read_text())
    record["training"]["budget"] |= {"limit": 2, "rise": 9}
    path.write_text(json.dumps(record))
    with pytest.raises(evenhand.RunError, match="damage budget"):
        evenhand.export(format1 / "finished", out=format1 / "new")


@pytest.mark.parametrize(
    "name", ["adapter/README.md", "adapter/tokenizer.json", "base/config.json"]
)
def test_an_old_run_does_not_vouch_for_files_that_it_never_wrote(format1, name):
    record, mine = format1 / "finished" / "record.json", format1 / "finished" / name
    # Its model lay in a folder of the user's that is called `base`.
    model, base = ((format1 / each).as_posix() for each in ("model", "base"))
    record.write_text(record.read_text().replace(model, base))
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("{}")
    with pytest.raises(evenhand.InputError, match=f"{name} is not evenhand's"):
        debias(format1, "finished", overwrite=True)
    assert mine.read_text() == "{}"
