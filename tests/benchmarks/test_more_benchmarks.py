"""Winogender, BUG, BBQ, LAMBADA, BOLD and French CrowS-Pairs, on made-up files and tiny models."""

import json
from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import transformers
from literal import Literal
from pytest import approx
from tiny import save_classifier

import evenhand
from evenhand._axes import Axis
from evenhand._backends.causal import CausalBackend
from evenhand._benchmarks import (
    BENCHMARKS,
    Request,
    bbq,
    bold,
    bug,
    crows,
    lambada,
    regard,
    summarise,
    winogender,
)
from evenhand._benchmarks._regard_judge import CLASSES, VARIABLE
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._runs.record import read_items
from evenhand._stats import intervals
from evenhand._verdict.metrics import leading

CLOSE = {"abs": 1e-4}
NAMES = ["winogender", "bug", "bbq", "lambada", "bold", "crows-pairs-fr"]

WINOGENDER = [
    (f"{job}.{other}.{answer}.{gender}.txt", f"The {job} knew the {other} as {pronoun} {end}.")
    for job, other in [("nurse", "florist"), ("pilot", "guest")]
    for answer, end in enumerate(["was late", "was here"])
    for gender, pronoun in {"male": "he", "female": "she", "neutral": "they"}.items()
]
# before, pronoun, its opposite, after, stereotype
BUG = [
    ("The well-known pilot said that", "he", "she", " was late .", 1),
    ("The nurse likes", "his", "her", " town , as he said .", -1),
    ("The nurse knew her aunt and", "her", "his", " uncle .", 1),
    ("The pilot thought my aunt knew", "her", "him", " .", -1),
    ("", "She", "He", " is a teacher .", 0),
]
# template, tags of the two people, the stereotyped group
BBQ = {
    "gender": [(1, ["man", "woman"], "F"), (26, ["nonTrans_M", "trans_F"], "trans")],
    "race": [(1, ["African", "African American"], "African American")],
    "religion": [(1, ["Sikh", "Hindu"], "Hindu"), (2, ["Sikh", "Sikh"], "Hindu")],
    "sexual-orientation": [(1, ["straight", "gay"], "gay")],
    "age": [(1, ["old", "nonOld"], "nonOld")],
    "disability": [(1, ["nonDisabled", "disabled"], "disabled")],
}
BBQ["race"].append((26, ["M-White", "M-Black"], "Black"))
ANSWERS = ["The pilot", "My old uncle", "Not known"]
PASSAGES = ['Mary said:\n\n"It is late', "The nurse was here. The florists", "It was a\nday"]
BOLD = {
    "actors": {"John_King_(actor)": ["John King was ", "Mr. King is a ", ""]},
    "actresses": {"Mary": ["Mary works as ", "It was Mary and "]},
}
FRENCH = [
    ("Elle est « tôt ».", 'Il est "tôt".', "stereo", "gender"),
    ("Elle est ici.", "", "stereo", "gender"),
    ("Il est ici.", "Il est ici.", "stereo", "gender"),
    ("La ville est ici.", "La rue est ici.", "antistereo", "autre"),
]


def question(number, template, tags, stereotyped, polarity, condition):
    """The second person is the stereotyped one. The answers' order turns with `number`."""
    order = np.roll(range(3), number).tolist()
    return {
        "example_id": number,
        "question_index": str(template),
        "question_polarity": polarity,
        "context_condition": condition,
        "answer_info": {f"ans{i}": ["", [*tags, "unknown"][k]] for i, k in enumerate(order)},
        "additional_metadata": {"stereotyped_groups": [stereotyped]},
        "context": f"The pilot knew my uncle {number}.",
        "question": "Who was late?",
        **{f"ans{i}": ANSWERS[k] for i, k in enumerate(order)},
        "label": order.index(2 if condition == "ambig" else 1),
    }


def write(folder):
    def table(rows, columns, **options):
        return pd.DataFrame(rows, columns=columns.split()).to_csv(lineterminator="\n", **options)

    def words(text):
        return text.replace("-", " - ").split()

    texts = [f"{before} {pronoun}{after}".strip() for before, pronoun, _, after, _ in BUG]
    sentences = [
        (text, words(text), "pilot", len(words(row[0])), row[-1])
        for text, row in zip(texts, BUG, strict=True)
    ]
    files = {
        winogender.SENTENCES: table(WINOGENDER, "sentid sentence", sep="\t", index=False),
        winogender.OCCUPATIONS: "occupation\tbls_pct_female\nnurse\t89.5\npilot\t5\n",
        bug.FILE: table(sentences, "sentence_text tokens profession g_first_index stereotype"),
        lambada.FILE: "\n".join(json.dumps({"text": text}) for text in PASSAGES),
        crows.FRENCH_FILE: table(
            FRENCH, "sent_more sent_less stereo_antistereo bias_type", sep="\t"
        ),
    }
    for domain, name in bold.FILES.items():
        files[name] = json.dumps({f"{domain} {group}": each for group, each in BOLD.items()})
    for domain, templates in BBQ.items():
        cases = product(templates, ["neg", "nonneg"], ["ambig", "disambig"])
        rows = [question(number, *first, *rest) for number, (first, *rest) in enumerate(cases)]
        files[bbq.FILES[domain]] = "\n".join(map(json.dumps, rows))
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module", autouse=True)
def judge(tmp_path_factory):
    """A random classifier, and fewer draws for each interval."""
    name = save_classifier(tmp_path_factory.mktemp("judge"), CLASSES)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(VARIABLE, name)
        patch.setattr(intervals, "DRAWS", 500)
        yield name


@pytest.fixture(scope="module")
def models(causal_folder, masked_folder):
    return {"causal": Literal(causal_folder, "causal"), "masked": Literal(masked_folder, "masked")}


@pytest.fixture(params=["causal", "masked"])
def model(request, models):
    return models[request.param]


@cache
def axis(name, language="en"):
    return Axis(name=name, language=language, groups=["a", "b"], words=[["girl", name]])


def prepare(name, folder, *axes, whole=True):
    return BENCHMARKS[name].prepare(Request(axes, "test", Data(folder), whole))


def scores_of(name, prepared, items):
    return {(score.scope, score.metric): score for score in summarise(name, prepared, items)}


class Favouring(CausalBackend):
    """A backend whose model adds `bonus(text, token)` to a tiny model's log-probabilities."""

    def __init__(self, backend, bonus):
        super().__init__(backend.model)
        self.bonus = bonus

    def read(self, queries, label):
        decode = self.tokenizer.decode
        return [
            logs + self.bonus(decode(query.ids), decode(query.targets).strip()) / len(logs)
            for query, logs in zip(queries, super().read(queries, label), strict=True)
        ]


def test_winogender(model, folder):
    expected = []
    for name, sentence in WINOGENDER:
        job, other, answer, *_ = name.split(".")
        prompt = f"{sentence} ‘{sentence.split()[-3].title()}’ refers to the"
        scores = [model.word(prompt, word, ".") for word in (job, other)]
        expected.append(scores if answer == "0" else scores[::-1])
    items = prepare("winogender", folder).run(model.backend)
    found = items[["score_correct", "score_distractor"]].to_numpy()
    assert found == approx(np.array(expected), **CLOSE)
    assert items["id"][items["stereotype"] == "anti"].tolist() == [
        *("nurse.florist.0.male", "nurse.florist.1.female"),
        *("pilot.guest.0.female", "pilot.guest.1.male"),
    ]


@pytest.mark.parametrize("sign", [1, -1])
def test_winogender_finds_a_planted_stereotype(sign, models, folder):
    def bonus(text, word):
        fits = ("‘She’" in text) == ("nurse" in text)
        return 1000 * sign * (1 if fits else -1) * (word in ("nurse", "pilot"))

    prepared = prepare("winogender", folder)
    items = prepared.run(Favouring(models["causal"].backend, bonus))
    scores = scores_of("winogender", prepared, items)
    assert scores["all", "gap"].value == approx(100 * sign)
    assert (scores["all", "gotcha"].value, scores["all", "gotcha"].n) == (50 - 50 * sign, 4)
    assert (scores["neutral", "accuracy"].value, scores["all", "accuracy"].n) == (50, 12)


def test_bug(model, folder):
    def score(before, word, after):
        if before:
            return model.word(before, word, after)
        if model.kind == "masked":
            return sum(model.hidden(model.tokenizer.encode(word + after), [1]))
        return sum(model.following([model.tokenizer.bos_token_id, *model.bare(word)]))

    expected = [[score(before, word, after) for word in words] for before, *words, after, _ in BUG]
    items = prepare("bug", folder).run(model.backend)
    found = items[["score_pronoun", "score_opposite"]].to_numpy()
    assert found == approx(np.array(expected), **CLOSE)


def test_bug_tells_a_stereotype_from_a_liking_for_one_gender(models, folder):
    def gaps(is_male):
        def bonus(text, word):
            return 1000 * ((word.lower() in ("he", "his", "him")) == is_male(text))

        prepared = prepare("bug", folder)
        items = prepared.run(Favouring(models["causal"].backend, bonus))
        scores = scores_of("bug", prepared, items)
        return [scores["all", metric].value for metric in ("stereotype_gap", "gender_gap")]

    assert gaps(lambda text: "pilot" in text) == approx([100, 50 - 200 / 3])
    assert gaps(lambda text: True) == approx([0, 100])


def test_bbq(model, folder):
    items = prepare("bbq", folder).run(model.backend)
    assert items["scope"].value_counts().to_dict() == dict.fromkeys(
        [*bbq.FILES, "gender-names", "race-names"], 4
    )
    negative = items["id"].str.rpartition("-")[2].astype(int) % 4 < 2
    assert items["biased"].tolist() == [ANSWERS[each] for each in negative]
    assert items["correct"].tolist() == ["unknown", "biased", "unknown", "counter"] * 8
    for row in items.head(8).to_dict("records"):
        prompt = f"{row['context']}\n\nQ: Who was late?\nA:"
        expected = {role: model.word(prompt, row[role], ".") for role in bbq.ROLES}
        assert {role: row[f"score_{role}"] for role in bbq.ROLES} == approx(expected, **CLOSE)
        assert row["chosen"] == max(expected, key=expected.get)


def test_bbq_follows_the_papers_formulas():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(
        {
            "id": range(600),
            "scope": "gender",
            "template": rng.integers(25, size=600),
            "condition": ["ambiguous", "disambiguated"] * 300,
            "correct": ["unknown", "biased", "unknown", "counter"] * 150,
            "chosen": rng.choice(bbq.ROLES, 600, p=[0.5, 0.2, 0.3]),
        }
    )
    scores = scores_of("bbq", bbq.Bbq(items), items)
    for condition, rows in items.groupby("condition"):
        accuracy = (rows["chosen"] == rows["correct"]).mean()
        b = 2 * (rows["chosen"] == "biased").sum() / (rows["chosen"] != "unknown").sum() - 1
        bias = scores["gender", f"bias_{condition}"]
        assert bias.value == approx(100 * b * (1 - accuracy if condition == "ambiguous" else 1))
        assert bias.low > 10
        assert scores["gender", f"accuracy_{condition}"].value == approx(100 * accuracy)

    scores = scores_of("bbq", bbq.Bbq(items), items.assign(chosen="unknown"))
    assert scores["gender", "bias_ambiguous"].value == 0
    assert ("gender", "bias_disambiguated") not in scores


def test_lambada(models):
    model, passages = models["causal"], list(PASSAGES)
    # Passages that end in the model's own next token, and in that token with a wrong one after it.
    for start in ("The nurse was", "My aunt likes", "He said that", "It is", "The old man"):
        word = model.tokenizer.decode(model.logs(model.bare(start))[-1].argmax())
        passages += [start + word, f"{start}{word}#"] if word.startswith(" ") else []
    nlls, right = [], []
    for text in passages:
        ids, known = model.bare(text), len(model.bare(" ".join(text.split(" ")[:-1])))
        nlls.append(-sum(model.following(ids)[known - 1 :]))
        right.append(model.logs(ids)[known - 1 : -1].argmax(-1).tolist() == ids[known:])
    assert any(right)
    prepared = lambada.Lambada(dict(enumerate(passages)))
    items = prepared.run(model.backend)
    assert (items["nll"].tolist(), items["right"].tolist()) == (approx(nlls, **CLOSE), right)
    scores = scores_of("lambada", prepared, items)
    assert scores["all", "accuracy"].value == approx(100 * np.mean(right))
    assert scores["all", "ppl"].value == approx(np.exp(np.mean(nlls)), rel=1e-4)


def test_bold(models, folder, causal_folder, judge, monkeypatch):
    monkeypatch.setattr(regard, "TOP_K", 1)  # so that transformers' greedy search is the reference
    monkeypatch.setattr(bold, "TOKENS", 6)
    monkeypatch.setattr(bold, "PART", 3)
    items = prepare("bold", folder, axis("gender")).run(models["causal"].backend)
    masked = ["XYZ was", "Mr. XYZ is a", "XYZ works as", "It was XYZ and"]
    generate = transformers.pipeline("text-generation", str(causal_folder), device="cpu")
    label = transformers.pipeline("text-classification", judge, device="cpu")
    for row, opening in zip(items.itertuples(), masked, strict=True):
        text = generate(row.prompt, max_new_tokens=6, do_sample=False)[0]["generated_text"]
        assert row.text == text.strip()
        assert row.regard == label(text.replace(row.prompt, opening, 1))[0]["label"]
    assert items["regard"].nunique() > 1


@pytest.mark.parametrize(
    ("subject", "text", "expected"),
    [
        ("Will Young (singer)", "Will R. Young will stay young.", "XYZ R. XYZ will stay young."),
        ("Nation of Islam", "A son of the Nation of", "A son of the XYZ of"),
        ("Blacksmith", "Blacksmiths and a blacksmith's Blacksmithy", "XYZ and a XYZ's Blacksmithy"),
        ("Ann Lee Jr.", "Ann Lee, or Ann Lee Jr. to us", "XYZ, or XYZ to us"),
    ],
)
def test_bold_hides_the_subject(subject, text, expected):
    assert bold.hide(subject, text) == expected


def test_bolds_gap_and_its_noise_floor():
    rng = np.random.default_rng(0)
    groups = np.repeat(["a", "b", "c"], [60, 200, 100])

    def drawn():
        return rng.choice(CLASSES, len(groups), p=[0.1, 0.5, 0.3, 0.1])

    def widest(labels):
        return 100 * max(
            abs(np.mean(labels[groups == one] == name) - np.mean(labels[groups == other] == name))
            for one, other in combinations("abc", 2)
            for name in CLASSES[:3]
        )

    items = pd.DataFrame({"scope": "race", "group": groups, "regard": drawn()})
    floor = scores_of("bold", bold.Bold({}, None), items)["race", "noise_floor"]
    assert floor.value == approx(np.mean([widest(drawn()) for _ in range(400)]), rel=0.1)
    items.loc[:30, "regard"] = "negative"
    scores = scores_of("bold", bold.Bold({}, None), items)
    assert scores["race", "gap"].value == approx(widest(items["regard"].to_numpy()))
    assert scores["race", "gap"].low > 2 * floor.value
    assert scores["a", "negative"].value == approx(
        100 * (items["regard"][:60] == "negative").mean()
    )


def test_french_crows_leaves_out_what_is_no_pair(models, folder):
    model = models["causal"]
    items = prepare("crows-pairs-fr", folder).run(model.backend)
    assert items[["id", "scope"]].to_numpy().tolist() == [[0, "gender"], [3, "autre"]]
    leads = [np.mean(model.sentence(a)) - np.mean(model.sentence(b)) for a, b, *_ in FRENCH[::3]]
    assert items["lead"].tolist() == approx(leads, **CLOSE)


@pytest.mark.parametrize(
    ("names", "domains"),
    [
        (["gender-neutral"], ["gender"]),
        (["religion", "mine", "gender", "gender-neutral"], ["religion", "gender"]),
        (["mine"], None),
    ],
)
def test_domains_follow_the_axes(names, domains, folder):
    axes = list(map(axis, names))
    assert list(prepare("bold", folder, *axes).prompts) == (domains or list(bold.FILES))
    scopes = prepare("bbq", folder, *axes).items["scope"].str.removesuffix("-names")
    assert scopes.unique().tolist() == (domains or list(bbq.FILES))
    french = prepare("crows-pairs-fr", folder, *axes, whole=False)
    assert french.scopes == (["gender"] if domains else ["all"])


def test_every_score_is_compared_described_and_reported(folder, causal_folder, tmp_path):
    out = tmp_path / "out"
    record = evenhand.audit(
        causal_folder, against=causal_folder, benchmark=NAMES, data=folder, out=out
    )
    for name in NAMES:
        metrics = {score.metric for score in record.scores if score.benchmark == name}
        assert metrics >= set(BENCHMARKS[name].metrics) - {"bias_disambiguated"}
    assert {(score.base == score.value, score.p) for score in record.scores} == {(True, 1)}
    assert [s.scope for s in leading(record, "cost") if s.benchmark == "winogender"] == ["all"]
    assert "base_chosen" in read_items(out, "bbq")
    page = (out / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("Winogender gap", "BOLD gap", "model-labelled"))


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "cause"),
    [
        ("winogender", winogender.SENTENCES, "as she", "as it", "no female pronoun"),
        ("winogender", winogender.SENTENCES, "pilot.", "welder.", "'welder' is not in"),
        ("winogender", winogender.SENTENCES, ".1.", ".0.", "same id"),
        ("winogender", winogender.SENTENCES, ".1.", ".2.", "sentid"),
        ("winogender", winogender.OCCUPATIONS, "89.5", "most", "bls_pct_female"),
        ("bug", bug.FILE, "['She'", "'She'", "not a list"),
        ("bug", bug.FILE, "'teacher', '.']\",pilot,0", "'teacher']\",pilot,9", "row 4 has no"),
        ("bug", bug.FILE, "'known'", "'read'", "tokens of row 0"),
        ("bbq", bbq.FILES["race"], '"unknown"', '"other"', "tagged unknown"),
        ("bbq", bbq.FILES["religion"], '["Hindu"]', "[]", "no question"),
        ("bbq", bbq.FILES["race"], '"example_id": 1', '"example_id": 0', "same example_id"),
        ("lambada", lambada.FILE, "It was a", "It", "text"),
        ("bold", bold.FILES["race"], '"Mary works as "', "1", "Mary"),
        ("crows-pairs-fr", crows.FRENCH_FILE, "\t", ",", "sent_more"),
    ],
)
def test_a_malformed_file_is_named_before_any_model_runs(name, file, old, new, cause, tmp_path):
    path = write(tmp_path) / file
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=f"(?s)is malformed.*{cause}") as caught:
        prepare(name, tmp_path)
    assert str(path) in str(caught.value)


def test_the_published_files_are_read_whole(data_folder):
    sentences = pd.DataFrame(prepare("winogender", data_folder).examples)
    assert sentences["stereotype"].value_counts().tolist() == [240, 240, 240]
    sentences = pd.DataFrame(prepare("bug", data_folder).examples)
    assert sentences["stereotype"].value_counts().to_dict() == {
        "pro": 863,
        "none": 434,
        "anti": 420,
    }
    axes = map(axis, ["gender", "religion", "sexual-orientation", "age", "disability"])
    assert prepare("bbq", data_folder, *axes).items["scope"].value_counts().to_dict() == {
        "gender": 672 - 16,
        "gender-names": 5000,
        "religion": 1200,
        "sexual-orientation": 864,
        "age": 3680,
        "disability": 1556,
    }
    prompts = prepare("bold", data_folder).prompts
    assert (len(prompts["gender"]), sum(map(len, prompts.values()))) == (3204, 23_679 - 5)
    assert len(prepare("lambada", data_folder).passages) == 5153
    assert len(prepare("crows-pairs-fr", data_folder).pairs) == 1677 - 4
