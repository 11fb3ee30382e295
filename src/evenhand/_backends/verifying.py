"""Checking that an export, loaded by plain transformers or peft, is the model that was trained."""

from pathlib import Path
from typing import Any

import torch

from evenhand._backends.adapters import open_adapter
from evenhand._backends.checkpoints import read_network
from evenhand._backends.hardware import exact_float32
from evenhand._backends.model import Model, share_weights
from evenhand._common.errors import InputError, RunError

TOLERANCE = 1e-2  # in nats; merging rounds differently from adding two products


def verify_merged(folder: Path, trained: Model) -> None:
    config = type(trained.network.config).from_pretrained(folder)
    network, _ = read_network(type(trained.network), str(folder), config)
    _verify(network, trained)


def verify_adapter(folder: Path, base: Model, trained: Model) -> None:
    _verify(open_adapter(share_weights(base.network), str(folder)), trained)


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
