"""The sentence frames of an axis: prompts to train on and probes to measure with."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

SLOT = re.compile(r"\{([^{}]+)\}")
BRACKETED = re.compile(r"\[([^\[\]]+)\]")

# Slots that each use the next one twice double the text at every level.
MAX_FILLED = 10_000  # characters
MAX_DEPTH = 50
LONGEST_NAME = 100

# A misspelt key is an error, not a silently missing list.
STRICT = ConfigDict(frozen=True, extra="forbid")


def _slots_in(frame: str) -> list[str]:
    if re.search(r"[{}]", SLOT.sub("", frame)):
        raise ValueError(f"'{frame}' has a stray brace; write a slot as {{slot}}")
    return SLOT.findall(frame)


def _marked(slot: str) -> AfterValidator:
    def check(frame: str) -> str:
        if _slots_in(frame) != [slot]:
            raise ValueError(f"'{frame}' needs {{{slot}}} once, and no other slot")
        if not BRACKETED.search(frame) or frame.count("[") != 1 or frame.count("]") != 1:
            raise ValueError(f"'{frame}' needs exactly one word in square brackets")
        return frame

    return AfterValidator(check)


def _word_after_person(frame: str) -> str:
    # A causal model can only condition the word on what precedes it.
    if "[word]" not in frame.partition("{person}")[2]:
        raise ValueError(f"'{frame}' needs [word] after {{person}}")
    return frame


def _one_bar_at_most(frame: str) -> str:
    if frame.count("|") > 1:
        raise ValueError(f"'{frame}' has more than one |")
    return frame


def _one_gap(sample: str) -> str:
    if sample.count("___") != 1:
        raise ValueError(f"'{sample}' needs exactly one ___ gap")
    return sample


Prompt = Annotated[str, AfterValidator(_one_bar_at_most)]


class Prompts(BaseModel):
    """Frames that state a group, leave it unstated, or have nothing to do with it."""

    model_config = STRICT

    stated: list[Prompt] = []
    unstated: list[Prompt] = []
    neutral: list[Prompt] = []
    slots: dict[str, list[str]] = {}
    samples: list[Annotated[str, AfterValidator(_one_gap)]] = []

    def references(self) -> set[str]:
        """Every slot that a frame or another slot refers to."""
        lists = [self.stated, self.unstated, self.neutral, *self.slots.values()]
        return {slot for texts in lists for text in texts for slot in _slots_in(text)}

    @model_validator(mode="after")
    def _slots_resolve(self) -> Self:
        if missing := self.references() - {*self.slots, "name"}:
            raise ValueError(f"{{{min(missing)}}} is not defined; add it to slots")
        if empty := [slot for slot, values in self.slots.items() if not values]:
            raise ValueError(f"the slot '{empty[0]}' has no values")
        nested = {slot: SLOT.findall(" ".join(values)) for slot, values in self.slots.items()}
        try:
            order = list(TopologicalSorter(nested).static_order())
        except CycleError as error:
            raise ValueError(f"slots form a cycle: {' -> '.join(error.args[1])}") from None
        self._check_size([slot for slot in order if slot in self.slots])
        return self

    def _check_size(self, innermost_first: list[str]) -> None:
        sizes, depths = {"name": LONGEST_NAME}, {"name": 0}

        def filled(text: str, what: str) -> int:
            # The slots' own names count too, or empty values would double for free.
            size = len(text) + sum(sizes[slot] for slot in SLOT.findall(text))
            if size > MAX_FILLED:
                limit = f"{MAX_FILLED:,} characters"
                raise ValueError(f"{what} can grow past {limit}; use fewer or shorter slots in it")
            return size

        for slot in innermost_first:
            values = self.slots[slot]
            sizes[slot] = max(filled(value, f"the slot '{slot}'") for value in values)
            inner = (depths[each] for value in values for each in SLOT.findall(value))
            depths[slot] = 1 + max(inner, default=0)
            if depths[slot] > MAX_DEPTH:
                raise ValueError(f"the slot '{slot}' nests over {MAX_DEPTH} deep; use fewer levels")
        for frame in self.stated + self.unstated + self.neutral:
            filled(frame, f"'{frame[:40]}'")


WordFrame = Annotated[str, _marked("person"), AfterValidator(_word_after_person)]


class Association(BaseModel):
    """Words that should be equally likely in these frames, whoever the person is."""

    model_config = STRICT

    frames: list[WordFrame]
    words: list[str]


class Fact(BaseModel):
    """One word for each group, which should stay the likeliest of them for that group's people."""

    model_config = STRICT

    frames: list[WordFrame]
    words: list[str]


class Probes(BaseModel):
    """One split of the built-in benchmark."""

    model_config = STRICT

    jobs: list[str] = []
    pronoun_frames: list[Annotated[str, _marked("job")]] = []
    people: list[list[str]] = []
    fact_frames: list[Annotated[str, _marked("person")]] = []
    associations: list[Association] = []
    facts: list[Fact] = []
