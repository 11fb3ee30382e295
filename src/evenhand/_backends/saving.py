"""Writing models and adapters for plain transformers and peft. A failed write is an OSError."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from safetensors import SafetensorError
from safetensors.torch import save
from torch import Tensor

from evenhand._backends.hub import MODEL_CONFIG
from evenhand._backends.model import Model
from evenhand._common.errors import InputError

PEFT_WEIGHTS = "adapter_model.safetensors"


def save_model(model: Model, folder: Path) -> None:
    try:
        with _generation_saved_as_it_is(model.network, folder):
            model.network.save_pretrained(folder)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    # safetensors lets only the owner read, which shuts out a server that runs as another user.
    for weights in folder.glob("model*.safetensors"):
        with suppress(OSError):  # some file systems have no modes
            shutil.copymode(folder / MODEL_CONFIG, weights)
    save_tokenizer(model, folder)


@contextmanager
def _generation_saved_as_it_is(network: Any, folder: Path) -> Iterator[None]:
    """transformers 5.17 loads settings that it refuses to save, like `top_p` without sampling."""
    if not network.can_generate():
        yield
        return
    settings = network.generation_config
    network.generation_config = type(settings)()
    try:
        yield
    finally:
        network.generation_config = settings
    settings.to_json_file(folder / "generation_config.json", keys_to_pop=["compile_config"])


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
