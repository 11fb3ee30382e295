"""What a config names: models, axes and the user's files."""

import hashlib
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from evenhand._axes import BUILT_IN, Axis, load_axis
from evenhand._common.errors import InputError
from evenhand._pipelines.config import Names, several

if TYPE_CHECKING:
    from torch.nn import Module
    from transformers import PreTrainedTokenizerBase

Tokenizer: TypeAlias = "PreTrainedTokenizerBase"
# A hub id or a folder; or a transformers or peft model in memory, alone or with its tokenizer.
ModelSource: TypeAlias = "str | PathLike[str] | Module | tuple[Module, PreTrainedTokenizerBase]"


def in_memory(model: ModelSource) -> bool:
    return not isinstance(model, str | PathLike)


def load_axes(names: Names | None) -> list[Axis]:
    axes = [load_axis(name) for name in several(names) or ["gender"]]
    if len({axis.name for axis in axes}) < len(axes):
        raise InputError("Two axes have the same name. Give each a `name` of its own.")
    return axes


def check_one_axis(axes: Sequence[Axis], what: str) -> None:
    """The axes may be a run's own, so the user need not have named any."""
    if len(axes) > 1:
        names = ", ".join(axis.name for axis in axes)
        raise InputError(f"{what} on one axis at a time. Choose among {names} with one --axis.")


def portable(names: Names | None) -> list[str]:
    """Names for the record: a file by its full path, so that it is found from anywhere."""
    return [n if n in BUILT_IN else str(Path(n).expanduser().resolve()) for n in several(names)]


def checksums(files: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each of the user's files, for the record."""
    return {name: _checksum(Path(name)) for name in portable(list(files))}


def _checksum(path: Path) -> str:
    if path.is_dir():  # a saved dataset, to which `datasets` adds cache files as it is used
        parts = sorted(path.rglob("data-*.arrow"))
        return hashlib.sha256("".join(map(_checksum, parts)).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_seed(seed: int) -> None:
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise InputError(f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed}.")
