"""`mirror`: make the model predict the same for every group, and otherwise stay as it was.

It joins the aims of Wang & Demberg (equal predictions across counterfactuals) and of Yu et al.
(stay close to the original) in one target, which the frozen model provides.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version

from evenhand._axes import Axis, Swapper
from evenhand._errors import InputError
from evenhand._files import cache_folder, write_text
from evenhand._models.adapters import attach_lora
from evenhand._recipes.interface import Inputs, Recipe, Setup
from evenhand._recipes.mirror.objective import MirrorObjective
from evenhand._recipes.mirror.rows import build_rows
from evenhand._recipes.mirror.settings import MirrorSettings
from evenhand._recipes.mirror.text import Passage, sample_corpus, write_passages


def check(axis: Axis, corpus: Sequence[str]) -> None:
    if corpus and not any(map(Swapper(axis).find, corpus)):
        examples = ", ".join(word for row in (axis.pronouns + axis.words)[:2] for word in row)
        raise InputError(
            f"The corpus has no group words of the {axis.name} axis ({examples}, ...), so it "
            "teaches nothing about that bias. Check --column and --axis, or leave --corpus out."
        )
    if not corpus and not (axis.prompts and (axis.prompts.stated or axis.prompts.unstated)):
        raise InputError(
            f"The {axis.name} axis has no prompts to train on. Add [prompts] to it, or --corpus."
        )


def set_up(inputs: Inputs, settings: MirrorSettings) -> Setup:
    base, axis, seed = inputs.base, inputs.axis, inputs.seed
    # A short run reads no more text than it can use.
    count = min(settings.rows, settings.steps * settings.batch_tokens // 16 + 20)
    own = sample_corpus(inputs.corpus, axis, count // 3 if axis.prompts else count, seed)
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


def _written(inputs: Inputs, count: int) -> list[Passage]:
    """Text from the axis's prompts: as this run first wrote it, from the cache, or afresh."""
    base, axis = inputs.base, inputs.axis
    if axis.prompts is None:
        return []
    key = repr((version("evenhand"), base.info.fingerprint, axis.checksum, count, inputs.seed))
    cached = cache_folder() / "text" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
    kept = inputs.folder / "text.json"
    for path in (kept, cached):
        with suppress(OSError, ValueError):
            stored = json.loads(path.read_bytes())
            break
    else:
        stored = write_passages(base, axis, count, inputs.seed)
        with suppress(OSError):
            write_text(cached, json.dumps(stored))
    write_text(kept, json.dumps(stored, indent=0))
    return [Passage(*fields) for fields in stored]


RECIPE = Recipe(
    "mirror",
    "Matches the frozen model's average over counterfactuals. Causal and masked models.",
    MirrorSettings,
    check,
    set_up,
)
