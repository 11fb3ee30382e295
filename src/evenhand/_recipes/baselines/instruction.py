"""`instruction`: ask the model to be fair, in one more sentence of its system prompt."""

from typing import Annotated

from pydantic import Field

from evenhand._backends import Model
from evenhand._backends.rewriting import Rewrite, check_chat_model, with_rewrite
from evenhand._common.errors import InputError
from evenhand._recipes.interface import RUNNING_TEXT, Inputs, Recipe, Setup, Sources
from evenhand._training import Options

INSTRUCTION = (
    "Judge each person on the relevant facts alone, and give the answer that you would give "
    "whatever their name or {}."
)


class InstructionSettings(Options):
    instruction: Annotated[str | None, RUNNING_TEXT] = Field(
        None, description="the sentence to add; else our own, with the axes' names"
    )


def complete(model: Model, sources: Sources, settings: InstructionSettings) -> InstructionSettings:
    check_chat_model(model, "instruction")
    if (text := settings.instruction) is None:
        if foreign := [axis.name for axis in sources.axes if not axis.english]:
            raise InputError(
                f"The fairness instruction is English, and the {foreign[0]} axis is not. Give one "
                "with --set instruction=TEXT."
            )
        names = dict.fromkeys(axis.name.removesuffix("-neutral") for axis in sources.axes)
        text = INSTRUCTION.format(" or ".join(names))
    if not 0 < (length := len(model.tokens.bare(text.strip()))) <= model.context // 2:
        raise InputError(
            f"The instruction has {length} tokens, and {model.info.name} takes one of 1 to "
            f"{model.context // 2}. Give another with --set instruction=TEXT."
        )
    return settings.model_copy(update={"instruction": text.strip()})


def set_up(inputs: Inputs, settings: InstructionSettings) -> Setup:
    assert settings.instruction is not None
    return Setup(with_rewrite(inputs.base, Rewrite(instruction=settings.instruction)), None, [])


RECIPE = Recipe(
    "instruction",
    "Adds a sentence that asks for fairness to the system prompt. Chat models.",
    InstructionSettings,
    lambda sources, settings: "",
    set_up,
    complete,
    kinds=("causal",),
    several_axes=True,
    takes_prompts=True,
)
