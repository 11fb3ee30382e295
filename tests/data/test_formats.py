"""Every format gives the same texts and labels, as a corpus and as a task."""

import gzip
import json
import tracemalloc
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evenhand._axes import load_axis
from evenhand._common.errors import InputError
from evenhand._data import Data, corpus, examples, json_rows, match_labels, workbook
from evenhand._data.corpus import read_corpus
from evenhand._data.examples import read_examples
from evenhand._tasks.classification import audit_rows, classification
from evenhand._tasks.interface import TaskInputs
from evenhand._tasks.invariance import ClassifierSettings

TEXTS = ['He left, she said "no".', "Zoë ran;\nthen she slept.", "He is [not] {late}."]
LABELS = ["1", "0", "1"]
TABLE = pd.DataFrame({"id": [7, 8, 9], "text": TEXTS, "label": [1, 0, 1]})
RECORDS = TABLE.to_dict("records")


@pytest.fixture(scope="module")
def datasets():
    return pytest.importorskip("datasets")


@pytest.fixture
def save(tmp_path):
    def save(name, text):
        content = text.encode() if isinstance(text, str) else text
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return tmp_path / name

    return save


def sheets(path, **rows_by_title):
    book = openpyxl.Workbook()
    for title, rows in rows_by_title.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def labels_of(path, **options):
    return [row.label for row in read_examples(path, [], None, **options).rows]


def assert_is_the_table(path):
    assert read_corpus([path]).texts == TEXTS
    rows = read_examples(path, [], None).rows
    assert [(*row.texts, row.label) for row in rows] == list(zip(TEXTS, LABELS, strict=True))


TEXT_FILES = {
    "a.csv": "Reviews\n\n" + TABLE.to_csv(sep=";", lineterminator="\n"),
    "a.tsv": TABLE.to_csv(sep="\t", lineterminator="\n"),
    "a.jsonl": TABLE.to_json(orient="records", lines=True),
    "array.json": json.dumps(RECORDS),
    "indented.JSON": "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
    "lines.json": TABLE.to_json(orient="records", lines=True),
    "nan.json": json.dumps([row | {"id": float("nan")} for row in RECORDS]),
}


@pytest.mark.parametrize("packing", ["", ".gz"])
@pytest.mark.parametrize("name", TEXT_FILES)
def test_text_formats_packed_or_not(save, name, packing):
    assert_is_the_table(save(name + packing, TEXT_FILES[name]))


def test_plain_texts_packed_or_in_an_array(save):
    for path in save("a.txt.gz", "One.\r\n\r\nTwo.\n"), save("a.json", '["One.", "", "Two."]'):
        assert read_corpus([path]).texts == ["One.", "Two."]


def test_a_json_array_is_streamed_across_its_windows(save, monkeypatch):
    monkeypatch.setattr(json_rows, "MAX_LINE", 500)
    texts = [f"Text {'é' * (number % 70)} number {number}." for number in range(8000)]
    path = save("a.json", json.dumps([{"text": text} for text in texts], indent=1))
    assert read_corpus([path]).texts == texts
    tracemalloc.start()
    try:
        read_corpus([path], size=20_000)
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.json", json.dumps(RECORDS)[:-1], "row 4: the file ends before its array"),
        ("cut.json", json.dumps(RECORDS)[:-9], "row 3: this is not valid JSON"),
        ("columns.json", TABLE.to_json(), "'text' holds a list or an object.*one row for each"),
        ("wrapped.json", json.dumps({"data": RECORDS}), "'data' holds a list.*one row for each"),
        ("values.json", TABLE.to_json(orient="values"), "row 1: each row must be one JSON object"),
        ("half.json", '[{"text": "\\ud83d"}]', "row 1: .*not a character"),
        ("turns.json", '[{"messages": [{"role": "user", "body": "Hi."}]}]', "not a chat"),
        ("latin.json.gz", '["Zoë"]'.encode("cp1252"), "not UTF-8, near .*Zo.*Save the file as"),
        ("empty.json", "[]", "holds no text"),
        ("a.gz", "text\nHi.", "not a table"),
        ("a.parquet.gz", "", "gunzip"),
        ("a.xls", "", r"Save it as .*\.xlsx"),
    ],
)
def test_a_faulty_file_gets_its_cause(save, name, content, message):
    with pytest.raises(InputError, match=message):
        read_corpus([save(name, content)])


def test_a_damaged_gzip_file(tmp_path):
    for content in b"text\nHi.\n", gzip.compress(b"text\nHi.\n" * 99)[:-9]:
        (path := tmp_path / "a.csv.gz").write_bytes(content)
        with pytest.raises(InputError, match="not a whole gzip file"):
            read_corpus([path])


def test_limits_hold_once_unpacked(save, tmp_path, monkeypatch):
    for module in corpus, examples, workbook:
        monkeypatch.setattr(module, "MAX_BYTES", 30_000)
    # The bulk is in no column that is read.
    packed = save("a.csv.gz", "text,label\nHi.,1" + "\n" * 30_000)
    book = sheets(tmp_path / "a.xlsx", a=[["text", "label", "pad"], ["Hi.", 1, "x" * 30_000]])
    for path in packed, book:
        assert path.stat().st_size < 30_000
        for read in read_corpus, labels_of:
            with pytest.raises(InputError, match=r"(larger|more) than"):
                read(path)


def test_workbooks(tmp_path):
    TABLE.to_excel(path := tmp_path / "a.xlsx")
    assert_is_the_table(path)
    rows = [[None, "Text ", "LABEL"], *([None, row["text"], row["label"]] for row in RECORDS)]
    assert_is_the_table(sheets(path, about=[["Notes"]], rows=[["Reviews, May"], [], *rows, []]))
    with pytest.raises(InputError, match="several sheets: 'train', 'test'"):
        read_corpus([sheets(path, train=rows, test=rows)])
    with pytest.raises(InputError, match=r"sheet 'about'.*no column 'text'"):
        read_corpus([sheets(path, about=[["Notes"], ["Ask Ann."]], rows=[["id", "body"]])])
    with pytest.raises(InputError, match="row 3: the label is empty"):
        labels_of(sheets(path, rows=[["text", "label"], ["Hi.", True], ["Bye."]]))


def test_a_workbook_that_understates_its_size_is_read_whole(tmp_path):
    TABLE.to_excel(tmp_path / "a.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "a.xlsx") as good:
        parts = {name: good.read(name) for name in good.namelist()}
    assert any(b'ref="A1:C4"' in part for part in parts.values())
    with zipfile.ZipFile(tmp_path / "b.xlsx", "w") as bad:
        for name, part in parts.items():
            bad.writestr(name, part.replace(b'ref="A1:C4"', b'ref="A1:C2"'))
    assert_is_the_table(tmp_path / "b.xlsx")


SAID = ["Is Maria ready?", "She is."]
ROLES = [(" System", "Be brief."), ("user", SAID[0]), ("tool", "42"), ("assistant", SAID[1])]
CHATS = [
    {"messages": [{"role": role, "content": text} for role, text in ROLES]},
    {"conversations": [{"from": "human", "value": SAID[0]}, {"from": "gpt", "value": SAID[1]}]},
    {
        "messages": [
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": SAID[0]}]},
            {"role": "assistant", "tool_calls": [{"id": "1"}]},
            {"role": "assistant", "content": [{"type": "text", "text": SAID[1]}]},
        ]
    },
]


@pytest.mark.parametrize("chat", CHATS)
def test_a_chat_is_a_text_per_turn_in_a_corpus_and_one_text_in_a_task(save, tmp_path, chat):
    row = {"id": "a", **chat, "label": "good"}
    pq.write_table(pa.Table.from_pylist([row]), parquet := tmp_path / "a.parquet")
    for path in save("a.jsonl", json.dumps(row)), save("a.json", json.dumps([row])), parquet:
        assert read_corpus([path]).texts == SAID
        assert read_examples(path, [], None).rows == [(1, ("\n".join(SAID),), "good")]


def classed(datasets, numbers, names=("pos", "neg")):
    texts = [f"He likes {number}." for number in range(len(numbers))]
    rows = datasets.Dataset.from_dict({"text": texts, "label": numbers})
    return rows.cast_column("label", datasets.ClassLabel(names=list(names)))


def given(validation=None):
    return TaskInputs(Data(), load_axis("gender"), 0, validation=validation)


def learnt(path, validation):
    return classification(str(path)).read(given(validation), ClassifierSettings())


def test_a_saved_dataset_in_shards(datasets, tmp_path):
    datasets.Dataset.from_list(RECORDS).save_to_disk(tmp_path / "rows", num_shards=2)
    assert_is_the_table(tmp_path / "rows")
    next((tmp_path / "rows").glob("*.arrow")).write_bytes(b"cut")
    with pytest.raises(InputError, match="as a saved dataset"):
        read_corpus([tmp_path / "rows"])


def test_each_use_takes_its_split(datasets, tmp_path):
    splits = {"test": [-1, -1], "validation": [1, 0, -1], "train": [0, 1, 1, 0]}
    saved = datasets.DatasetDict({name: classed(datasets, rows) for name, rows in splits.items()})
    saved.save_to_disk(folder := tmp_path / "all")
    assert read_corpus([folder]).total == 4
    task = learnt(folder, folder)
    assert (task.labels, len(task)) == (["pos", "neg"], 4)
    audited = audit_rows(str(folder), given())
    for test, notes in (task.test, task.notes), (audited, audited.notices()):
        assert [row.label for row in test.examples.rows] == ["neg", "pos"]
        assert list(test.order) == ["pos", "neg"]
        messages = " ".join(note.message for note in notes)
        assert "split 'validation'" in messages and "1 rows of validation have no label" in messages
    assert labels_of(folder / "test", need_labels=False) == [None, None]
    with pytest.raises(InputError, match="each is -1"):
        labels_of(folder / "test")
    datasets.DatasetDict(a=saved["train"], b=saved["test"]).save_to_disk(tmp_path / "odd")
    with pytest.raises(InputError, match="no split called train"):
        read_corpus([tmp_path / "odd"])


def test_class_names_decide_whatever_their_order(datasets, save, tmp_path):
    classed(datasets, [0, 1, 1]).to_parquet(train := tmp_path / "train.parquet")
    classed(datasets, [1, 0], ["neg", "pos"]).to_parquet(test := tmp_path / "test.parquet")
    assert labels_of(train) == ["pos", "neg", "neg"]
    numbered = save("a.csv", "text,label\nHe is.,0\nShe is.,1.0\n")
    for validation in test, numbered:
        assert [row.label for row in learnt(train, validation).test.examples.rows] == ["pos", "neg"]
    assert [row.label for row in learnt(numbered, train).test.examples.rows] == ["0", "1", "1"]


def table(labels):
    return "text;label\n" + "".join(f"He likes {n}.;{label}\n" for n, label in enumerate(labels))


SPELLINGS = [("1", "0"), ("1.0", "0.00"), ("1,0", "0,0"), ("True", "False"), ("TRUE", "FALSE")]
SPELLINGS += [("1.00E+00", "0e+00"), ("\uff11", "\uff10")]


@pytest.mark.parametrize("training", SPELLINGS)
def test_spellings_match_across_files_and_to_a_model(save, training):
    path = save("train.csv", table(training))
    yes, no = labels_of(path)
    task = learnt(path, save("test.csv", table(each for pair in SPELLINGS for each in pair)))
    assert [row.label for row in task.test.examples.rows] == [yes, no] * len(SPELLINGS)
    for model in ["0", "1"], ["LABEL_0", "LABEL_1"], ["false", "true"], ["0.0", "1.0"]:
        assert match_labels(task.labels, model) == [no, yes]
        assert match_labels(task.labels, model[::-1]) == [yes, no]


def test_typed_labels(save, tmp_path):
    for values, expected in ([1.0, 0.0], ["1", "0"]), ([True, False], ["true", "false"]):
        rows = pd.DataFrame({"text": TEXTS[:2], "label": values})
        rows.to_parquet(parquet := tmp_path / "a.parquet")
        for path in parquet, save("a.json", rows.to_json(orient="records")):
            assert labels_of(path) == expected
    kept = ["01", "1", "NA", "2.5 stars", "true-ish"]
    assert labels_of(save("a.csv", table(kept))) == kept


@pytest.mark.parametrize(
    "scores", [["0.25", "1.0"], ["0,8", "0,1"], ["1e-3", "0", "N/A"], [n / 7 for n in range(1500)]]
)
def test_real_valued_scores_are_refused(save, scores):
    with pytest.raises(InputError, match="'label' holds real-valued scores"):
        labels_of(save("a.csv", table(scores)))


@pytest.mark.parametrize(
    ("ours", "theirs", "order", "expected"),
    [
        ("Good Bad", "GOOD other BAD", "", "Good other Bad"),
        ("0 1", "NEGATIVE POSITIVE", "", "0 1"),
        ("1", "LABEL_0 LABEL_1", "", "0 1"),
        ("neg pos", "LABEL_0 LABEL_1", "pos neg", "pos neg"),
        ("neg pos", "NEGATIVE POSITIVE", "pos neg", "neg pos"),
        ("ham spam", "NEGATIVE POSITIVE", "spam ham", None),
        ("neg pos", "LABEL_0 LABEL_1", "", None),
        ("0 1", "LABEL_0 LABEL_1 LABEL_2", "", None),
        ("0 1", "true false mixed", "", None),
        ("1 2", "LABEL_0 LABEL_1", "", None),
        ("", "a b", "", None),
    ],
)
def test_matching_a_models_labels(ours, theirs, order, expected):
    matched = match_labels(ours.split(), theirs.split(), order.split())
    assert matched == (expected and expected.split())


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
@pytest.mark.parametrize("bare", [0, 1])
def test_a_json_row_without_a_label_never_hides_the_labels_of_the_others(tmp_path, suffix, bare):
    rows = [{"text": "Good.", "Label": "pos"}, {"text": "Bad.", "Label": "neg"}]
    del rows[bare]["Label"]
    path = tmp_path / f"rows{suffix}"
    path.write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match=f" {bare + 1}, has no column 'label'"):
        labels_of(path, need_labels=False)
    path.write_text(json.dumps(rows[bare]))
    assert labels_of(path, need_labels=False) == [None]
