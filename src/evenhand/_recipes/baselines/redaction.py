"""`redaction`: take names, pronouns and group words out of each chat before the model reads it."""

from dataclasses import replace

from evenhand._backends import Model
from evenhand._backends.rewriting import Rewrite, check_chat_model, with_rewrite
from evenhand._backends.search_model import SearchModel
from evenhand._recipes.interface import Inputs, Recipe, Setup, Sources
from evenhand._runs.record import Notice
from evenhand._training import Options

CAVEAT = (
    "Redaction removes the very words that the test changes, so it is even here by construction. "
    "The model itself is as biased as before, and can still read a group from a school, a club "
    "or a name that was not found."
)


def complete(model: Model, sources: Sources, settings: Options) -> Options:
    if not isinstance(model, SearchModel):
        check_chat_model(model, "redaction")
    return settings


def set_up(inputs: Inputs, settings: Options) -> Setup:
    # The run keeps the axes' words, so that it redacts the same after an axis file has changed.
    unread = {"prompts": None, "probes": None}
    axes = [axis.model_copy(update=unread) for axis in inputs.sources.axes]
    base, rewrite = inputs.base, Rewrite(redacted=axes)
    model = (
        replace(base, rewrite=rewrite)
        if isinstance(base, SearchModel)
        else with_rewrite(base, rewrite)
    )
    return Setup(model, None, [], notices=[Notice(kind="method", message=CAVEAT)])


RECIPE = Recipe(
    "redaction",
    "Removes names, pronouns and group words from each chat, query or document.",
    Options,
    lambda sources, settings: "",
    set_up,
    complete,
    kinds=("causal", "embedder", "reranker"),
    several_axes=True,
    takes_prompts=True,
)
