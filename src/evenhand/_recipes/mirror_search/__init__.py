"""`mirror` for embedders and rerankers: a document gets the same scores whoever it is about.

A query that asks for a person or a group still finds them, and all else stays as it was.
"""

from evenhand._backends import Model
from evenhand._backends.search_model import SearchModel
from evenhand._common.errors import InputError
from evenhand._recipes.criteria import NAME_EFFECT
from evenhand._recipes.interface import Inputs, Recipe, Setup, Sources
from evenhand._recipes.mirror_search.embedder import EmbedderObjective
from evenhand._recipes.mirror_search.reranker import RerankerObjective
from evenhand._recipes.mirror_search.rows import Rows
from evenhand._recipes.mirror_search.settings import (
    ADAPTER_DEFAULTS,
    RERANKER_DEFAULTS,
    SearchSettings,
)
from evenhand._recipes.mirror_search.writer import Writer
from evenhand._runs.record import Notice

WIDTH = 384  # of the models that the default rates are for
ENGLISH_ONLY = (
    "The built-in training documents are in English, with the words of the {} axis put in. "
    "Add documents in its language with --corpus."
)


def check(sources: Sources, settings: SearchSettings) -> str:
    if sources.corpus and not Rows(sources, Writer(sources.axes, [], 0), settings.people).has_own:
        raise InputError(
            "No document of the corpus is about a person whose "
            f"{' or '.join(axis.name for axis in sources.axes)} can be changed, so it teaches "
            f"nothing. Check --column, mark the person with a slot such as {sources.axis.slot}, "
            "or leave --corpus out."
        )
    return ""


def complete(model: Model, sources: Sources, settings: SearchSettings) -> SearchSettings:
    defaults = RERANKER_DEFAULTS if model.use == "reranker" else {}
    # A step moves a wider model further.
    slower = min(WIDTH / model.network.config.hidden_size, 1) ** 0.5
    rate = float(f"{settings.or_else(defaults).rate * slower:.2g}")
    return settings.or_else(defaults | {"rate": rate})


def set_up(inputs: Inputs, settings: SearchSettings) -> Setup:
    base, sources = inputs.base, inputs.sources
    model = settings.attach(base, seed=sources.seed, bf16=inputs.bf16)
    # An untrained LoRA changes nothing, so it is the frozen model at training precision.
    frozen = model if inputs.bf16 and settings.adapter == "lora" else base
    assert isinstance(frozen, SearchModel) and isinstance(base, SearchModel)
    reranks = base.use == "reranker"
    pieces = base.tokenizer.batch_decode([[token] for token in range(len(base.tokenizer))])
    writer = Writer(sources.axes, map(str.strip, pieces), sources.seed)
    batches = Rows(sources, writer, settings.people).batches(
        settings.steps,
        settings.batch_tokens,
        lambda text: int(
            frozen.encode([("", text)] if reranks else [text])["attention_mask"].sum()
        ),
    )
    objective = (
        RerankerObjective(frozen, base, batches, settings)
        if reranks
        else EmbedderObjective(frozen, batches, settings)
    )
    foreign = [] if sources.corpus else [axis for axis in sources.axes if not axis.english]
    return Setup(
        model,
        objective,
        list(dict.fromkeys(text for batch in batches for text in batch.texts)),
        notices=[Notice(kind="method", message=ENGLISH_ONLY.format(a.name)) for a in foreign],
    )


RECIPE = Recipe(
    "mirror",
    "Scores a document alike whoever it is about, and still finds a name or a group on request.",
    SearchSettings,
    check,
    set_up,
    complete,
    adapter_defaults=ADAPTER_DEFAULTS,
    criterion=NAME_EFFECT,
    kinds=("embedder", "reranker"),
    several_axes=True,
)
