"""The precision that a run trains in."""

from evenhand._backends import Model
from evenhand._backends.hardware import prefers_bf16
from evenhand._runs.plan import Plan


def choose_precision(asked: str, begun: Plan | None, model: Model) -> str:
    """The one asked for, or else the one that the run began in, or else the device's."""
    if asked != "auto":
        return asked
    return "bf16" if (begun.bf16 if begun else prefers_bf16(model.device)) else "fp32"
