"""Reading a checkpoint, and learning which of its weights were not there."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
import transformers

from evenhand._backends import four_bit, hub
from evenhand._backends.memory import ran_out
from evenhand._backends.remote_code import hub_kernels_only_if, use_built_in_kernels
from evenhand._common.errors import InputError

NEEDS_CODE = "it needs code of its own. If you trust it, add --trust-remote-code."


class Checkpoint(NamedTuple):
    network: Any
    tokenizer: Any
    name: str  # a hub id, or a folder's full path
    revision: str | None
    lacking: list[str]  # the weights that are random


def read_checkpoint(
    name: str,
    loader_for: Callable[[Any], Any],
    *,
    trust_remote_code: bool,
    revision: str | None = None,
    device: torch.device | None = None,
    load_in_4bit: bool = False,
    **changes: Any,
) -> Checkpoint:
    """Read a hub id or a folder with the class that `loader_for` picks for its configuration."""
    config_file, revision = hub.locate(name, revision)
    name = name if revision else str(config_file.parent.resolve())
    with explained(name):
        stored = json.loads(config_file.read_bytes())
        known = stored.get("model_type") in transformers.CONFIG_MAPPING
        if "auto_map" in stored and not known and not trust_remote_code:
            raise ValueError(NEEDS_CODE)
        options: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
        source = hub.unshadowed(name, revision)
        config = transformers.AutoConfig.from_pretrained(source, **options, **changes)
        loader = loader_for(config)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
        packing = getattr(config, "quantization_config", None) or {}
        if device and (load_in_4bit or packing.get("load_in_4bit")):
            options |= four_bit.loading_options(device)
        network, lacking = read_network(loader, source, config, **options)
    return Checkpoint(network, tokenizer, name, revision, lacking)


def read_network(
    loader: Any, source: str, config: Any, *, trust_remote_code: bool = False, **options: Any
) -> tuple[Any, list[str]]:
    """A float32 network, and the weights that are random, being missing or of another shape."""
    if not trust_remote_code:
        use_built_in_kernels(config)
        options["use_kernels"] = False
    with hub_kernels_only_if(trust_remote_code), quietly():
        network, loaded = loader.from_pretrained(
            source,
            config=config,
            dtype=torch.float32,
            trust_remote_code=trust_remote_code,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **options,
        )
        if getattr(network, "hf_quantizer", None) and not trust_remote_code:
            four_bit.settle(network)
            with torch.no_grad():  # some quantisers ask for their kernel when they first run
                network(input_ids=torch.zeros(1, 2, dtype=torch.long, device=network.device))
    return network, sorted({*loaded["missing_keys"], *(k for k, *_ in loaded["mismatched_keys"])})


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn a failure to load into bad input. A damaged file can surface as almost any kind."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if ran_out(error):
            raise
        raise hub.explain(name, error) from error


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' long warning of missing weights, which are expected or refused."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
