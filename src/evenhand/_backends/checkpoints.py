"""Reading a network from a checkpoint, and learning which of its weights were not there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from evenhand._backends import four_bit, hub
from evenhand._backends.memory import ran_out
from evenhand._backends.remote_code import hub_kernels_only_if, use_built_in_kernels
from evenhand._common.errors import InputError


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
