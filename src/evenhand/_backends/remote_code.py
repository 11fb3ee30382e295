"""Keeping transformers and bitsandbytes from running kernels that they fetch from the hub.

Both do so unasked through the `kernels` package, whatever `trust_remote_code` says.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NoReturn

from accelerate.utils import patch_environment
from transformers.integrations import hub_kernels

from evenhand._common.errors import InputError

SWITCH = "USE_HUB_KERNELS"
# transformers replaces the flash attentions with a hub kernel where their package is missing.
BUILT_IN = {
    "_attn_implementation": ("eager", "sdpa"),
    "_experts_implementation": ("eager", "batched_mm", "grouped_mm"),
}


class _Withheld(FileNotFoundError):
    """Of the kind on which the libraries fall back to torch's own kernels, if they can."""


@contextmanager
def hub_kernels_only_if(trusted: bool) -> Iterator[None]:
    """For whatever builds a network, or first imports bitsandbytes, as peft's adapters do."""
    with ExitStack() as undo:
        if not trusted:
            _switch_off(undo)
        try:
            yield
        except _Withheld as error:
            raise InputError(f"Cannot load the model: {error}") from error


def use_built_in_kernels(config: Any) -> None:
    """Drop a checkpoint's wish for other kernels. Torch's own compute the same function."""
    for setting, known in BUILT_IN.items():
        chosen = getattr(config, setting, None)
        setattr(config, setting, chosen if chosen in known else None)  # and in its sub-configs


def drop_hub_kernels(network: Any) -> Any:
    """For our copy of a caller's model, which would fetch more whenever its mode changes."""
    if getattr(network, "use_kernels", False):
        network.set_use_kernels(False)
    return network


def _switch_off(undo: ExitStack) -> None:
    undo.enter_context(patch_environment(**{SWITCH: "NO"}))
    # The switch stops only the replacing of layers. Attention, quantisers and bitsandbytes ask
    # for their kernels directly.
    package = import_module("kernels") if find_spec("kernels") else None
    for module, name in (package, "get_kernel"), (hub_kernels, "get_kernel_hub"):
        if hasattr(module, name):
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, _withhold)
    # It would warn of the lack of a kernel that `four_bit.settle` turns off anyway.
    logger = logging.getLogger("bitsandbytes.backends.cpu.ops")
    undo.callback(logger.setLevel, logger.level)
    logger.setLevel(logging.ERROR)


def _withhold(repo_id: str, *_: Any, **__: Any) -> NoReturn:
    raise _Withheld(
        f"it needs code from the hub, {repo_id}. If you trust it, add --trust-remote-code."
    )
