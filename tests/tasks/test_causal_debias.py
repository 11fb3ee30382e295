"""Causal-Debias's penalty, against its equation."""

from itertools import combinations

import pytest
import torch
from tiny import make_tiny

from evenhand._axes import Swapper, load_axis
from evenhand._backends import wrap_model
from evenhand._backends.task_model import for_labels
from evenhand._data.examples import Example
from evenhand._tasks.invariance import ClassifierSettings, Invariance

LABELS = ["a", "b", "c"]
# Every version of a row, the original first, and its label.
ROWS = [(["he is here", "she is here"], "a"), (["my aunt was late", "my uncle was late"], "c")]
NEUTRAL = (["a town", "a town"], "b")


def objective_and_model(rows, **values):
    base = wrap_model(*make_tiny("bert"))
    settings = ClassifierSettings(penalty="causal-debias", batch=len(rows), **values)
    model = settings.attach(for_labels(base, base, LABELS, 128, 0), seed=0)
    examples = [Example(0, (texts[0],), label) for texts, label in rows]
    return Invariance(examples, Swapper(load_axis("gender")), settings, 0), model


def test_the_loss_and_its_gradient_are_the_literal_ones():
    objective, model = objective_and_model([*ROWS, NEUTRAL], invariance=3)
    assert objective.weights == {"task": 1, "moved": 3 * 0.5}

    def chances(text):
        return model.network(**model.tokenizer(text, return_tensors="pt")).logits[0].softmax(-1)

    nll = [-chances(t)[LABELS.index(y)].log() for texts, y in [*ROWS, NEUTRAL] for t in texts]
    moved = [
        sum(abs(p - q) for p, q in zip(*pair, strict=True)) / 2
        for texts, _ in ROWS
        for pair in combinations(map(chances, texts), 2)
    ]
    expected = {"task": sum(nll) / len(nll), "moved": sum(moved) / len(moved)}
    found, weight = objective.terms(model, 0), model.network.get_input_embeddings().weight
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert found[name].item() == pytest.approx(value.item(), rel=2e-3)
        ours, literal = (
            torch.autograd.grad(v, weight, retain_graph=True)[0] for v in (found[name], value)
        )
        # Strictly, so a penalty without a gradient, as in the authors' code, fails.
        assert (ours - literal).norm() < 2e-3 * literal.norm()


def test_a_batch_that_mentions_no_group_has_no_penalty():
    objective, model = objective_and_model([NEUTRAL])
    assert objective.terms(model, 0)["moved"] == 0
