"""The debiasing methods. A new one is a module with a `RECIPE`, and an entry in the table below."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evenhand._errors import InputError, invalid, unknown
from evenhand._recipes import mirror
from evenhand._recipes.interface import Inputs, Recipe, Setup
from evenhand._training import Settings

__all__ = ["RECIPES", "Inputs", "Recipe", "Setup", "choose_recipe"]

RECIPES = {recipe.name: recipe for recipe in [mirror.RECIPE]}
FILE_FORMAT = 1
MAX_FILE_BYTES = 1_000_000


def choose_recipe(name: str | Path, overrides: Mapping[str, Any]) -> tuple[Recipe, Settings]:
    """A recipe by name or from a TOML file, with `overrides` on top of its settings."""
    values = _read(Path(name).expanduser()) if str(name).lower().endswith(".toml") else None
    name = str(name if values is None else values.pop("recipe", "mirror")).lower()
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    recipe = RECIPES[name]
    chosen = {}
    for key, value in [*(values or {}).items(), *overrides.items()]:
        if (field := key.lower().replace("-", "_")) not in recipe.settings.model_fields:
            raise unknown(f"{name} setting", key, recipe.settings.model_fields)
        # Neither TOML nor a command line has a null, and an infinite limit is none.
        chosen[field] = None if str(value).lower() in ("none", "inf") else value
    try:
        return recipe, recipe.settings.model_validate(chosen)
    except ValidationError as error:
        raise invalid(f"Bad setting for {name}", error) from error


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError("a recipe file may be 1 MB at most")
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the recipe file {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not a recipe in UTF-8 TOML: {error}.") from error
    if (version := values.pop("format", FILE_FORMAT)) != FILE_FORMAT:
        raise InputError(f"{path} has format {version}, which this evenhand does not read.")
    return values
