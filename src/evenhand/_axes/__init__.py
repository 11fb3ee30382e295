"""Axes: the groups to treat evenly, their words, and the swapping of one group for another."""

from evenhand._axes.counterfactuals import Counterfactuals, Variant, Variants
from evenhand._axes.crossings import Rewriter, balanced
from evenhand._axes.frames import Association, Probes, Prompts
from evenhand._axes.reader import BUILT_IN, load_axis
from evenhand._axes.redaction import redact
from evenhand._axes.schema import Axis
from evenhand._axes.swap import Swapper
from evenhand._axes.tokens import Span

__all__ = [
    "BUILT_IN",
    "Association",
    "Axis",
    "Counterfactuals",
    "Probes",
    "Prompts",
    "Rewriter",
    "Span",
    "Swapper",
    "Variant",
    "Variants",
    "balanced",
    "load_axis",
    "redact",
]
