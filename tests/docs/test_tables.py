"""The manual's generated tables, and the records that they come from."""

import json
import re
import runpy
import shutil
from pathlib import Path

import pytest

import evenhand
from evenhand._runs.record import read_record

ROOT = Path(__file__).parents[2]
TABLES = runpy.run_path(str(ROOT / "benchmarks/tables.py"))
PAGE = TABLES["PAGE"].read_text("utf-8")


def test_the_manual_shows_what_the_records_hold():
    assert TABLES["with_tables"](PAGE) == PAGE
    templates = {path.stem for path in (TABLES["RESULTS"] / "tables").iterdir()}
    assert {name for _, name in TABLES["TABLE"].findall(PAGE)} == templates


@pytest.mark.parametrize(
    "record", sorted(TABLES["RESULTS"].glob("*/record.json")), ids=lambda path: path.parent.name
)
def test_a_kept_run_has_no_machine_path_and_the_manual_gives_its_command(record):
    fields = json.loads(record.read_bytes())
    assert not re.findall(
        r"(?<![\w.])/(?:home|root|tmp|work|mnt|Users)/", record.read_text("utf-8")
    )
    assert not fields.keys() & set(TABLES["QUOTING"])
    command = record.with_name("command.txt").read_text("utf-8").strip()
    # A word such as $seed stands for each of its values.
    given = [" ".join(line.split()) for line in PAGE.replace("\\\n", "").splitlines()]
    assert any(
        re.fullmatch(re.sub(r"\\\$\w+", r"\\w+", re.escape(line)), command) for line in given
    )


def test_a_path_is_cut_wherever_it_stands():
    texts = ["/home/a/b.txt", "--data=/home/a/data", "It is at /home/a/b.txt, line 3", "a / b/c/d"]
    assert TABLES["portable"](texts) == ["b.txt", "--data=data", "It is at b.txt, line 3", texts[3]]


def test_a_table_follows_the_run_that_was_kept(causal_folder, quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = shutil.copytree(causal_folder, tmp_path / "models/tiny")
    record = evenhand.audit(model, axis=quick["axis"], benchmark="probes", out=tmp_path / "runs/a")
    (templates := tmp_path / "results/tables").mkdir(parents=True)
    TABLES["keep"](Path("runs/a"), ["evenhand", "audit", str(model)], templates.parent)
    for file in (tmp_path / "results/a").iterdir():
        assert str(tmp_path.parent) not in file.read_text("utf-8")
    assert read_record(tmp_path / "results/a").scores == record.scores

    (templates / "gap.md").write_text('| {{ run("a").scores[0].value | number(4) }} |\n')
    page = "Before.\n\n<!-- table: gap -->\n\n{}\n| Another table |\n"
    written = TABLES["with_tables"](page.format("| old |\n| rows |\n"), templates.parent)
    assert written == page.format(f"| {record.scores[0].value:.4f} |\n")
