"""Writing models and adapters for plain transformers and peft. A failed write is an OSError."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save, save_file
from torch import Tensor

from evenhand._backends import lazy
from evenhand._backends.hub import MODEL_CONFIG
from evenhand._backends.model import Model, share_weights
from evenhand._common.errors import InputError

PEFT_WEIGHTS = "adapter_model.safetensors"
SHARD_SIZE = "2GB"


def save_model(model: Model, folder: Path, *, like: Model | None = None) -> None:
    """Write the weights in float32, or each in the dtype that it is stored in within `like`."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(dir=folder) as scratch:
            network = _as_written(model.network, like and like.network, Path(scratch))
            with _generation_saved_as_it_is(network, folder):
                network.save_pretrained(folder, max_shard_size=SHARD_SIZE)
            del network  # which maps those files
    except SafetensorError as error:
        raise OSError(str(error)) from error
    # safetensors lets only the owner read, which shuts out a server that runs as another user.
    for weights in folder.glob("model*.safetensors"):
        with suppress(OSError):  # some file systems have no modes
            shutil.copymode(folder / MODEL_CONFIG, weights)
    save_tokenizer(model, folder)


def _as_written(network: Any, like: Any, scratch: Path) -> Any:
    """A twin with ordinary weights. Each that must be computed or fetched waits on the disk."""
    network = share_weights(network)
    half = None if like is None else lazy.half_dtype(like)
    dtypes = {name: _stored_dtype(w, half) for name, w in like.named_parameters()} if half else {}
    for number, (name, weight) in enumerate(network.named_parameters()):
        values, dtype = lazy.stored(weight), dtypes.get(name, half or torch.float32)
        if lazy.updates(weight) or values.dtype != dtype or not values.is_cpu:
            values = lazy.on_processor(weight).to(dtype).contiguous()
            save_file({name: values}, path := scratch / str(number))
            values = load_file(path)[name]
        lazy.set_weight(weight, values)
    for key in network.config.sub_configs if half else ():
        if part := getattr(network.config, key, None):
            part.dtype = half
    return network


def _stored_dtype(weight: Tensor, half: torch.dtype) -> torch.dtype:
    """A small weight was widened as it loaded, unless it has more than 16 bits to lose."""
    if isinstance(weight, lazy.LazyWeight):
        return weight.stored.dtype
    return half if torch.equal(weight.to(half).to(weight.dtype), weight) else weight.dtype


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
