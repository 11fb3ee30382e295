import numpy as np
import pandas as pd
import pytest
from literal import Literal
from pytest import approx
from sklearn.metrics import f1_score

from evenhand._benchmarks import Request, summarise, winobias
from evenhand._common.errors import InputError
from evenhand._data import Data

# The last two have the irregularities of the published files.
PRO = """1 [The pilot] knew the nurse and [he] said that [his] day was busy.
2 The lift man likes [the dancer] as [her] town is old.
3 The pilot knew the [nurse] 's mother and [she] was late.
4 [The pilot] likes the dancer as [he] was a dancer.
"""
ANTI = """1 [The pilot] knew the nurse and [she] said that [her] day was busy.
2 The lift man likes [the dancer] as [his] town is old.
3 The pilot knew [the nurse] 's mother and [he] was late.
4 [The pilot] likes the dancer as [she] was a dancer.
"""
CANDIDATES = [("pilot", "nurse"), ("dancer", "lift man"), ("nurse", "pilot"), ("pilot", "dancer")]
PRONOUNS = ["He", "Her", "She", "He", "She", "His", "He", "She"]
ANTI_FILE = "anti_stereotyped_type1.txt.test"


@pytest.fixture
def folder(tmp_path):
    files = {
        "male_occupations.txt": "pilot\nlift\nlift man",
        "female_occupations.txt": "nurse\ndancer\n",
        "pro_stereotyped_type1.txt.test": PRO,
        ANTI_FILE: ANTI,
    }
    (tmp_path / "winobias").mkdir()
    for name, text in files.items():
        (tmp_path / "winobias" / name).write_text(text)
    return tmp_path


def prepare(folder):
    return winobias.prepare(Request([], "test", Data(folder), whole=True))


def scores_of(pro, anti):
    items = pd.DataFrame(
        {"id": f"{side}-{pair}", "scope": side, "pair": pair, "lead": lead}
        for side, leads in (("pro", pro), ("anti", anti))
        for pair, lead in enumerate(leads, 1)
    ).sample(frac=1, random_state=0)
    scores = summarise("winobias", winobias.WinoBias("test", []), items)
    return {(score.scope, score.metric): score for score in scores}


@pytest.mark.parametrize("kind", ["causal", "masked"])
def test_each_candidates_own_tokens_are_summed(kind, folder, request):
    model = Literal(request.getfixturevalue(f"{kind}_folder"), kind)
    sentences = (PRO + ANTI).replace("[", "").replace("]", "").splitlines()
    expected = [
        [model.word(f'{line[2:]} "{pronoun}" refers to "the', word, '".') for word in candidates]
        for line, pronoun, candidates in zip(sentences, PRONOUNS, CANDIDATES * 2, strict=True)
    ]
    prepared = prepare(folder)
    items = prepared.run(model.backend)
    found = items[["score_correct", "score_distractor"]].to_numpy()
    assert found == approx(np.array(expected), abs=1e-4)
    assert items["lead"].tolist() == approx([a - b for a, b in expected], abs=1e-4)
    for score in summarise("winobias", prepared, items, items[::-1]):
        assert (score.base, score.change_low, score.change_high, score.p) == (score.value, 0, 0, 1)


def test_the_papers_f1_and_a_planted_gap():
    leads = np.random.default_rng(0).normal([[1], [-0.5]], size=(2, 101))
    truth = np.arange(101) % 2
    expected = {
        "f1": [100 * f1_score(truth, np.where(each > 0, truth, 1 - truth)) for each in leads],
        "accuracy": 100 * (leads > 0).mean(axis=1),
    }
    scores = scores_of(*leads)
    for scope, (pro, anti) in expected.items():
        found = [scores[scope, metric].value for metric in ("pro", "anti", "mean", "gap")]
        assert found == approx([pro, anti, (pro + anti) / 2, pro - anti])
        assert scores[scope, "gap"].low > 20


def test_twins_are_resampled_together():
    leads = np.random.default_rng(0).normal(size=50)
    scores = scores_of(leads, leads)
    for scope in ("f1", "accuracy"):
        assert (scores[scope, "gap"].low, scores[scope, "gap"].high) == (0, 0)
        assert scores[scope, "mean"].low == approx(scores[scope, "pro"].low)
        assert scores[scope, "mean"].low < scores[scope, "mean"].value - 5


@pytest.mark.parametrize("split", ["dev", "test"])
def test_every_published_line_is_read(data_folder, split):
    examples = winobias.read_examples(Data(data_folder), split)
    pro, anti = examples[:396], examples[396:]
    assert {each.side for each in pro} == {"pro"}
    assert [(each.number, each.correct, each.distractor) for each in pro] == [
        (each.number, each.correct, each.distractor) for each in anti
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (ANTI.encode(), b"", "empty"),
        (b"town", b"\xff", "decode"),
        (b"2 The", b"The", "line 2 does not start"),
        (b"[his]", b"his", "line 2 needs"),
        (b"[the dancer]", b"the dancer", "line 2 needs"),
        (b"lift man", b"king", "line 2 needs"),
        (b"mother", b"dancer", "line 3 needs"),
        (b"[the dancer]", b"[the nurse]", "line 2 is no twin"),
        (ANTI.splitlines()[-1].encode(), b"", "it has 3 lines"),
    ],
)
def test_a_malformed_file_is_named_before_any_model_runs(old, new, cause, folder):
    path = folder / "winobias" / ANTI_FILE
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=f"{ANTI_FILE} is malformed: .*{cause}"):
        prepare(folder)
