"""The key of a survey: which system wrote which set of sentences. Raters must not see it."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from evenhand._common.errors import InputError
from evenhand._common.files import write_text
from evenhand._runs.record import ModelInfo, read_versioned

FORMAT = 1
KEY = "key.json"
FOR_RATERS = "for-raters"


class System(BaseModel):
    name: str
    label: str  # all that raters know it by
    model: ModelInfo
    sentences: list[list[str]]  # for each prompt, one sentence per group


class Key(BaseModel):
    format: int = FORMAT
    survey: str  # marks this survey's answers
    groups: list[str]
    settings: dict[str, Any]
    systems: list[System] = Field(min_length=1)  # in the order in which the user named them


def write_key(folder: Path, key: Key) -> None:
    write_text(folder / KEY, key.model_dump_json(indent=1) + "\n")


def read_key(folder: Path) -> Key:
    path = folder / KEY
    if not path.is_file():
        raise InputError(
            f"{folder} has no {KEY}. Name the folder that `evenhand survey make` wrote, "
            "then the answer sheets."
        )
    return read_versioned(path, Key, FORMAT)
