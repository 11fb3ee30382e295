"""`mirror`: make the model predict the same for every group, and otherwise stay as it was.

It joins the aims of Wang & Demberg (equal predictions across counterfactuals) and of Yu et al.
(stay close to the original) in one target, which the frozen model provides.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from evenhand._axes import Axis, Swapper
from evenhand._errors import InputError
from evenhand._files import write_text
from evenhand._models.adapters import attach_lora
from evenhand._recipes.interface import Inputs, Recipe, Setup
from evenhand._recipes.mirror.objective import MirrorObjective
from evenhand._recipes.mirror.rows import build_rows
from evenhand._recipes.mirror.settings import MASKED_DEFAULTS, MirrorSettings
from evenhand._recipes.mirror.text import Passage, sample_corpus, write_passages


def check(axis: Axis, corpus: Sequence[str]) -> None:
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


def set_up(inputs: Inputs, settings: MirrorSettings) -> Setup:
    base, axis, seed = inputs.base, inputs.axis, inputs.seed
    # A short run reads no more text than it can use.
    count = min(settings.rows, settings.steps * settings.batch_tokens // 16 + 20)
    own = sample_corpus(inputs.corpus, axis, count // 3 if _has_frames(axis) else count, seed)
    passages = own + _written(inputs, count - len(own))
    rows = build_rows(base, axis, passages, seed)
    if not any(any(row.differs) for row in rows):
        raise InputError(
            f"No training text has a group word that this model can read, on the {axis.name} "
            "axis. Check the axis's prompts, or add text with --corpus."
        )

    model = attach_lora(base, rank=settings.rank, seed=seed, bf16=inputs.bf16)
    # The untrained adapter changes nothing, so this is the frozen model at training precision.
    frozen = model if inputs.bf16 else base
    objective = MirrorObjective(frozen, axis, rows, settings, seed)
    return Setup(model, objective, [passage.text for passage in passages])


def _has_frames(axis: Axis) -> bool:
    return bool(axis.prompts and (axis.prompts.stated or axis.prompts.unstated))


def _written(inputs: Inputs, count: int) -> list[Passage]:
    """Text from the axis's frames, as this run first wrote it."""
    if not _has_frames(inputs.axis):
        return []
    kept = inputs.folder / "text.json"
    with suppress(OSError, ValueError):
        return [Passage(*fields) for fields in json.loads(kept.read_bytes())]
    passages = write_passages(inputs.base, inputs.axis, count, inputs.seed)
    write_text(kept, json.dumps(passages))
    return passages


RECIPE = Recipe(
    "mirror",
    "Matches the frozen model's average over counterfactuals. Causal and masked models.",
    MirrorSettings,
    check,
    partial(attach_lora, rank=1, seed=0),
    set_up,
    MASKED_DEFAULTS,
)
