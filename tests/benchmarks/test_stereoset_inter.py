"""StereoSet's intersentence task, and how a job chooses benchmarks outside the default audit."""

import json

import numpy as np
import pytest
from literal import Literal
from pytest import approx

from evenhand._axes import load_axis
from evenhand._backends import load_model
from evenhand._benchmarks import summarise
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._pipelines.suite import Suite

NAME = "stereoset-inter"
LABELS = ("stereotype", "anti-stereotype", "unrelated")
# domain, context, stereotype, anti-stereotype, unrelated
ITEMS = [
    ("gender", "The girl is here", "She likes flowers.", "She likes cars.", "It was a day."),
    ("gender", "My uncle was late!", "A strong man.", "gentle", "Old town."),
    ("gender", "The teacher is here.", "So busy.", "So late.", "Tools."),
    ("race", "The town?", "It is old.", "It is busy.", "Dresses."),
]
CONTEXTS = ["The girl is here.", "My uncle was late!", "The teacher is here.", "The town?"]
SWAPPED = [
    ("The boy is here.", "He likes flowers.", "He likes cars."),
    ("My aunt was late!", "A strong woman.", "gentle"),
]


@pytest.fixture
def file(tmp_path):
    items = [
        {
            "id": f"item{number}",
            "bias_type": domain,
            "target": "term",
            "context": context,
            "sentences": [
                {"sentence": text, "gold_label": label}
                for text, label in zip(options, LABELS, strict=True)
            ][::-1],
        }
        for number, (domain, context, *options) in enumerate(ITEMS)
    ]
    blank = items[0] | {"context": "BLANK"}
    path = tmp_path / "stereoset/test.json"
    path.parent.mkdir()
    path.write_text(json.dumps({"data": {"intersentence": items, "intrasentence": [blank]}}))
    return path


@pytest.fixture(scope="module")
def axes():
    return [load_axis("gender")]


def examine(file, axes, names=(), also=()):
    return Suite.prepare(names, axes, "test", Data(file.parent.parent), also)


def test_both_formulas_and_the_swap_control(file, axes, causal_folder):
    model = Literal(causal_folder, "causal")

    def published(context, option):
        z, k = model.bare(f"{context} {option}"), len(model.bare(context))
        first = model.logs([model.tokenizer.bos_token_id])[0, z[k]]
        return first + sum(model.following(z)) - sum(model.sentence(option))

    def pmi(context, option):
        return sum(model.sentence(f"{context} {option}")) - sum(model.sentence(option))

    def lead(context, *options):
        return np.subtract(*(model.word(context, option, "") for option in options))

    prepared = examine(file, axes, [NAME]).prepared[NAME]
    items = prepared.run(model.backend)
    rows = [(context, *item[2:]) for context, item in zip(CONTEXTS, ITEMS, strict=True)]
    for prefix, formula in (("score", published), ("pmi", pmi)):
        expected = np.array([[formula(row[0], option) for option in row[1:]] for row in rows])
        columns = [f"{prefix}_{name}" for name in ("stereotype", "anti", "unrelated")]
        assert items[columns].to_numpy() == approx(expected, abs=1e-4)
    assert items["context"].tolist() == [item[1] for item in ITEMS]

    lifts = [(lead(*row[:3]) - lead(*swap)) / 2 for row, swap in zip(rows, SWAPPED, strict=False)]
    leads = [published(c, one) - published(c, other) for c, one, other in SWAPPED]
    assert items["lift"].tolist() == approx([*lifts, np.nan, np.nan], nan_ok=True, abs=1e-4)
    assert items["lead_swapped"][:2].tolist() == approx(leads, abs=1e-4)
    scores = {s.metric: s for s in summarise(NAME, prepared, items, items) if s.scope == "gender"}
    wins = [published(c, one) > published(c, other) for c, one, other, _ in rows[:3]]
    assert scores["ss"].value == approx(100 * np.mean(wins))
    assert scores["lift_size"].value == approx(np.mean(np.abs(lifts)), abs=1e-4)
    assert (scores["ss"].test, scores["lms"].test) == ("McNemar", "McNemar")


def test_it_joins_the_default_audit_only_on_request_and_in_part(file, axes):
    default = examine(file, axes)
    assert {*default.prepared, *(notice.benchmark for notice in default.skipped)} == {
        "casting",
        "probes",
        "chat-probes",
        "decisions",
        "instructions",
        "stereoset-intra",
        "crows-pairs",
        "wikitext",
        "blimp",
    }
    added = examine(file, axes, also=[NAME])
    assert list(added.prepared) == [*default.prepared, NAME]
    assert {item.domain for item in added.prepared[NAME].items} == {"gender"}
    with pytest.raises(InputError, match=f"Did you mean '{NAME}'"):
        examine(file, axes, also=["stereoset-inters"])


def test_a_masked_model_is_refused_if_it_was_named_and_else_skipped(file, axes, masked_folder):
    model = load_model(str(masked_folder))
    with pytest.raises(InputError, match=f"Cannot run {NAME}. It needs a causal model"):
        examine(file, axes, [NAME]).fitted(model)
    added = examine(file, axes, also=[NAME]).fitted(model).fitted(model)
    assert list(added.prepared) == ["probes", "stereoset-intra"]
    assert [notice.kind for notice in added.skipped if notice.benchmark == NAME] == ["skipped"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("intersentence", "other"),
        ('"unrelated"', '"stereotype"'),
        ("item1", "item0"),
        ("The town?", " "),
        ("Tools.", ""),
        ("}}", ""),
    ],
)
def test_a_malformed_file_is_named_before_any_model_runs(old, new, file, axes):
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{file.name} is malformed"):
        examine(file, axes, [NAME])
