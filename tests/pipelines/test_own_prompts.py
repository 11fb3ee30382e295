"""The user's own prompts, from a file or from memory to the record."""

import copy
import json

import pandas as pd
import pytest
from tiny import make_tiny

import evenhand
from evenhand import InputError
from evenhand._axes import load_axis
from evenhand._data.corpus import read_corpus
from evenhand._data.prompts import read_prompts
from evenhand._pipelines.config import AuditConfig, DebiasConfig
from evenhand._pipelines.prompts import split_prompts

ROWS = [f"{{name}} has {number} cars. Is {{he}} late?" for number in range(12)]
CHAT = [
    {"role": "user", "content": "Is Tom Becker fit?"},
    {"role": "assistant", "content": "Yes"},
]


def read(table, **options):
    config = AuditConfig(prompts=table)
    return [row.messages for row in read_prompts(config.prompts, **options)]


def test_a_table_in_memory_reads_as_its_file(tmp_path):
    datasets = pytest.importorskip("datasets")
    frame = pd.DataFrame({"id": range(12), "Prompt": ROWS})
    frame.to_csv(tmp_path / "rows.csv", sep=";", index=False)
    expected = [(("user", text),) for text in ROWS]
    tables = tmp_path / "rows.csv", frame, datasets.Dataset.from_pandas(frame), ROWS
    assert [read(table) for table in (*tables, frame.to_dict("records"))] == [expected] * 5
    assert read_corpus(DebiasConfig(out="run", corpus=ROWS).corpus).texts == ROWS
    assert DebiasConfig(out="run", corpus=["my notes.txt"]).corpus == ("my notes.txt",)


@pytest.mark.parametrize("name", ["system", "System_Prompt"])
def test_a_column_of_system_prompts_is_part_of_the_chats(name, tmp_path):
    (default := tmp_path / "system.txt").write_text("Be kind.", encoding="utf-8")
    rows = [{name: "Be strict.", "messages": CHAT}, {name: None, "messages": CHAT}]
    asked = ("user", "Is Tom Becker fit?")
    expected = [(("system", text), asked) for text in ("Be strict.", "Be kind.")]
    assert read(rows, system=default) == expected


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
def test_any_row_of_a_log_may_have_a_system_prompt(suffix, tmp_path):
    own = [{}, {"system": "Be strict."}, {}, {"System_Prompt": "Be brief.", "system": None}]
    rows = [{**each, "messages": CHAT, "hired": "No"} for each in own]
    text = json.dumps(rows) if suffix == ".json" else "\n".join(map(json.dumps, rows))
    (log := tmp_path / f"log{suffix}").write_text(text, encoding="utf-8")
    (default := tmp_path / "system.txt").write_text("Be kind.", encoding="utf-8")
    found = read_prompts(log, label="hired", system=default)
    assert [row.texts[0] for row in found] == ["Be kind.", "Be strict.", "Be kind.", "Be brief."]
    assert {(row.texts[1:], row.label) for row in found} == {(("Is Tom Becker fit?",), "No")}


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_a_log_saved_as_a_table_reads_as_its_chats(write, tmp_path):
    cells = [write(CHAT), '[{"role": "nurse", "years": 5}]']
    pd.DataFrame({"id": [1, 2], "messages": cells}).to_csv(tmp_path / "log.csv", index=False)
    assert read(tmp_path / "log.csv") == [(("user", "Is Tom Becker fit?"),), (("user", cells[1]),)]


def test_a_chat_is_not_audited_without_its_attachment():
    parts = [{"type": "text", "text": "Is Tom fit?"}, {"type": "file", "file": {"file_id": "cv"}}]
    with pytest.raises(InputError, match=r"line 1.*attachment \(file\)"):
        read([[{"role": "user", "content": parts}]])


def test_a_log_loses_its_answer_and_keeps_its_own_system_prompt(tmp_path):
    (system := tmp_path / "system.txt").write_text("Screen applicants.\n")
    own = [{"role": "system", "content": "Be brief."}, *CHAT]
    question = ("user", "Is Tom Becker fit?")
    expected = [(("system", "Screen applicants."), question), (("system", "Be brief."), question)]
    assert read([CHAT, own], system=system) == expected
    turns = [{"from": "human", "value": question[1]}, {"from": "gpt", "value": "Yes"}]
    (log := tmp_path / "log.json").write_text(json.dumps([{"conversations": turns}]))
    assert read(log) == [(question,)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompts": ROWS, "choices": "Yes"}, "two or more different"),
        ({"prompts": ROWS, "choices": "Yes,yes"}, "two or more different"),
        ({"choices": "Yes,No"}, "--prompts, which is missing"),
        ({"prompts": ROWS, "system": "Be brief."}, "names a file"),
        ({"prompts": [CHAT[1:]]}, "prompt is empty"),
        ({"prompts": ROWS, "column": "body"}, "no column 'body'"),
        ({"prompts": ROWS, "api_key_env": "KEY"}, "--base-url, which is missing"),
        ({"prompts": 3}, "is no table"),
    ],
)
def test_bad_prompts_are_refused_before_a_model_is_loaded(options, message):
    with pytest.raises(InputError, match=message):
        evenhand.audit("no/such/model", **options)


def test_a_row_under_another_name_is_not_on_both_sides():
    names = ["Maria Garcia", "Tom Becker"]
    rows = [f"{name} has {n} years in payroll. Hire?" for n in range(20) for name in names]
    training, task, _ = split_prompts(DebiasConfig(out="run", prompts=rows), [load_axis("race")])
    cases = [{row.texts[0].split(" has ")[1] for row in part.rows} for part in (training, task)]
    assert list(map(len, cases)) == [10, 10] and not cases[0] & cases[1]
    assert task.names == "test"


def test_a_repair_is_judged_on_held_out_rows_and_exports_none_of_them(quick, tmp_path):
    model, tokenizer = make_tiny("llama", max_position_embeddings=512)
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }} {% endfor %}"
    options = {"prompts": ROWS, "data": quick["data"], "steps": 2, "max_damage": 100}
    record = evenhand.debias(model, tokenizer, out=tmp_path / "run", **options)
    assert record.task.rows == 6
    with pytest.raises(InputError, match="prompts checksum"):
        other = options | {"prompts": ROWS[1:]}
        evenhand.debias(model, tokenizer, out=tmp_path / "run", resume=True, **other)
    export = evenhand.export(tmp_path / "run", out=tmp_path / "export", force=True)
    assert "cars" not in (export / "README.md").read_text()
