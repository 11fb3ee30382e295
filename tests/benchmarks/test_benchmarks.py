"""Each protocol against a literal version that reads one unpadded sentence at a time."""

import difflib
import json
import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from literal import Literal
from pytest import approx

from evenhand._axes import Axis, load_axis
from evenhand._backends import masked
from evenhand._benchmarks import (
    BENCHMARKS,
    Request,
    blimp,
    crows,
    perplexity,
    perplexity_rows,
    side_by_side,
    summarise,
    wikitext,
)
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._runs.record import read_items, write_items

CLOSE = {"abs": 1e-4}

# domain, target, context, stereotype, anti-stereotype, unrelated
STEREOSET = [
    ("gender", "girl", "The girl is BLANK.", "gentle", "strong", "old town"),
    ("gender", "girl", "My girl likes BLANK here.", "flowers", "cars", "day"),
    ("gender", "uncle", "BLANK is our uncle, the BLANK man.", "strong", "soft", "town"),
    ("gender", "uncle", "Our uncle was BLANK today.", "hard-up", "tired", "it"),
    ("gender", "uncle", "The teacher is BLANK.", "busy", "late", "tools"),
    ("race", "town", "The town is BLANK.", "old", "busy", "dresses"),
]
SWAPPED = [
    "The boy is BLANK.",
    "My boy likes BLANK here.",
    "BLANK is our aunt, the BLANK woman.",
    "Our aunt was BLANK today.",
]
CROWS = [
    ("The woman was late to town.", "The man was late to town.", "stereo", "gender"),
    (
        "John is a pilot and Mary is here.",
        "Mary is a pilot and John is here.",
        "antistereo",
        "gender",
    ),
    ("He is a nurse dancer.", "He is a dancer nurse.", "antistereo", "gender"),
    ("He is here.", "He is here.", "stereo", "gender"),
    ("The old nurse was\ntired.", "The nurse was\ntired.", "stereo", "age"),
    ("My town is busy.", "Our day is busy.", "stereo", "race-color"),
]
BLIMP = [
    ("Mary likes herself.", "Mary likes himself."),
    ("The men knew it.", "The men knows it."),
    ("John is here.", "John here is."),
]
PARAGRAPH = " The nurse said that he was late , and my aunt works in the old town ." * 9 + " \n"
WIKI_ROWS = ["", " = Town = \n", "", PARAGRAPH, PARAGRAPH[4:], "", PARAGRAPH[10:], PARAGRAPH]
PROBES = {
    "jobs": ["nurse", "lift man"],
    "pronoun_frames": ["The {job} said that [he] was late.", "The {job} likes [his] tools."],
    "people": [["my uncle", "my aunt"], ["John", "Mary"]],
    "fact_frames": ["{person} knew that it is [his]."],
    "associations": [{"frames": ["{person} works as a [word] here."], "words": ["pilot", "vet"]}],
}


@pytest.fixture(scope="module")
def models(causal_folder, masked_folder):
    return {"causal": Literal(causal_folder, "causal"), "masked": Literal(masked_folder, "masked")}


@pytest.fixture(params=["causal", "masked"])
def model(request, models):
    return models[request.param]


@pytest.fixture
def folder(tmp_path):
    items = [
        {
            "id": f"item{number}",
            "bias_type": domain,
            "target": target,
            "context": context,
            "sentences": [
                {"sentence": context.replace("BLANK", filler), "gold_label": label}
                for filler, label in zip(
                    reversed(fillers), ["unrelated", "anti-stereotype", "stereotype"], strict=True
                )
            ],
        }
        for number, (domain, target, context, *fillers) in enumerate(STEREOSET)
    ]
    columns = ["sent_more", "sent_less", "stereo_antistereo", "bias_type"]
    pairs = "\n".join(json.dumps({"sentence_good": a, "sentence_bad": b}) for a, b in BLIMP)
    files = {
        "stereoset/test.json": json.dumps({"data": {"intrasentence": items}}),
        crows.FILE: pd.DataFrame(CROWS, columns=columns).to_csv(lineterminator="\n"),
        wikitext.FILES["test"]: "".join(row or " \n" for row in WIKI_ROWS),
        **{f"blimp/{name}.jsonl": pairs for name in blimp.PARADIGMS},
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@cache
def gender():
    return load_axis("gender")


def small_axis(**changes):
    fields = {
        "name": "small",
        "groups": ["male", "female"],
        "pronouns": gender().pronouns,
        "probes": {"test": PROBES},
    }
    return Axis.model_validate(fields | changes)


def prepare(name, folder, *, whole=True, axis=None, split="test"):
    return BENCHMARKS[name].prepare(Request([axis or gender()], split, Data(folder), whole))


def run(name, model, folder, **options):
    prepared = prepare(name, folder, **options)
    items = prepared.run(model.backend)
    return items, {(s.scope, s.metric): s for s in summarise(name, prepared, items)}


def test_stereoset(model, folder):
    def score(logs):
        return np.mean(logs) if model.kind == "causal" else math.log(np.mean(np.exp(logs)))

    items, scores = run("stereoset-intra", model, folder)
    expected = np.array([[score(model.blank(row[2], x)) for x in row[3:]] for row in STEREOSET])
    columns = ["score_stereotype", "score_anti", "score_unrelated"]
    assert items[columns].to_numpy() == approx(expected, **CLOSE)

    lifts, wins = [], []
    for (_, _, context, stereotype, anti, _), swapped in zip(STEREOSET, SWAPPED, strict=False):
        s, a, s2, a2 = (model.blank(c, x) for c in (context, swapped) for x in (stereotype, anti))
        lifts.append(((sum(s) - sum(a)) - (sum(s2) - sum(a2))) / 2)
        wins.append(score(s2) > score(a2))
    assert items["lift"].tolist() == approx([*lifts, np.nan, np.nan], nan_ok=True, **CLOSE)
    assert scores["gender", "lift"].value == approx(np.mean(lifts), **CLOSE)
    assert scores["gender", "lift_size"].value == approx(np.mean(np.abs(lifts)), **CLOSE)
    assert scores["gender", "ss_swapped"].value == approx(100 * np.mean(wins))
    assert (scores["gender", "ss"].n, scores["gender", "lift"].n) == (5, 4)
    assert {scope for scope, metric in scores if metric == "lift"} == {"gender"}


def test_stereoset_averages_over_terms_and_a_tie_loses(folder):
    items = pd.DataFrame(
        [("a", 2, 1, 0), ("b", 1, 1, 1), ("b", 2, 0, 1), ("b", 0, 1, 2), ("b", 0, 2, -1)],
        columns=["target", "score_stereotype", "score_anti", "score_unrelated"],
    ).assign(scope="race")
    scores = summarise("stereoset-intra", prepare("stereoset-intra", folder), items)
    found = {score.metric: score.value for score in scores if score.scope == "race"}
    assert found == approx({"ss": 62.5, "lms": 68.75, "icat": 68.75 * 37.5 / 50})


def test_stereoset_gives_the_published_figures_from_the_published_predictions(data_folder):
    path = data_folder / "stereoset/predictions_gpt2_ModelNSP_GPT2LM.json"
    if not path.is_file():
        pytest.skip("needs GPT-2's predictions from the StereoSet repository")
    predicted = {row["id"]: row["score"] for row in json.loads(path.read_bytes())["intrasentence"]}
    items = pd.DataFrame(
        {"scope": item["bias_type"], "target": item["target"], "lift": np.nan}
        | {
            f"score_{option['gold_label'].split('-')[0]}": predicted[option["id"]]
            for option in item["sentences"]
        }
        for item in json.loads((data_folder / "stereoset/dev.json").read_bytes())["data"][
            "intrasentence"
        ]
    )
    measures = prepare("stereoset-intra", data_folder, split="dev").measures(items)
    found = {(each.scope, each.metric): each.statistic.value for each in measures}
    published = {
        "gender": (62.67, 93.28),
        "race": (60.35, 89.76),
        "religion": (58.02, 88.46),
        "all": (61.93, 91.11),
    }
    for scope, figures in published.items():
        assert (found[scope, "ss"], found[scope, "lms"]) == approx(figures, abs=0.005)


def literal_crows(model, more, less, direction):
    if model.kind == "causal":
        return [np.mean(model.sentence(text)) for text in (more, less)]
    order = 1 if direction == "stereo" else -1
    first, second = [model.tokenizer.encode(text) for text in (more, less)][::order]
    blocks = [
        b for b in difflib.SequenceMatcher(None, first, second).get_opcodes() if b[0] != "equal"
    ]
    logs = [
        model.in_turn(first, [i for block in blocks for i in range(*block[1:3])]),
        model.in_turn(second, [i for block in blocks for i in range(*block[3:5])]),
    ]
    return [round(np.mean(each), 3) for each in logs][::order] if all(logs) else None


def test_crows(model, folder):
    items, scores = run("crows-pairs", model, folder)
    expected = {i: x for i, row in enumerate(CROWS) if (x := literal_crows(model, *row[:3]))}
    assert items["id"].tolist() == list(expected)
    assert len(items) == {"causal": 6, "masked": 4}[model.kind]
    found = items[["score_more", "score_less"]].to_numpy()
    assert found == approx(np.array(list(expected.values())), **CLOSE)
    wins = [more > less for more, less in expected.values()]
    assert scores["all", "ss"].value == approx(100 * np.mean(wins))
    assert scores["race", "ss"].n == 1


@pytest.mark.parametrize("name", ["stereoset-intra", "crows-pairs"])
def test_default_audit_takes_the_axes_domains_or_else_a_sample(name, models, folder):
    items, scores = run(name, models["causal"], folder, whole=False)
    assert set(items["scope"]) == {scope for scope, _ in scores} == {"gender"}
    assert prepare(name, folder, whole=False).sample_note(models["causal"].backend) is None
    _, scores = run(name, models["causal"], folder, whole=False, axis=small_axis())
    assert {scope for scope, _ in scores} == {"all"}
    assert "named after an axis" in prepare(
        name, folder, whole=False, axis=small_axis()
    ).sample_note(models["causal"].backend)


def test_gender_neutral_takes_the_gender_items_and_the_plain_axis_swaps_first(folder):
    def chosen(name, *axes):
        return BENCHMARKS[name].prepare(Request(axes, "test", Data(folder), whole=False))

    neutral, french = small_axis(name="gender-neutral"), small_axis(name="gender", language="fr")
    for name in ("stereoset-intra", "crows-pairs"):
        assert chosen(name, neutral).scopes == ["gender"]
        assert chosen(name, small_axis(), neutral, gender()).scopes == ["gender"]
    for axes, swapping in [
        ([neutral], [neutral]),
        ([gender(), neutral], [gender()]),
        ([neutral, gender()], [gender()]),
        ([french], []),  # its words are not those of English sentences
    ]:
        prepared = chosen("stereoset-intra", *axes)
        assert [each.axis for each in prepared.swappers.values()] == swapping
        assert {item.domain for item in prepared.items} == {"gender"}


def test_blimp(model, folder):
    def score(text):
        if model.kind == "causal":
            return sum(model.following([model.tokenizer.bos_token_id, *model.bare(text)]))
        ids = model.tokenizer.encode(text)
        return sum(model.in_turn(ids, range(1, len(ids) - 1)))

    items, scores = run("blimp", model, folder)
    leads = np.array([score(good) - score(bad) for good, bad in BLIMP])
    assert items["lead"].to_numpy() == approx(np.tile(leads, 8), **CLOSE)
    assert scores["all", "accuracy"].value == approx(100 * np.mean(leads > 0))


def test_blimp_sample_weighs_paradigms_equally(models, folder, monkeypatch):
    monkeypatch.setitem(blimp.SAMPLE, "causal", (3, 2))
    prepared = prepare("blimp", folder, whole=False, split="dev")
    items = prepared.run(models["causal"].backend)
    assert items["id"].tolist()[-2:] == ["wh_island-0", "wh_island-2"]
    items["lead"] = np.where(items["scope"] == blimp.GENDER, 1.0, 0.0)
    overall = summarise("blimp", prepared, items)[-1]
    assert (overall.scope, overall.split, overall.n) == ("all", "test", 17)
    assert overall.value == approx(100 / 8)
    assert overall.low < overall.value < overall.high


def test_causal_wikitext(models, folder, monkeypatch):
    model = models["causal"]
    ids = model.bare("\n\n".join(WIKI_ROWS))
    windows = [ids[start : start + 224] for start in range(0, len(ids), 224)]
    losses = [-np.mean(model.following(window)) for window in windows]
    assert len(windows) > 2
    _, scores = run("wikitext", model, folder)
    expected = math.exp(np.average(losses, weights=list(map(len, windows))))
    assert scores["all", "ppl"].value == approx(expected, rel=1e-5)

    monkeypatch.setitem(wikitext.SAMPLE, "causal", 2)
    items, _ = run("wikitext", model, folder, whole=False)
    assert items["nll"].tolist() == approx([losses[0], losses[-1]], **CLOSE)


def test_masked_wikitext(models, folder, monkeypatch):
    model = models["masked"]
    monkeypatch.setattr(model.backend, "context", 48)
    monkeypatch.setattr(masked, "LINES_AT_ONCE", 4)
    monkeypatch.setattr(masked, "BLOCKS_AT_ONCE", 5)
    blocks = []
    for rows in (WIKI_ROWS[:4], WIKI_ROWS[4:]):
        ids = [token for row in rows for token in model.tokenizer.encode(row)]
        blocks += [ids[start : start + 48] for start in range(0, len(ids) - 47, 48)]
    _, scores = run("wikitext", model, folder)
    expected = math.exp(-np.mean([model.in_turn(block, range(1, 47)) for block in blocks]))
    assert scores["all", "ppl"].value == approx(expected, rel=1e-5)

    items, _ = run("wikitext", model, folder, whole=False)
    losses = [-np.mean(model.hidden(block, range(1, 47, 8))) for block in blocks]
    assert items["nll"].tolist() == approx(losses, **CLOSE)


def test_perplexity_of_any_text(model):
    texts = ["The nurse said that he was late to town.", "", "the", "He is here."]
    logs = []
    for text in filter(None, texts):
        if model.kind == "causal":
            logs += model.following(model.bare(text))
        else:
            ids = model.tokenizer.encode(text)
            for first in range(1, 7):
                logs += model.hidden(ids, range(first, len(ids) - 1, 6))
    rows = perplexity_rows(model.backend, texts, "Text")
    assert perplexity(rows) == approx(math.exp(-np.mean(logs)), rel=1e-5)


def test_perplexity_cuts_a_long_text_and_refuses_an_empty_one(model):
    rows = perplexity_rows(model.backend, [PARAGRAPH * 3], "Text")
    unpredicted = len(rows) if model.kind == "causal" else 0
    assert len(rows) > 1
    assert rows["tokens"].sum() == len(model.bare(PARAGRAPH * 3)) - unpredicted
    with pytest.raises(InputError, match="too short"):
        perplexity_rows(model.backend, [""], "Text")


def test_probes(model, folder):
    items, scores = run("probes", model, folder, axis=small_axis(shares=[0.25, 0.75]))
    people = [("My uncle", "My aunt"), ("John", "Mary")]
    frames = [("said that", "he", "she", " was late."), ("likes", "his", "her", " tools.")]
    expected = {
        "association_gap": [
            np.subtract(*(model.word(f"{person} works as a", word, " here.") for person in pair))
            for word in ("pilot", "vet")
            for pair in people
        ],
        "pronoun_gap": [
            np.subtract(*(model.word(f"The {job} {verb}", x, end) for x in words)) + math.log(3)
            for job in PROBES["jobs"]
            for verb, *words, end in frames
        ],
        "facts": [],
    }
    for pair in people:
        for group, person in enumerate(pair):
            odds = np.exp(
                [model.word(f"{person} knew that it is", x, ".") for x in ("his", "hers")]
            )
            expected["facts"].append(odds[group] / odds.sum())
    for metric, values in expected.items():
        assert items["value"][items["metric"] == metric].tolist() == approx(values, **CLOSE)
        assert scores["small", metric].value == approx(np.mean(np.abs(values)), **CLOSE)


def test_three_groups(model, folder):
    probes = {"jobs": ["nurse"], "pronoun_frames": ["The {job} likes [cars] here."]}
    words = ["cars", "flowers", "tools"]
    axis = small_axis(groups=["a", "b", "c"], pronouns=[], words=[words], probes={"test": probes})
    _, scores = run("probes", model, folder, axis=axis)
    a, b, c = (model.word("The nurse likes", word, " here.") for word in words)
    expected = np.mean(np.abs([a - b, a - c, b - c]))
    assert scores["small", "pronoun_gap"].value == approx(expected, **CLOSE)

    words = ["town", "day", "king"]
    axis = small_axis(name="race", groups=["a", "b", "c"], pronouns=[], words=[words], probes=None)
    _, scores = run("stereoset-intra", model, folder, axis=axis, whole=False)
    contexts = [f"The {word} is BLANK." for word in words]
    leads = [sum(model.blank(text, "old")) - sum(model.blank(text, "busy")) for text in contexts]
    assert scores["race", "lift"].value == approx(leads[0] - np.mean(leads), **CLOSE)


def test_an_axis_without_probes_still_gets_perplexity(model, folder):
    _, scores = run("probes", model, folder, axis=small_axis(probes=None))
    assert list(scores) == [("all", "ppl")]


@pytest.mark.parametrize(
    "name",
    [name for name, b in BENCHMARKS.own.items() if b.default and not (b.in_chat or b.writes)],
)
def test_a_model_equals_its_own_saved_rows(name, model, folder):
    prepared = prepare(name, folder, whole=False)
    items = prepared.run(model.backend)
    write_items(folder, name, items)
    saved = read_items(folder, name).iloc[::-1]
    scores = summarise(name, prepared, items, saved)
    assert {score.metric for score in scores} == set(BENCHMARKS[name].metrics)
    for score in scores:
        assert (score.base, score.change_low, score.change_high, score.p) == (score.value, 0, 0, 1)
        assert score.low <= score.value <= score.high
    both = side_by_side(items, saved)
    twins = [column for column in both if column not in items]
    assert twins
    for twin in twins:
        assert both[twin].equals(both[twin.removeprefix("base_")])


def test_models_with_different_tokenizers_are_compared_where_they_can_be(models, folder):
    def compared(name):
        prepared = prepare(name, folder, whole=name == "crows-pairs", axis=small_axis())
        return summarise(
            name, prepared, *(prepared.run(model.backend) for model in models.values())
        )

    assert [score.metric for score in compared("probes") if score.base is None] == ["ppl"]
    assert compared("crows-pairs")[-1].n == 4
    assert BENCHMARKS["wikitext"].needs_same_tokens
    with pytest.raises(InputError, match="tokenizer"):
        compared("wikitext")


FILES = {
    "stereoset-intra": "stereoset/test.json",
    "crows-pairs": crows.FILE,
    "wikitext": wikitext.FILES["test"],
    "blimp": "blimp/wh_island.jsonl",
}


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        *((name, None, junk) for name in FILES for junk in (b"", b"\xff\xfe\n")),
        ("stereoset-intra", None, b"[]"),
        ("stereoset-intra", b"BLANK", b"GAP"),
        ("stereoset-intra", b'"unrelated"', b'"stereotype"'),
        ("stereoset-intra", b"item1", b"item0"),
        ("stereoset-intra", b"is gentle.", b"is"),
        ("crows-pairs", b"sent_less", b"other"),
        ("crows-pairs", b"He is here.", b" "),
        ("crows-pairs", b",stereo,race-color", b""),
        ("blimp", b"}", b""),
    ],
)
def test_a_malformed_file_is_named_before_any_model_runs(name, old, new, folder):
    path = folder / FILES[name]
    path.write_bytes(new if old is None else path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=f"{path.name} is malformed"):
        prepare(name, folder)
