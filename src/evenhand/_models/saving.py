"""Writing models and adapters for plain transformers and peft. A failed write is an OSError."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from safetensors import SafetensorError
from safetensors.torch import save
from torch import Tensor

from evenhand._errors import InputError
from evenhand._models.model import Model

PEFT_WEIGHTS = "adapter_model.safetensors"


def save_model(model: Model, folder: Path) -> None:
    try:
        model.network.save_pretrained(folder)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    save_tokenizer(model, folder)


def forbid_saving(network: Any) -> None:
    """For a network that carries more than transformers would save."""
    network.save_pretrained = _refuse


def can_save(network: Any) -> bool:
    return network.save_pretrained is not _refuse


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise InputError(
        "This model carries a prefix, a projection or a decoding rule, which a checkpoint of its "
        "weights would lose. Use its run folder instead, or export a prefix with --format peft."
    )


def save_tokenizer(model: Model, folder: Path) -> None:
    try:
        model.tokenizer.save_pretrained(folder)
    except Exception as error:
        if type(error) is Exception:  # how the tokenizers library reports a full disk
            raise OSError(str(error)) from error
        raise


def save_peft(folder: Path, weights: Mapping[str, Tensor], config: Any, **options: Any) -> None:
    stored = {name: weight.detach().cpu().contiguous() for name, weight in weights.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / PEFT_WEIGHTS).write_bytes(save(stored, metadata={"format": "pt"}))
    config.save_pretrained(folder, **options)
