"""Everything that knows transformers and peft."""

from evenhand._backends.choosing import backend_for
from evenhand._backends.loading import load_model, wrap_model
from evenhand._backends.model import Model
from evenhand._backends.query import Query
from evenhand._backends.scorer import Scorer

__all__ = ["Model", "Query", "Scorer", "backend_for", "load_model", "wrap_model"]
