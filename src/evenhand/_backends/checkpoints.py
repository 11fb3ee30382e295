"""Reading a checkpoint, and learning which of its weights were not there."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from typing import Any, NamedTuple

import torch
import transformers

from evenhand._backends import experts, four_bit, hub, lazy
from evenhand._backends.dtypes import is_dequantised, matrices_as_stored
from evenhand._backends.fitting import check_fits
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
    early_loading: bool = False,
    **changes: Any,
) -> Checkpoint:
    """Read a hub id or a folder with the class that `loader_for` picks for its configuration.

    A language model names the `device` that it is meant for, and keeps its matrices as stored.
    """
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
        packed = _in_four_bits(name, config, load_in_4bit) and device is not None
        if device:
            dtype = config.dtype if config.dtype == torch.float32 else torch.bfloat16
            empty = _empty(loader, config, trust_remote_code)
            check_fits(name, empty, dtype, device, packed=packed)
            options |= four_bit.loading_options(device) if packed else {}
        lazily = bool(device) and not (early_loading and is_dequantised(config))
        with (
            hub_kernels_only_if(trust_remote_code),
            experts.packing(four_bit.FORMAT) if packed and not early_loading else nullcontext(),
        ):
            network, lacking = read_network(loader, source, config, lazily=lazily, **options)
    return Checkpoint(network, tokenizer, name, revision, lacking)


def _in_four_bits(name: str, config: Any, asked: bool) -> bool:
    """Refuses a checkpoint that is quantised in a way through which no adapter can be trained."""
    packing = getattr(config, "quantization_config", None) or {}
    if not packing or packing.get("load_in_4bit"):
        return asked or bool(packing)
    if is_dequantised(config) and not asked:
        packing["dequantize"] = True
        return False
    method = packing.get("quant_method", "another method")
    raise InputError(
        f"'{name}' is quantised with {'8 bits' if packing.get('load_in_8bit') else method}, which "
        f"evenhand cannot {'turn into 4 bits' if asked else 'work on'}. Use the 16-bit model that "
        "it was made from, with --load-in-4bit if memory is short, and quantise the export. To "
        "audit this very model, serve it and give --base-url."
    )


def _empty(loader: Any, config: Any, trust_remote_code: bool) -> Any:
    use_built_in_kernels(config := deepcopy(config))
    with hub_kernels_only_if(trust_remote_code), quietly(), torch.device("meta"):
        return loader.from_config(config, trust_remote_code=trust_remote_code)


def read_network(
    loader: Any,
    source: str,
    config: Any,
    *,
    lazily: bool = False,
    trust_remote_code: bool = False,
    **options: Any,
) -> tuple[Any, list[str]]:
    """A float32 network, and the weights that are random, being missing or of another shape."""
    if not trust_remote_code:
        use_built_in_kernels(config)
        options["use_kernels"] = False
    with (
        hub_kernels_only_if(trust_remote_code),
        quietly(),
        matrices_as_stored(source, options.get("revision"), config) if lazily else nullcontext(),
    ):
        network, loaded = loader.from_pretrained(
            source,
            config=config,
            dtype=torch.float32,
            trust_remote_code=trust_remote_code,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **options,
        )
        four_bit.settle(lazy.as_float32(network))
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
