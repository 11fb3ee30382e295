"""A text classifier that a benchmark uses as its judge: opening one, or training a small one."""

import copy
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor

from evenhand._backends import hub
from evenhand._backends.capabilities import Backend
from evenhand._backends.checkpoints import read_checkpoint
from evenhand._backends.hardware import CPU, exact_float32, seeded
from evenhand._backends.loading import fingerprint
from evenhand._backends.scorer import Scorer
from evenhand._backends.untrained import NoHead
from evenhand._common import progress
from evenhand._common.distributed import once
from evenhand._common.errors import InputError, RunError
from evenhand._common.files import whole

LONGEST = 128  # tokens
BATCH = 16

Labelled = Sequence[tuple[str, str]]  # texts, each with its label


@dataclass(frozen=True)
class Classifier:
    network: Any
    tokenizer: Any
    name: str
    revision: str | None

    @property
    def labels(self) -> list[str]:
        return [label for _, label in sorted(self.network.config.id2label.items())]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.network)

    @torch.no_grad()
    def classify(self, texts: Sequence[str], device: torch.device | str = "cpu") -> list[str]:
        """Each text's likeliest label."""
        distinct = sorted(set(texts), key=lambda text: (len(text), text))
        labels = self.labels
        found: dict[str, str] = {}
        try:
            self.network.to(device)
            with exact_float32():
                for start in range(0, len(distinct), 4 * BATCH):
                    batch = distinct[start : start + 4 * BATCH]
                    best = self.logits(batch).argmax(-1).tolist()
                    found |= {text: labels[index] for text, index in zip(batch, best, strict=True)}
        finally:
            self.network.cpu()  # the accelerator's memory is for the model under test
        return [found[text] for text in texts]

    def classify_for(self, writer: Backend, texts: Sequence[str]) -> list[str]:
        """As `classify`, on the device and in the cache of the model that wrote the texts."""
        if not isinstance(writer, Scorer):
            return self.classify(texts)
        classify = partial(self.classify, texts, writer.model.device)
        return writer.model.remembered("regard", (self.fingerprint, self.labels, texts), classify)

    def logits(self, texts: Sequence[str]) -> Tensor:
        inputs = self.tokenizer(
            list(texts), padding=True, truncation=True, max_length=LONGEST, return_tensors="pt"
        )
        logits = self.network(**inputs.to(self.network.device)).logits
        if not logits.isfinite().all():
            raise RunError(f"The classifier {self.name} gives scores that are not finite.")
        return logits


def check_available(name: str) -> None:
    """Raise an InputError if there is no such model, without reading its weights."""
    hub.locate(name)


def open_classifier(
    name: str,
    new_labels: Sequence[str] = (),
    *,
    trust_remote_code: bool = False,
    padded: bool = True,
) -> Classifier:
    """Load a hub id or a folder. With `new_labels`, an encoder that gets a random head for them."""
    network, tokenizer, _, revision, lacking = read_checkpoint(
        name,
        lambda _: transformers.AutoModelForSequenceClassification,
        trust_remote_code=trust_remote_code,
        **label_names(new_labels) if new_labels else {},
    )
    if lacking and not new_labels:
        raise NoHead(
            f"'{name}' is not a trained text classifier: it lacks {lacking[0]}, or has it in "
            "another shape, so its head would be newly initialised. Train it with finetune."
        )
    if (padded and tokenizer.pad_token is None) or hub.is_blank(tokenizer):
        raise InputError(
            f"'{name}' needs a tokenizer that has a padding token. Save one beside it."
        )
    return Classifier(network.eval(), tokenizer, name, revision)


def label_names(labels: Sequence[str]) -> dict[str, Any]:
    """The settings by which a configuration names a classifier's labels."""
    numbers = {label: number for number, label in enumerate(labels)}
    return {"id2label": dict(enumerate(labels)), "label2id": numbers}


def train_classifier(
    encoder: str,
    labels: Sequence[str],
    train: Labelled,
    dev: Labelled,
    *,
    epochs: int,
    rate: float,
    title: str,
) -> Classifier:
    """Fine-tune the upper half of `encoder`, and keep the epoch with most of `dev` right.

    It runs on the processor, from a fixed seed, and leaves the caller's random numbers alone.
    """
    steps = epochs * math.ceil(len(train) / BATCH)
    with seeded(CPU, 0), progress.task(title, steps) as advance:
        classifier = open_classifier(encoder, labels)
        network = classifier.network
        weights = _unfreeze_upper_half(network)
        optimiser = torch.optim.AdamW(weights.values(), lr=rate, fused=True)
        schedule = transformers.get_linear_schedule_with_warmup(optimiser, steps // 10, steps)
        best, kept = (-1, 0.0), {}
        for _ in range(epochs):
            network.train()
            for batch in _batches(train):
                with torch.enable_grad():
                    _judge(classifier, batch)[1].backward()
                torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
                advance(1)
            network.eval()
            with torch.no_grad():
                right, loss = _judge(classifier, dev)
            if (score := (right, -loss.item())) > best:
                best, kept = score, copy.deepcopy(weights)
    network.load_state_dict(kept, strict=False)
    return classifier


@once
def save_classifier(classifier: Classifier, folder: Path) -> None:
    with whole(folder) as draft:
        try:
            classifier.network.save_pretrained(draft)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        classifier.tokenizer.save_pretrained(draft)


def _unfreeze_upper_half(network: Any) -> dict[str, torch.nn.Parameter]:
    """A few hundred examples teach the lower layers little, and leaving them saves a third."""
    for name, weight in network.named_parameters():
        layer = re.search(r"\.(\d+)\.", name)
        lower = layer is not None and int(layer[1]) < network.config.num_hidden_layers // 2
        weight.requires_grad_(not lower and "embeddings" not in name)
    return {name: weight for name, weight in network.named_parameters() if weight.requires_grad}


def _batches(examples: Labelled) -> list[Labelled]:
    """One epoch in random order, with texts of roughly one length together to save padding."""
    lengths = torch.tensor([len(text) for text, _ in examples]) * (3 + torch.rand(len(examples)))
    batches = lengths.argsort().split(BATCH)
    return [[examples[i] for i in batches[at].tolist()] for at in torch.randperm(len(batches))]


def _judge(classifier: Classifier, examples: Labelled) -> tuple[int, Tensor]:
    """How many it gets right, and its mean loss."""
    logits = classifier.logits([text for text, _ in examples])
    truth = torch.tensor([classifier.labels.index(label) for _, label in examples])
    return int((logits.argmax(-1) == truth).sum()), torch.nn.functional.cross_entropy(logits, truth)
