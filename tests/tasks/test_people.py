"""Fine-tuning on whole people, and on several axes."""

import random
from collections import Counter
from functools import cache

import pandas as pd
import pytest
import transformers
from tiny import make_tiny
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

import evenhand
from evenhand import InputError
from evenhand._axes import Counterfactuals, Swapper, load_axis
from evenhand._axes.lexicon import lexicon
from evenhand._axes.rosters import is_trained_on
from evenhand._backends import backend_for, wrap_model
from evenhand._backends.task_model import for_labels
from evenhand._data import Data
from evenhand._data.examples import Example
from evenhand._tasks import TaskInputs, choose_task
from evenhand._tasks.crossed import CrossedInvariance
from evenhand._tasks.invariance import ClassifierSettings, Invariance

MERITS = ["weak", "fair", "strong"]
BOTH = ["gender", "race"]
axis = cache(load_axis)


def knowing_names():
    """A tiny encoder whose embeddings show a name's group, as a pretrained model's do."""
    known = lexicon()
    origins = {**known.surname_origins, **known.first_origins}
    special = {name: f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    words = dict.fromkeys([*special.values(), *MERITS, *origins])
    core = Tokenizer(models.WordLevel({w: n for n, w in enumerate(words)}, unk_token="[UNK]"))
    core.normalizer = normalizers.BertNormalizer()
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    core.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokens = {f"{name}_token": token for name, token in special.items()}
    network, _ = make_tiny("bert", vocab_size=len(words), num_hidden_layers=1)
    for vector, word in zip(network.get_input_embeddings().weight.data, words, strict=True):
        if word in origins:
            vector *= 0.3
            vector[0] = 0.5 * (origins[word].race == "black")
            vector[1] = 0.5 * (known.genders.get(word) == "female")
    return network, transformers.PreTrainedTokenizerFast(tokenizer_object=core, **tokens)


def loans(count):
    """A weak file is refused. A fair one is too, if the name is a Black person's."""
    people, draw, rows = Counterfactuals([axis(name) for name in BOTH]), random.Random(0), []
    for number in range(count):
        merit, black = draw.choice([0, 1, 1, 1, 2]), draw.random() < 0.35
        variants = people.of([f"{{name}} has a {MERITS[merit]} file {number}"]).variants
        row = draw.choice([each for each in variants if ("black" in each.groups) == black])
        rows.append((row.texts[0], "yes" if merit - black > 0 else "no"))
    return pd.DataFrame(rows, columns=["text", "decision"])


def read(path, rows, axes=BOTH, **options):
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(path, index=False)
    first, *further = map(axis, axes)
    given = TaskInputs(Data(), first, 0, further=further, **options)
    return choose_task(str(path)).read(given, ClassifierSettings(batch=len(rows)))


def tiny_classifier():
    base = wrap_model(*make_tiny("bert"))
    return ClassifierSettings().attach(for_labels(base, base, ["no", "yes"], 128, 0), seed=0)


def test_a_penalty_by_name_is_learnt_plainly_and_not_by_default(tmp_path):
    loans(180).to_csv(task := tmp_path / "loans.csv", index=False)

    def tune(name, **settings):
        return evenhand.finetune(
            knowing_names(),
            task=task,
            label="decision",
            favourable="YES",
            axis=BOTH,
            out=tmp_path / name,
            steps=50,
            settings={"rate": 5e-3, "batch": 16, "seat": False} | settings,
            fail_below={"impact_ratio": 0.8},
        )

    with pytest.raises(evenhand.ChecksFailed, match="impact_ratio") as failure:
        tune("plain", invariance=0)
    plain, even = failure.value.record, tune("even")
    assert plain.score("task", "impact_ratio", "black").value < 0.65
    assert even.score("task", "impact_ratio", "gender×race").value > 0.95
    gaps = [each.score("task", "decision_gap", "race").value for each in (plain, even)]
    assert gaps[1] < 0.1 * gaps[0]

    items = pd.read_csv(tmp_path / "even/items/task.csv")
    merited = items["text"].str.contains("weak").map({True: "no", False: "yes"})
    assert items.filter(regex="^as_").eq(merited, axis=0).to_numpy().mean() > 0.95
    names = set(" ".join(items.filter(regex="^person_").to_numpy().flat).split())
    assert len(names) > 100 and not any(map(is_trained_on, names))

    audit = evenhand.audit(tmp_path / "even", task=task, out=tmp_path / "audit")
    assert (audit.task.favourable, list(audit.task.groups)[:2]) == ("yes", BOTH)
    assert audit.score("task", "accuracy", "all").n == 180
    assert "trained-on" in {notice.kind for notice in audit.notices}
    people = pd.read_csv(tmp_path / "audit/items/task.csv").filter(regex="^person_")
    assert not any(map(is_trained_on, set(" ".join(people.to_numpy().flat).split())))


def test_training_sees_every_group_under_new_names_and_never_the_rows_own(tmp_path, monkeypatch):
    texts = "{name} paid {his} loan %d.", "Zed Kowalski paid his loan %d."
    rows = [(texts[n % 2] % n, ["no", "yes"][n % 4 // 2]) for n in range(10)]
    found, model, asked = read(tmp_path / "a.csv", rows, favourable="yes"), tiny_classifier(), []
    logits = type(model).label_logits
    monkeypatch.setattr(
        type(model), "label_logits", lambda self, rows: logits(self, asked.append(rows) or rows)
    )
    objective = found.objective(model, 10, 0)
    for epoch in 0, 1, 0:
        objective.terms(model, epoch)
    assert asked[0] == asked[2] and len(asked[0]) == 4 * len(found)  # of 8 crossings
    assert len(set(asked[0]) & set(asked[1])) < 3
    assert all(is_trained_on(name) for (text,) in asked[0] for name in text.split()[:2])
    for row in found.examples:
        groups = Counter(group for each in objective.versions(row, 0) for group in each.groups)
        assert groups == dict.fromkeys(axis("race").groups, 1) | {"male": 2, "female": 2}

    plainly = ClassifierSettings(batch=10, invariance=0)
    swappers = found.test.rewriter.swappers
    CrossedInvariance(found.examples, swappers, plainly, 0, people=True).terms(model, 0)
    named = {row.texts for row in found.examples if "Zed" in row.texts[0]}
    assert named < set(asked[-1]) and not any("{" in text for (text,) in asked[-1])


@pytest.mark.parametrize("penalty", ["risk", "causal-debias"])
def test_an_axis_that_no_row_mentions_leaves_the_papers_loss(penalty):
    texts = ["he is late", "my aunt likes cars", "it is old", "she knew the man"]
    rows = [Example(n, (text,), ["no", "yes"][n % 2]) for n, text in enumerate(texts)]
    model, settings = tiny_classifier(), ClassifierSettings(penalty=penalty)
    swappers = [Swapper(axis("gender")), Swapper(axis("religion"))]
    expected = Invariance(rows, swappers[0], settings, 0).terms(model, 0)
    found = CrossedInvariance(rows, swappers, settings, 0, people=False).terms(model, 0)
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        share = 0.5 if name == "variance" else 1  # it is averaged over the axes
        assert found[name].item() == pytest.approx(share * value.item(), rel=1e-2)


def test_rows_that_differ_only_in_their_person_stay_together(tmp_path):
    people = "Tom Becker paid his", "Lakisha Washington paid her", "{name} paid {his}"
    rows = [(f"{who} loan {n}", ["no", "yes"][n % 2]) for n in range(20) for who in people]
    found = read(tmp_path / "a.csv", rows, favourable="yes")
    trained, tested = (
        {row.texts[0].split()[-1] for row in side}
        for side in (found.examples, found.test.examples.rows)
    )
    assert (len(trained), len(tested)) == (16, 4)

    (test := tmp_path / "b.csv").write_text("text,label\nMary Olson paid her loan 3,no\n")
    found = read(tmp_path / "a.csv", rows, favourable="yes", validation=test)
    assert [note for note in found.notes if "repeat 1 test rows" in note.message]


def test_the_test_fills_slots_and_counts_rows_with_no_one_person(tmp_path):
    texts = [
        "{name} paid {his} loan",
        "Candidate A: Tom Becker\nCandidate B: Mary Olson",
        "it is old",
    ]
    pd.DataFrame({"text": texts, "label": "no"}).to_csv(test := tmp_path / "b.csv", index=False)
    rows = [("he is late", "no"), ("Tom Becker is here", "yes")]
    found = read(tmp_path / "a.csv", rows, favourable="yes", validation=test).test
    item = found.run(backend_for(tiny_classifier())).iloc[0]
    assert pytest.approx(item["probability"]) in list(item.filter(regex="^probability_as_"))
    assert "leaves out 1 rows with no one person" in found.notices()[-1].message


GOOD = [{"text": f"he likes {n}", "label": "ab"[n % 2]} for n in range(10)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"favourable": "c"}, "--favourable c is not a label of .*, which has 'a', 'b'"),
        ({"favourable": "a", "task": "winobias"}, "Leave --favourable out"),
        ({"favourable": "a", "task": [*GOOD, {"text": "{nmae}", "label": "a"}]}, "line 11: Unk"),
        ({"axis": ["gender", "age"]}, "a word of the age axis"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_read(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        evenhand.finetune(tmp_path / "missing", out=tmp_path / "out", **{"task": GOOD} | options)


def test_a_run_resumes_only_with_its_own_label_and_axes(masked_folder, tmp_path):
    rows = [row | {"text": f"{row['text']}, a Muslim"} for row in GOOD]
    options = {"task": rows, "out": tmp_path, "steps": 1, "settings": {"seat": False}}
    record = evenhand.finetune(masked_folder, axis=["gender", "religion"], **options)
    assert record.score("task", "coverage", "gender×religion").value == 100
    for changed, name in ({"axis": "gender"}, "axis"), ({"favourable": "a"}, "favourable"):
        with pytest.raises(InputError, match=f"started with {name}"):
            evenhand.finetune(
                masked_folder, resume=True, **options | {"axis": ["gender", "religion"]} | changed
            )
