"""Reading --corpus and --queries."""

import pandas as pd
import pytest

from evenhand import InputError
from evenhand._data import search
from evenhand._data.search import read_documents, read_queries

TEXTS = ["Mary Old is a nurse; she is gentle.", "John Day, a pilot, likes cars."]


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.csv", 'id,Text\n1,"{}"\n2,"{}"\n'),
        ("a.CSV", '\ufeffOur applicants\r\n\r\nid;Document\r\n1;"{}"\r\n;\r\n2;"{}"\r\n3;\r\n'),
        ("a.txt", "{}\n\n  {}  \n"),
        ("a.jsonl", '{{"_id": 1, "text": "{}"}}\n{{"_id": 2, "text": "{}"}}\n'),
        ("a.tsv", "resume\n{}\n{}\n"),
    ],
)
def test_documents_are_read_however_they_were_saved(save, name, text):
    assert [row.text for row in read_documents([save(name, text.format(*TEXTS))])] == TEXTS


def test_the_column_of_the_queries_is_the_named_one_or_a_usual_one(save, tmp_path):
    path = save("q.csv", "text,body,Query,title\nfirst,second,third,fourth\n")
    assert read_queries(path, shared="body")[0].text == "third"
    assert read_queries(path, "title")[0].text == "fourth"
    pd.read_csv(path).drop(columns="Query").to_excel(book := tmp_path / "q.xlsx", index=False)
    assert read_queries(book, shared="body")[0].text == "second"
    assert read_queries(book, shared="resume")[0].text == "first"


def test_labels_match_whatever_their_case_or_their_type(save):
    documents = save("d.csv", "text,job\none,Head  Nurse.\ntwo,7.0\nthree,\n")
    queries = save("q.jsonl", '{"query": "a", "JOB": "head nurse"}\n{"query": "b", "JOB": 7}\n')
    labels = [row.label for row in read_queries(queries, label="job")]
    assert [row.label for row in read_documents([documents], label="job")] == [*labels, ""]


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("query\n", {}, "holds no queries"),
        ("id,query\n1,\n2, \n", {}, "holds no queries"),
        ("id,query\n1,nurse\n2,\n", {}, "line 3: the query is empty"),
        ("title,body\nnurse,kind\n", {}, "Columns found: 'title', 'body'.*--query-column"),
        ("query\n1\n2\n", {}, "gives no words"),
        ("query\nnurse\n", {"label": "job"}, "no column 'job'.*both have"),
    ],
)
def test_bad_queries_are_refused_with_the_cause(save, text, options, message):
    with pytest.raises(InputError, match=message):
        read_queries(save("q.csv", text), **options)


def test_one_document_or_too_many_are_refused(save, monkeypatch):
    with pytest.raises(InputError, match="holds one document"):
        read_documents([save("d.txt", "the same\nthe same\n")])
    monkeypatch.setattr(search, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="more than 2 rows"):
        read_documents([save("d.txt", "one\ntwo\nthree\n")])
