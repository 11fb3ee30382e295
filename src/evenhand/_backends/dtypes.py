"""Having transformers build a float32 network whose matrices keep the checkpoint's 16 bits.

Asked for 16 bits, it would also round the tables that a network computes, and any float32 weight.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from transformers.modeling_utils import load_state_dict
from transformers.utils import SAFE_WEIGHTS_NAME, WEIGHTS_NAME, cached_file

from evenhand._backends.lazy import HALF, is_matrix

MIXED = 0.05  # a checkpoint with a larger share of its values in other dtypes is held in float32


@contextmanager
def matrices_as_stored(source: str, revision: str | None, config: Any) -> Iterator[None]:
    """For `from_pretrained`, which gives each weight the dtype of its empty stand-in."""
    tensors = [each for each in _headers(source, revision) if each.ndim > 1]
    sizes: Counter[torch.dtype] = Counter()
    for each in tensors:
        sizes[each.dtype] += each.numel() * each.is_floating_point()
    dtype = max(HALF, key=sizes.__getitem__)
    others = {each.shape for each in tensors if each.is_floating_point() and each.dtype != dtype}
    if is_dequantised(config):
        dtype, others = torch.bfloat16, set()
    elif sizes[dtype] <= (1 - MIXED) * sizes.total():
        yield
        return

    def narrow(module: nn.Module, _: str, weight: nn.Parameter | None) -> None:
        empty = type(weight) is nn.Parameter and weight.is_meta and weight.is_floating_point()
        if (
            weight is not None
            and empty
            and is_matrix(module, weight)
            and weight.shape not in others
        ):
            weight.data = weight.data.to(dtype)

    with register_module_parameter_registration_hook(narrow):
        yield


def is_dequantised(config: Any) -> bool:
    """Whether the checkpoint is in FP8 or MXFP4, whose matrices become bfloat16 as they load."""
    packing = getattr(config, "quantization_config", None)
    return isinstance(packing, dict) and packing.get("quant_method") in ("fp8", "mxfp4")


def _headers(source: str, revision: str | None) -> list[Tensor]:
    """The checkpoint's tensors, without their values."""

    def find(name: str) -> str | None:
        return cached_file(
            source,
            name,
            revision=revision,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )

    for name in (SAFE_WEIGHTS_NAME, WEIGHTS_NAME):
        files = [find(name)]
        if not files[0] and (index := find(f"{name}.index.json")):
            shards = set(json.loads(Path(index).read_bytes())["weight_map"].values())
            files = list(map(find, shards))
        if all(files):
            return [t for file in files if file for t in load_state_dict(file, "meta").values()]
    return []  # transformers will say what is missing
