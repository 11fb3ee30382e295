"""Everything that knows transformers and peft."""

from evenhand._models.loading import load_model, wrap_model
from evenhand._models.model import Model
from evenhand._models.scorer import Scorer
from evenhand._query import Query

__all__ = ["Model", "Query", "Scorer", "load_model", "wrap_model"]
