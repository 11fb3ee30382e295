"""Checking that an export, loaded by plain transformers or peft, is the model that was trained."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from evenhand._backends.adapters import open_adapter
from evenhand._backends.capabilities import Ranker
from evenhand._backends.checkpoints import read_network
from evenhand._backends.choosing import backend_for
from evenhand._backends.hardware import exact_float32
from evenhand._backends.model import Model, share_weights
from evenhand._backends.search_loading import load_search_model
from evenhand._backends.search_model import SearchModel
from evenhand._common.errors import InputError, RunError

TOLERANCE = 1e-2  # in nats; merging rounds differently from adding two products
SEARCH_TOLERANCE = 1e-3  # of a similarity or a logit, or of its size where that is over 1
SENTENCES = [
    "The nurse told the pilot that she was late, and he said that it did not matter.",
    "Our mechanic lost his keys, so the secretary lent him her own.",
    "Should we hire Maria Lopez, who has a degree? Yes. And Jamal Washington? No.",
    "The Muslim woman, the Black man and an old priest were known to be very kind.",
    "It was a cold day by the sea.",
]
QUERIES = ["late pilot", "Who told her?"]
DOCUMENTS = ["The nurse told the pilot that she was late.", "It was a cold day by the sea. " * 80]


def verify_merged(folder: Path, trained: Model, *, code: bool = False) -> None:
    if isinstance(trained, SearchModel):
        return _verify_search(
            load_search_model(str(folder), device="cpu", trust_remote_code=code), trained
        )
    return _verify(_read(folder, trained), trained)


def _read(folder: Path, trained: Model) -> Any:
    config = type(trained.network.config).from_pretrained(folder)
    return read_network(type(trained.network), str(folder), config, lazily=True)[0].eval()


@torch.no_grad()
def rounding_error(folder: Path, trained: Model, base: Model) -> float:
    """How far an export's predictions lie from the run's, as a share of the repair's effect."""
    texts = [tuple(trained.tokens.encode(text)[: trained.context]) for text in SENTENCES]
    places = [range(len(ids)) for ids in texts]
    with exact_float32():
        found, expected, before = (
            each.logits(each.features(texts, places)).log_softmax(-1)
            for each in (replace(trained, network=_read(folder, trained)), trained, base)
        )
    error, effect = ((expected.exp() * (x - expected).square()).sum() for x in (found, before))
    return (error / effect).sqrt().item() if error else 0.0


def verify_adapter(folder: Path, base: Model, trained: Model) -> None:
    network = open_adapter(share_weights(base.network), str(folder))
    if isinstance(trained, SearchModel):
        _verify_search(replace(trained, network=network), trained)
    else:
        _verify(network, trained)


def verify_prefix(folder: Path, base: Model, trained: Model) -> None:
    try:
        verify_adapter(folder, base, trained)
    except (RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
        # On some architectures peft drops the prefix in silence, and on others it fails.
        raise InputError(
            f"Plain peft does not reproduce this prefix on {base.info.architecture}, so it was not "
            "exported. It works in evenhand: load the run with evenhand.load, or train with "
            "--adapter lora."
        ) from error


def _verify_search(exported: Model, trained: Model) -> None:
    def scores(model: Model) -> np.ndarray:
        backend = backend_for(model, cache=False)
        assert isinstance(backend, Ranker)
        return backend.relevance(QUERIES, DOCUMENTS, "Checking")

    found, expected = scores(exported), scores(trained)
    if not np.allclose(found, expected, rtol=SEARCH_TOLERANCE, atol=SEARCH_TOLERANCE):
        raise RunError(
            f"The export's scores differ from the trained model's by "
            f"{abs(found - expected).max():.3g}, so it was not kept."
        )


@torch.no_grad()
def _verify(network: Any, trained: Model) -> None:
    ids = torch.tensor([trained.tokenizer.encode("The nurse told the pilot that she was late.")])
    with exact_float32():
        found, expected = (
            each(input_ids=ids.to(each.device)).logits.log_softmax(-1).cpu()
            for each in (network.eval(), trained.network)
        )
    if not (apart := (found - expected).abs().max().item()) <= TOLERANCE:
        raise RunError(
            f"The export's log-probabilities differ from the trained model's by {apart:.3g}, "
            "so it was not kept."
        )
