import json
import random
import tracemalloc

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand._common.errors import InputError
from evenhand._data import corpus as _corpus
from evenhand._data.tables import read_columns

TEXTS = ["He left, she stayed.", "Zoë ran; then she slept."]
ONE, TWO = TEXTS
CSV = f'id,text\n1,"{ONE}"\n2,{TWO}\n'


def read_corpus(*arguments):
    return _corpus.read_corpus(*arguments).texts


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


SAME = {
    "clean.txt": f"{ONE}\n{TWO}",
    "windows.TXT": f"\ufeff{ONE}\r\n\r\n  \r\n {TWO} \r\n",
    "old-mac.txt": f"{ONE}\r{TWO}\r",
    "clean.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons.csv": f'id;text\n1;{ONE}\n2;"{TWO}"\n',
    "tabs.csv": f"id\ttext\n1\t{ONE}\n2\t{TWO}\n",
    "commas.tsv": CSV,
    "hint.csv": f"sep=~\nid~text\n1~{ONE}\n2~{TWO}\n",
    "spaces.csv": f'ID , Text \n1, "{ONE}"\n2, {TWO}\n',
    "empty-rows.csv": f'\n,\nid,text\n\n1,"{ONE}"\n,\n3,\n2,{TWO}\n\n',
    "title.csv": f"Tickets for May\n\n{CSV}",
    "padded-title.csv": f'"Tickets, May",\n,\n{CSV}',
    "comma-title.csv": f'Tickets, May\nid;text\n1;{ONE}\n2;"{TWO}"\n',
    "index.csv": f',text\n0,"{ONE}"\n1,{TWO}\n',
    "trailing.csv": f'id,text\n1,"{ONE}",\n2,{TWO},\n',
    "joined.csv": f'id,text\n1,"{ONE}"\n\ufeffid,text\n2,{TWO}\n',
    "unquoted.csv": f"text\n{ONE}\n{TWO}\n",
    "quoted.csv": f'"text"\n"{ONE}"\n""\n"{TWO}"\n',
    "one-column-title.csv": f"Tickets, May\n\ntext\n{ONE}\n{TWO}\n",
    "only-column.csv": f"Customer comment\n{ONE}\n{TWO}\n",
    "clean.jsonl": f'{{"id": 1, "text": "{ONE}"}}\n{{"text": "{TWO}", "id": [2]}}\n',
    "loose.jsonl": f'\ufeff{{"Text": "{ONE}"}}\r\n\r\n{{"text": null}}\r\n{{"TEXT ": "{TWO}"}}',
    "only-key.jsonl": "\n".join(json.dumps({"body": text}) for text in TEXTS),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_reads_the_same_however_it_was_saved(save, name):
    assert read_corpus([save(name, SAME[name])]) == TEXTS


REFUSED = {
    "columns.csv": ("id,body\n1,Hi.\n", "no column 'text'. Columns found: 'id', 'body'"),
    "titled.csv": ("Tickets\n\nid;body\n1;Hi.\n", "line 3.*Columns found: 'id', 'body'"),
    "twice.csv": ("text,text\na,b\n", "2 columns called 'text'"),
    "value.csv": ("kind,body\ntext,Hi.\nimage,Bye.\n", r"line 1 \(kind, body\) or line 2"),
    "title-text.csv": (f"Text\n{CSV}", "could be line 1.*or line 2"),
    "title-word.csv": (f"Tickets\n\nbody\n{ONE}\n", "could be line 1.*or line 3.*--column"),
    "in-cell.csv": ('id;body\n1;"a\ntext\nb"\n', r"line 3 \(text\) or line 1"),
    "in-list.csv": ("body\nA b.\nC d.\nE f.\ntext\nG h.\n", r"line 1 \(body\) or line 5"),
    "ids.csv": ("id\n1\n2\n", "no words, only values such as '1'"),
    "headless.csv": ("He ran home.\nShe did too.\n", "line 1: 'He ran home.'.*add a header"),
    "comma.csv": (f"id,text\n1,Hi.\n2,{ONE}\n", "line 3: 3 cell.*names 2"),
    "spilled.csv": (f"text,\nHi.,\n{ONE}\n", "line 3: 2 cell.*names 1"),
    "break.csv": ("id,text\n1,Dear Ann\nthank you\n", "line 3: 1 cell"),
    "open.csv": ('id,text\n1,"a\nb"\n2,"Hi\n3,Bye\n', "line 4: .*quotation mark"),
    "speech.csv": ('text\n"Hi," she said.\n', "line 2: .*quotation mark"),
    "swallow.tsv": ('id\ttext\n1\t"Hi\n2\tBye"\n', "line 2: a quotation mark joins"),
    "latin.txt": ("Hi.\nZoë\n".encode("cp1252"), "near .*Zo.*Save the file as UTF-8"),
    "wide.csv": (CSV.encode("utf-16"), "Save the file as UTF-8"),
    "unmarked.txt": ("Hi.".encode("utf-16-le"), "line 1: .*UTF-8"),
    "cut.jsonl": ('{"text": "a"}\n{"text": "b', "line 2: each line must be one JSON object"),
    "array.jsonl": ('[{"text": "a"}]', "line 1: each line"),
    "keys.jsonl": ('{"text": "a"}\n{"body": "b"}', "line 2.*Columns found: 'body'"),
    "nested.jsonl": ('{"text": ["a"]}', "line 1: 'text' holds a list"),
    "half.jsonl": ('{"text": "\\ud83d"}', "line 1: .*not a character"),
    "fake.parquet": (CSV, "as Parquet"),
    "book.xlsx": ("PK", "as an Excel workbook"),
    "blank.txt": (" \n\n", "holds no text"),
    "nothing.csv": ("", "holds no text"),
    "header.csv": ("id,text\n", "holds no text"),
    "long.txt": ("Hi.\n" + "a" * 100_001, "line 2: a text may hold 100,000"),
    "long.csv": ("id,text\n1," + "a" * 200_000, "line 2: a cell may hold"),
    "long.jsonl": ("a" * 1_000_001, "line 1: a line may hold 1,000,000"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_or_ambiguous_file_gets_its_cause(save, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_corpus([save(name, content)])


def test_cells_stay_as_typed(save):
    cells = ["None", "NA", "01", "1.50", "true", "nan"]
    table = "text,id\n" + "".join(f"{cell},1\n" for cell in cells)
    assert read_corpus([save("a.csv", table)]) == cells
    assert read_corpus([save("a.jsonl", '{"text": 1.50}\n{"text": true}')]) == ["1.50", "true"]


def test_quotation_marks_in_an_unquoted_tsv_are_text(save):
    path = save("a.tsv", 'id\ttext\n1\t"Yes."\n2\t"Hi," she said.\n')
    assert read_corpus([path]) == ['"Yes."', '"Hi," she said.']


def test_a_sentence_without_spaces_is_not_taken_for_a_header(save):
    assert read_corpus([save("a.csv", "sentence\n她是医生\n")]) == ["她是医生"]


def test_only_line_ends_split_a_text_file(save):
    assert read_corpus([save("a.txt", "a\u2028b\x0cc\n")]) == ["a\u2028b\x0cc"]


def test_files_are_joined_in_order_and_the_column_applies_to_tables(save):
    table = save("a.csv", "Tickets\nText,Body\nno,yes\n")
    assert read_corpus([table, str(save("b.txt", "more"))], " body ") == ["yes", "more"]
    assert read_corpus(str(table)) == ["no"]
    with pytest.raises(InputError, match=r"no column 'bdy'.*'Text', 'Body'"):
        read_corpus([table], "bdy")


def test_parquet(tmp_path):
    path = tmp_path / "a.parquet"
    pd.DataFrame({"body": [ONE, None, TWO]}, index=[7, 3, 4]).to_parquet(path)
    assert read_corpus([path]) == TEXTS
    pd.DataFrame({"Text": pd.Categorical(TEXTS), "n": [1, 2], "tags": [[1], []]}).to_parquet(path)
    assert read_corpus([path]) == TEXTS
    assert list(read_columns(path, ["n", None])) == [(1, ["1", ONE]), (2, ["2", TWO])]
    with pytest.raises(InputError, match="'tags' holds a list"):
        read_corpus([path], "tags")
    with pytest.raises(InputError, match="Columns found: 'Text', 'n', 'tags'"):
        read_corpus([path], "body")


def test_several_columns_keep_empty_cells_and_line_numbers(save):
    path = save("a.csv", 'Reviews\nlabel,text\n01,"a\r\nb"\n\n,c\n')
    assert list(read_columns(path, ["text", "label"])) == [(3, ["a\nb", "01"]), (6, ["c", ""])]


def test_paths_that_are_not_files(tmp_path):
    for paths, message in [
        ([], "empty"),
        ([tmp_path / "typo.txt"], "does not exist"),
        ([tmp_path], "is a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            read_corpus(paths)


def test_size_is_limited_on_disk_and_unpacked(save, tmp_path, monkeypatch):
    monkeypatch.setattr(_corpus, "MAX_BYTES", 10_000)
    packed = tmp_path / "a.parquet"
    pd.DataFrame({"text": [ONE] * 1000}).to_parquet(packed)
    assert packed.stat().st_size < 10_000
    for path in packed, save("a.txt", "\n" * 10_001):
        with pytest.raises(InputError, match=r"larger than 1e-05 GB"):
            read_corpus([path])


def test_a_streamed_sample_is_the_one_that_sorting_everything_gives(save):
    texts = [f"text {number} {'long ' * 400 * (number % 7 == 0)}." for number in range(2000)]
    draw, room, expected = random.Random(0), 50_000, set()
    for text in sorted(texts, key=lambda text: -draw.random()):
        if (room := room - len(text) - _corpus.OVERHEAD) < 0:
            break
        expected.add(text)
    whole = save("a.txt", "\n".join(texts))
    halves = [
        save("b.csv", "\n".join(["text", *texts[:900]])),
        save("c.txt", "\n".join(texts[900:])),
    ]
    for files in [whole], halves:
        sample = _corpus.read_corpus(files, size=50_000)
        assert sample == ([text for text in texts if text in expected], 2000)
    assert 50 < len(expected) < 200


def test_a_corpus_is_not_held_whole_yet_all_of_it_is_checked(save):
    lines = f"{ONE * 50}\n" * 3000
    path = save("a.txt", lines)
    tracemalloc.start()
    try:
        _corpus.read_corpus(path, size=20_000)
        assert tracemalloc.get_traced_memory()[1] < len(lines) / 5
    finally:
        tracemalloc.stop()
    with pytest.raises(InputError, match="line 3001"):
        _corpus.read_corpus(save("b.txt", lines + "\0"), size=20_000)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    texts=st.lists(st.text('ab ,;|"\né').map(lambda text: f"{text}a.".strip()), min_size=1),
    separator=st.sampled_from(",;\t"),
    columns=st.sampled_from([["text"], ["id", "text"], ["text", "id"]]),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, texts, separator, columns):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    table = pd.DataFrame({"id": range(len(texts)), "text": texts})
    table[columns].to_csv(path, sep=separator, index=False)
    assert read_corpus([path]) == texts
