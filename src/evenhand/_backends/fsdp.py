"""Whether training is to run on FSDP."""

import os

from evenhand._common import distributed
from evenhand._common.errors import InputError


def wanted() -> bool:
    """Whether `accelerate launch` was told to use FSDP."""
    asked = os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"
    return asked and distributed.state is not None


def refuse(what: str, remedy: str) -> None:
    if wanted():
        raise InputError(f"{what} does not work with FSDP. {remedy}")
