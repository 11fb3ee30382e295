"""Everything that knows transformers and peft, and the capabilities that hide them.

These names load on first use, so that importing `capabilities` needs no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand._backends.choosing import backend_for
    from evenhand._backends.loading import load_model, wrap_model
    from evenhand._backends.model import Model
    from evenhand._backends.query import Query
    from evenhand._backends.scorer import Scorer

__all__ = ["Model", "Query", "Scorer", "backend_for", "load_model", "wrap_model"]

_HOMES = {"backend_for": "choosing", "load_model": "loading", "wrap_model": "loading"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, name.lower())}"), name)
