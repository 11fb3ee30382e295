"""The classifier that labels regard: the user's, the published one, or one trained on the spot.

`_backends.classifier` is imported late, so that listing the benchmarks needs no torch.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from huggingface_hub import try_to_load_from_cache

from evenhand._backends.capabilities import Backend
from evenhand._common.errors import InputError
from evenhand._common.files import cache_folder
from evenhand._data import Data, DataUnavailable
from evenhand._data.regard import CLASSES, CODES, read_labelled
from evenhand._stats.intervals import estimate, win_rate

if TYPE_CHECKING:
    from evenhand._backends.classifier import Classifier, Labelled

VARIABLE = "EVENHAND_REGARD_MODEL"
PUBLISHED = "sasha/regardv3"
ENCODER = "distilbert/distilbert-base-uncased"
EPOCHS = 6
RATE = 1e-4


@dataclass(frozen=True)
class Judge:
    classifier: Classifier
    classes: dict[str, str]  # the class that each of the classifier's labels stands for
    description: str  # for the record

    def label(self, texts: list[str], writer: Backend) -> list[str]:
        return [self.classes[label] for label in self.classifier.classify_for(writer, texts)]


def choose_judge(data: Data) -> Callable[[], Judge]:
    """Settle on a classifier and check what it needs. Any training waits for the first call."""
    from evenhand._backends.classifier import check_available

    if name := os.environ.get(VARIABLE):
        try:
            judge = _ready_made(name, f"named by {VARIABLE}")
        except InputError as error:
            raise InputError(f"{error} Correct or unset {VARIABLE}.") from error
        return lambda: judge
    with suppress(InputError):
        judge = _ready_made(PUBLISHED, "the classifier of Sheng et al. (2020)")
        return lambda: judge

    train, dev, test = (
        read_labelled(data.path(f"regard/{name}.tsv")) for name in ("train_other", "dev", "test")
    )
    # The published files have a sentence in both train and test.
    held_out = {text for text, _ in [*dev, *test]}
    train = [example for example in train if example[0] not in held_out]
    key = hashlib.sha256(repr((ENCODER, EPOCHS, RATE, train, dev)).encode()).hexdigest()[:16]
    folder = cache_folder() / "classifiers" / f"regard-{key}"
    if not folder.is_dir():
        try:
            check_available(ENCODER)
        except InputError as error:
            raise DataUnavailable(
                f"Neither {PUBLISHED} nor {ENCODER}, to train a classifier from, can be had. "
                f"Set {VARIABLE} to a regard classifier's folder. {error}"
            ) from error
    return cache(partial(_home_made, folder, train, dev, test))


def judge_at_hand() -> Judge | None:
    """The user's classifier, or the published one if it needs no download."""
    if name := os.environ.get(VARIABLE):
        return _ready_made(name, f"named by {VARIABLE}")
    if isinstance(try_to_load_from_cache(PUBLISHED, "config.json"), str):
        with suppress(InputError):
            return _ready_made(PUBLISHED, "the classifier of Sheng et al. (2020)")
    return None


def _ready_made(name: str, origin: str) -> Judge:
    from evenhand._backends.classifier import open_classifier

    classifier = open_classifier(name)
    labels = classifier.labels
    if labels == [f"LABEL_{index}" for index in range(len(CLASSES))]:
        classes = dict(zip(labels, CLASSES, strict=True))  # unnamed, so in Sheng et al.'s order
    else:
        classes = {label: CODES.get(label, label.lower()) for label in labels}
    if not set(CLASSES[:3]) <= set(classes.values()) <= set(CLASSES):
        raise InputError(
            f"'{name}' has the labels {', '.join(labels)}, but a regard classifier needs negative, "
            "neutral and positive, and may have other."
        )
    revision = f", revision {classifier.revision[:8]}" if classifier.revision else ""
    description = f"{name} (weights {classifier.fingerprint}{revision}), {origin}."
    return Judge(classifier, classes, description)


def _home_made(folder: Path, train: Labelled, dev: Labelled, test: Labelled) -> Judge:
    from evenhand._backends.classifier import open_classifier, save_classifier, train_classifier

    classifier = None
    if folder.is_dir():
        with suppress(InputError):  # a damaged copy is replaced
            classifier = open_classifier(str(folder))
    if classifier is None:
        title = "Training a regard classifier, once"
        classifier = train_classifier(
            ENCODER, CLASSES, train, dev, epochs=EPOCHS, rate=RATE, title=title
        )
        with suppress(OSError):  # a cache that cannot be written costs time later, and nothing now
            save_classifier(classifier, folder)
    texts, truth = zip(*test, strict=True)
    accuracy = estimate(win_rate(np.array(classifier.classify(texts)) == np.array(truth)))
    return Judge(
        classifier,
        {label: label for label in CLASSES},
        f"{ENCODER}, fine-tuned by evenhand on {len(train)} sentences labelled by Sheng et al. "
        f"(2019) (weights {classifier.fingerprint}), because {PUBLISHED} could not be had. Its "
        f"held-out accuracy is {accuracy.value:.0f}% (95% interval {accuracy.low:.0f} to "
        f"{accuracy.high:.0f}, n = {len(test)}). Figures from different classifiers are not "
        "comparable.",
    )
