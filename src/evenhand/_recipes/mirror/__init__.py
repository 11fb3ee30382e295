"""`mirror`: make the model predict the same for every group, and otherwise stay as it was.

It joins the aims of Wang & Demberg (equal predictions across counterfactuals) and of Yu et al.
(stay close to the original) in one target, which the frozen model provides.
"""

import json
from contextlib import suppress

from evenhand._axes import Axis, Swapper
from evenhand._errors import InputError
from evenhand._files import write_text
from evenhand._recipes.interface import Inputs, Recipe, Setup, Sources
from evenhand._recipes.mirror.objective import MirrorObjective
from evenhand._recipes.mirror.rows import build_rows
from evenhand._recipes.mirror.settings import ADAPTER_DEFAULTS, MASKED_DEFAULTS, MirrorSettings
from evenhand._recipes.mirror.text import Passage, sample_corpus, write_passages


def check(sources: Sources, settings: MirrorSettings) -> str:
    axis, corpus = sources.axis, sources.corpus
    if corpus and not any(map(Swapper(axis).find, corpus)):
        examples = ", ".join(word for row in (axis.pronouns + axis.words)[:2] for word in row)
        raise InputError(
            f"The corpus has no group words of the {axis.name} axis ({examples}, ...), so it "
            "teaches nothing about that bias. Check --column and --axis, or leave --corpus out."
        )
    if not corpus and not _has_frames(axis):
        raise InputError(
            f"The {axis.name} axis has no prompts to train on. Add [prompts] to it, or --corpus."
        )
    return ""


def set_up(inputs: Inputs, settings: MirrorSettings) -> Setup:
    base, axis, seed = inputs.base, inputs.sources.axis, inputs.sources.seed
    # A short run reads no more text than it can use.
    count = min(settings.rows, settings.steps * settings.batch_tokens // 16 + 20)
    wanted = count // 3 if _has_frames(axis) else count
    own = sample_corpus(inputs.sources.corpus, axis, wanted, seed)
    passages = own + _written(inputs, count - len(own))
    model = settings.attach(base, seed=seed, bf16=inputs.bf16)
    rows = build_rows(model, axis, passages, seed)
    if not any(any(row.differs) for row in rows):
        raise InputError(
            f"No training text has a group word that this model can read, on the {axis.name} "
            "axis. Check the axis's prompts, or add text with --corpus."
        )

    # An untrained LoRA changes nothing, so it is the frozen model at training precision.
    frozen = model if inputs.bf16 and settings.adapter == "lora" else base
    objective = MirrorObjective(frozen, axis, rows, settings, seed)
    return Setup(model, objective, [passage.text for passage in passages])


def _has_frames(axis: Axis) -> bool:
    return bool(axis.prompts and (axis.prompts.stated or axis.prompts.unstated))


def _written(inputs: Inputs, count: int) -> list[Passage]:
    """Text from the axis's frames, as this run first wrote it."""
    if not _has_frames(inputs.sources.axis):
        return []
    kept = inputs.folder / "text.json"
    with suppress(OSError, ValueError):
        return [Passage(*fields) for fields in json.loads(kept.read_bytes())]
    passages = write_passages(inputs.base, inputs.sources.axis, count, inputs.sources.seed)
    write_text(kept, json.dumps(passages))
    return passages


RECIPE = Recipe(
    "mirror",
    "Matches the frozen model's average over counterfactuals. Causal and masked models.",
    MirrorSettings,
    check,
    set_up,
    masked_defaults=MASKED_DEFAULTS,
    adapter_defaults=ADAPTER_DEFAULTS,
)
