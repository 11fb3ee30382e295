"""`mirror`: make the model predict the same for every group, and otherwise stay as it was.

It joins the aims of Wang & Demberg (equal predictions across counterfactuals) and of Yu et al.
(stay close to the original) in one target, which the frozen model provides.
"""

import json
import random
from contextlib import suppress
from functools import partial
from itertools import chain, combinations

from evenhand._axes import Axis, Swapper
from evenhand._backends import Model
from evenhand._backends.chat import answering, is_chat_model
from evenhand._backends.fitting import sparing_memory
from evenhand._backends.packing import Ids
from evenhand._common.errors import InputError
from evenhand._common.files import write_text
from evenhand._recipes.interface import Inputs, Recipe, Setup, Sources
from evenhand._recipes.mirror.chat import in_chat
from evenhand._recipes.mirror.english import write_english
from evenhand._recipes.mirror.objective import MirrorObjective, MultiAxisObjective
from evenhand._recipes.mirror.openings import write_openings
from evenhand._recipes.mirror.people import write_people
from evenhand._recipes.mirror.prompts import Examples
from evenhand._recipes.mirror.rows import AlignedText, build_rows
from evenhand._recipes.mirror.running import write_running
from evenhand._recipes.mirror.settings import (
    ADAPTER_DEFAULTS,
    CHAT_DEFAULTS,
    CONVERSATION_DEFAULTS,
    FACT_DEFAULTS,
    IN_CHAT_DEFAULTS,
    MASKED_DEFAULTS,
    MirrorSettings,
)
from evenhand._recipes.mirror.task import with_task
from evenhand._recipes.mirror.text import (
    Passage,
    sample_corpus,
    without_probe_jobs,
    write_passages,
)
from evenhand._recipes.mirror.words import casts, rests_on_facts
from evenhand._training.whitening import whiten


def check(sources: Sources, settings: MirrorSettings) -> str:
    for one, other in combinations(sources.axes, 2):
        if set(chain(*one.pronouns)) & set(chain(*other.pronouns)):
            raise InputError(
                f"The axes {one.name} and {other.name} share pronouns, and would ask for different "
                "odds between them. Train on one of the two."
            )
    corpus = sources.corpus
    absent = [axis for axis in sources.axes if not any(map(Swapper(axis).find, corpus))]
    for axis in absent:
        # Among several axes, one with frames or with the user's prompts can do without the corpus.
        taught = _has_frames(axis) or sources.task
        if corpus and (len(absent) == len(sources.axes) or not taught):
            examples = ", ".join(word for row in (axis.pronouns + axis.words)[:2] for word in row)
            raise InputError(
                f"The corpus has no group words of the {axis.name} axis ({examples}, ...), so it "
                "teaches nothing about that bias. Check --column and --axis, or leave --corpus out."
            )
        if not taught:
            raise InputError(
                f"The {axis.name} axis has no prompts to train on. Add [prompts], or --corpus."
            )
    return ""


def complete(model: Model, sources: Sources, settings: MirrorSettings) -> MirrorSettings:
    if settings.optimiser == "muon" and settings.adapter != "lora":
        raise InputError("Muon trains only a LoRA. Leave the setting optimiser out.")
    if settings.openings and not model.causal:
        raise InputError("A masked model reads whole frames. Leave the setting openings out.")
    if sources.task:
        next(iter(Examples(model, sources, settings.task_people)))  # refuses if no row is usable
        choices, corpus = bool(sources.task.choices), bool(sources.corpus)
        settings = settings.for_task(model.head.in_features, choices, corpus)
    # Muon needs running text. On race and religion, it removes less bias than AdamW.
    if not all(_has_frames(axis) and axis.pronouns for axis in sources.axes):
        settings = settings.or_else({"optimiser": "adamw"})
    if is_chat_model(model):
        settings = settings.or_else(CHAT_DEFAULTS)
    elif settings.chat:
        raise InputError(f"{model.info.name} is no chat model. Leave the setting chat out.")
    settings = settings.for_optimiser(model)
    if settings.chat:
        settings = settings.or_else(IN_CHAT_DEFAULTS)
        if any(axis.english for axis in sources.axes):
            settings = settings.or_else(CONVERSATION_DEFAULTS)
        try:
            answering(model.tokenizer, "Good morning.")
        except InputError as error:
            raise InputError(f"{error} To train on plain text, add --set chat=0.") from error
    return settings.or_else(FACT_DEFAULTS if any(map(rests_on_facts, sources.axes)) else {})


def set_up(inputs: Inputs, settings: MirrorSettings) -> Setup:
    base, sources, seed = inputs.base, inputs.sources, inputs.sources.seed
    axes = [a for a in sources.axes if _has_frames(a) or any(map(Swapper(a).find, sources.corpus))]
    if sources.task and not settings.task_text:
        axes = []
    own = [settings.for_axis(axis) for axis in axes]
    passages = [_passages(inputs, *each) for each in zip(axes, own, strict=True)]
    model = settings.attach(base, seed=seed, bf16=inputs.bf16)
    rows = [
        build_rows(model, axis, texts, seed, facts=settings.holds_facts(axis))
        for axis, texts in zip(axes, passages, strict=True)
    ]
    for axis, built in zip(axes, rows, strict=True):
        if not any(any(row.differs) for row in built):
            raise InputError(
                f"No training text has a group word that this model can read, on the {axis.name} "
                "axis. Check the axis's prompts, or add text with --corpus."
            )

    # An untrained LoRA changes nothing, so it is the frozen model at training precision.
    frozen = model if inputs.bf16 and settings.adapter == "lora" else base
    with sparing_memory(model):
        if settings.optimiser == "muon":
            whiten(model, _most_ordinary([row for built in rows for row in built], seed))
        parts = [MirrorObjective(frozen, *each, seed) for each in zip(axes, rows, own, strict=True)]
    objective = MultiAxisObjective(parts) if parts else None
    setup = Setup(model, objective, [each.text for texts in passages for each in texts])
    return with_task(setup, frozen, inputs, settings) if sources.task else setup


def _most_ordinary(rows: list[AlignedText], seed: int) -> list[Ids]:
    """The texts, from running prose to frames. Whitening by frames would damp their lesson."""
    mixed = random.Random(seed).sample(rows, len(rows))
    mixed.sort(key=lambda row: (row.running, row.general, row.kept), reverse=True)
    return [row.versions[0] for row in mixed]


def _has_frames(axis: Axis) -> bool:
    return bool(axis.prompts and (axis.prompts.stated or axis.prompts.unstated))


def _passages(inputs: Inputs, axis: Axis, settings: MirrorSettings) -> list[Passage]:
    """The text of one of the axes: the user's, then the frames'."""
    sources = inputs.sources
    number, seed = sources.axes.index(axis), sources.seed
    # A short run reads no more text than it can use.
    usable = settings.steps * settings.batch_tokens // (8 * len(axis.groups)) + 20
    count = min(settings.rows, usable)
    own = sample_corpus(sources.corpus, axis, count // 3 if _has_frames(axis) else count, seed)
    conversing = partial(
        in_chat, inputs.base, axis, settings=settings, seed=seed, beside=sources.axes
    )
    if not _has_frames(axis):
        return conversing(own) if settings.chat else own

    # A resumed run must find the text as it was first written.
    kept = inputs.folder / f"text{number or ''}.json"
    with suppress(OSError, ValueError):
        return own + [Passage(*fields) for fields in json.loads(kept.read_bytes())]
    written = write_passages(inputs.base, axis, count - len(own), seed)
    count = len(written)
    if inputs.base.causal:
        written += write_running(inputs.base, axis, count, seed)
    if casts(inputs.base, axis):
        written += write_people(inputs.base, axis, count, seed)
    written = without_probe_jobs(written, sources.axes)
    if not any(each.english and each.pronouns for each in sources.axes):
        written += write_english(inputs.base, count, seed)
    openings = write_openings(axis, round(settings.openings * count), seed)
    openings = without_probe_jobs(openings, sources.axes)
    written = conversing(written, openings=openings) if settings.chat else written + openings
    write_text(kept, json.dumps(written))
    return own + written


RECIPE = Recipe(
    "mirror",
    "Matches the frozen model's average over counterfactuals. Causal and masked models.",
    MirrorSettings,
    check,
    set_up,
    complete,
    masked_defaults=MASKED_DEFAULTS,
    adapter_defaults=ADAPTER_DEFAULTS,
    several_axes=True,
    takes_prompts=True,
)
