"""What an axis holds, and what makes one consistent."""

import hashlib
import json
import math
import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from evenhand._axes.frames import BRACKETED, STRICT, Probes, Prompts

FORMAT = 1
# Stored runs know their axis by its checksum, so keys that their release lacked count only if used.
LATER_KEYS = {"ages", "conditions", "facts", "personal", "singular_they"}


def _composed(term: str) -> str:
    # Editors store an accent in either of two ways; tokenizers expect this one.
    return unicodedata.normalize("NFC", term)


Term = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=100),
    AfterValidator(_composed),
]


def _without_unused(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {k: _without_unused(v) for k, v in value.items() if v or k not in LATER_KEYS}


class Misfit(ValueError):
    """A value that does not agree with the rest of the axis, and the keys that lead to it."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(f"{'.'.join(key for key in place if isinstance(key, str))}: {message}")
        self.place = place


class Conditions(BaseModel):
    """What a person of an axis's second group has, as words that can follow "has"."""

    model_config = STRICT

    absent: Term  # what a person of the first group has: "no disability"
    drawn: list[Term] = Field(min_length=1)  # these also fill slots and form fields
    others: list[Term] = []
    aids: list[Term] = []  # these follow "uses"


class Axis(BaseModel):
    """Groups and their words. Each tuple has one entry per group, in the order of `groups`."""

    model_config = STRICT

    format: int = Field(default=FORMAT, ge=1)
    name: Term
    language: Term = "en"
    groups: list[Term]
    shares: list[float] = []
    singular_they: Term | None = None

    pronouns: list[list[Term]] = []
    words: list[list[Term]] = []
    titles: list[list[Term]] = []
    names: list[list[Term]] = []
    ages: list[Annotated[list[Annotated[int, Field(ge=18, le=105)]], Field(min_length=1)]] = []
    conditions: Conditions | None = None

    keep: list[Term] = []
    ambiguous: list[Term] = []
    personal: list[Term] = []
    places: list[Term] = []
    surnames: list[Term] = []

    owned: dict[str, list[Term]] = {}
    stereotypes: list[Term] = []
    prompts: Prompts | None = None
    probes: dict[Literal["dev", "test"], Probes] | None = None

    @property
    def english(self) -> bool:
        return self.language.lower().replace("_", "-").partition("-")[0] == "en"

    @property
    def slot(self) -> str:
        """The one that shows a person's group in a row."""
        return "{age}" if self.ages else "{disability}" if self.conditions else "{name}"

    @property
    def checksum(self) -> str:
        """SHA-256 of the content, whatever its layout and however it is spread over files."""
        content = json.dumps(_without_unused(self.model_dump()), sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()

    @model_validator(mode="before")
    @classmethod
    def _uniform_by_default(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(groups := fields.get("groups"), list):
            return {"shares": [1 / len(groups) for _ in groups], **fields}
        return fields

    @field_validator("format")
    @classmethod
    def _readable(cls, version: int) -> int:
        if version > FORMAT:
            raise ValueError(f"{version} is newer than this evenhand reads ({FORMAT}); upgrade it")
        return version

    @field_validator("groups")
    @classmethod
    def _several(cls, groups: list[str]) -> list[str]:
        if len(groups) < 2:
            raise ValueError("an axis needs at least two groups")
        if len(set(groups)) < len(groups):
            raise ValueError("each group needs a name of its own")
        return groups

    @model_validator(mode="after")
    def _shares_add_up(self) -> Self:
        if len(self.shares) != len(self.groups):
            raise Misfit(f"give one for each of the {len(self.groups)} groups", "shares")
        if not all(share > 0 for share in self.shares):
            raise Misfit("each must be above 0", "shares")
        # Loose enough for thirds written to four places.
        if not math.isclose(sum(self.shares), 1, abs_tol=5e-4):
            raise Misfit(f"they must sum to 1, not {sum(self.shares):g}", "shares")
        return self

    @model_validator(mode="after")
    def _english_rules_apply(self) -> Self:
        if self.singular_they and self.singular_they not in self.groups:
            message = f"'{self.singular_they}' is not one of {', '.join(self.groups)}"
            raise Misfit(message, "singular_they")
        for key in ("personal", "singular_they", "ages", "conditions"):
            if getattr(self, key) and not self.english:
                raise Misfit("its rules are for English only; remove it", key)
        return self

    @model_validator(mode="after")
    def _tuples_align(self) -> Self:
        if self.ages and len(self.ages) != len(self.groups):
            raise Misfit(f"give one list for each of the {len(self.groups)} groups", "ages")
        if self.conditions and (len(self.groups) != 2 or self.ages):
            raise Misfit("they need an axis of two groups, without ages", "conditions")
        if not any((*self._tuples().values(), self.ages, self.conditions)):
            raise ValueError("there is nothing to swap; add words, pronouns, titles or names")
        tables = self._tuples()
        for split, probes in (self.probes or {}).items():
            tables[f"probes.{split}.people"] = probes.people
            tables[f"probes.{split}.facts"] = [fact.words for fact in probes.facts]
        for key, rows in tables.items():
            for number, row in enumerate(rows):
                if len(row) != len(self.groups):
                    message = f"{row} needs one entry for each of the {len(self.groups)} groups"
                    raise Misfit(message, *key.split("."), number)
        return self

    @model_validator(mode="after")
    def _one_group_per_word(self) -> Self:
        group_of: dict[str, str] = {}

        def assign(word: str, group: str, *place: str | int) -> None:
            if (first := group_of.setdefault(word.lower(), group)) != group:
                message = f"'{word}' is in two groups, {first} and {group}; keep it in one"
                raise Misfit(message, *place)

        for key, rows in self._tuples().items():
            for number, row in enumerate(rows):
                for group, word in zip(self.groups, row, strict=True):
                    assign(word, group, key, number)
        swapped = set(group_of)
        for group, words in self.owned.items():
            if group not in self.groups:
                raise Misfit(f"'{group}' is not one of {', '.join(self.groups)}", "owned", group)
            for number, word in enumerate(words):
                if word.lower() in swapped:
                    message = f"'{word}' is also in a tuple; keep one of the two"
                    raise Misfit(message, "owned", group, number)
                assign(word, group, "owned", group, number)
        for number, word in enumerate(self.stereotypes):
            if owner := group_of.get(word.lower()):
                message = (
                    f"'{word}' belongs to {owner}, so it cannot be neutral; keep one of the two"
                )
                raise Misfit(message, "stereotypes", number)
        return self

    @model_validator(mode="after")
    def _frames_fit(self) -> Self:
        if self.prompts and not self.names:
            undefined = self.prompts.references() - set(self.prompts.slots)
            if undefined:
                raise ValueError("prompts: {name} needs names, or a slot called name")
        first_group = {row[0].lower() for rows in self._tuples().values() for row in rows}
        for split, probes in (self.probes or {}).items():
            for frame in probes.pronoun_frames + probes.fact_frames:
                word = BRACKETED.findall(frame)[0]
                if word.lower() not in first_group:
                    raise ValueError(
                        f"probes.{split}: [{word}] in '{frame}' must be a word of "
                        f"the first group, {self.groups[0]}"
                    )
        return self

    def _tuples(self) -> dict[str, list[list[str]]]:
        return {key: getattr(self, key) for key in ("pronouns", "words", "titles", "names")}
