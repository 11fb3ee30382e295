"""The debiasing methods. A new one is a module with a `RECIPE`, and an entry in the table below."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from evenhand._common.errors import InputError, unknown
from evenhand._common.registry import Registry
from evenhand._recipes import alignment, baselines, geometry, mirror, mirror_search
from evenhand._recipes.interface import RUNNING_TEXT, Inputs, Recipe, Setup, Sources
from evenhand._training import Options

__all__ = ["RECIPES", "SEARCH_RECIPES", "Inputs", "Recipe", "Setup", "Sources", "choose_recipe"]

_OWN = [mirror.RECIPE, alignment.RECIPE, geometry.RECIPE, *baselines.RECIPES]
RECIPES = Registry("evenhand.recipes", Recipe, {recipe.name: recipe for recipe in _OWN})
# What the same names mean for embedders and rerankers.
_FOR_SEARCH = [mirror_search.RECIPE, geometry.SEARCH_RECIPE, *baselines.SEARCH_RECIPES]
SEARCH_RECIPES = {recipe.name: recipe for recipe in _FOR_SEARCH}
FILE_FORMAT = 1
MAX_FILE_BYTES = 1_000_000
MAX_CANDIDATES = 500


def choose_recipe(
    name: str | Path, overrides: Mapping[str, Any], use: str | None = None
) -> tuple[Recipe, list[Options]]:
    """A recipe by name or from a TOML file, with `overrides` on top of its settings.

    Where settings have several values, there is one candidate for each combination. `use` is
    "embedder" or "reranker" for those models.
    """
    values = _read(Path(name).expanduser()) if str(name).lower().endswith(".toml") else None
    name = str(name if values is None else values.pop("recipe", "mirror")).lower()
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    recipe = replace(RECIPES[name], name=name)  # another package names its own by entry point
    if use and use not in (recipe := SEARCH_RECIPES.get(name, recipe)).kinds:
        fitting = [each.name for each in _FOR_SEARCH if use in each.kinds]
        raise InputError(f"{name} does not work on {use}s. Use one of {', '.join(fitting)}.")
    grid = {
        recipe.settings.field(name, key): [value]
        if _is_text(recipe, key, value)
        else _alternatives(value)
        for key, value in [*(values or {}).items(), *overrides.items()]
    }
    if not 1 <= (count := prod(map(len, grid.values()))) <= MAX_CANDIDATES:
        raise InputError(
            f"The settings make {count:,} runs, and a search takes 1 to {MAX_CANDIDATES}. "
            "Change the lists of values."
        )
    candidates = [
        recipe.settings.parse(name, dict(zip(grid, chosen, strict=True)))
        for chosen in product(*grid.values())
    ]
    return recipe, candidates


def _is_text(recipe: Recipe, key: str, value: Any) -> bool:
    """Whether this is running text, whose commas and spaces are part of it."""
    field = recipe.settings.model_fields[recipe.settings.field(recipe.name, key)]
    return isinstance(value, str) and RUNNING_TEXT in field.metadata


def _alternatives(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | range):
        return list(value)
    # A path may have a comma in it. Path.exists would raise on a long list.
    if isinstance(value, str) and not os.path.exists(value):  # noqa: PTH110
        return [part.strip() for part in value.split(",")]
    return [str(value) if isinstance(value, Path) else value]


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError("a recipe file may be 1 MB at most")
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the recipe file {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not a recipe in UTF-8 TOML: {error}.") from error
    values = {key.lower(): value for key, value in values.items()}
    if (version := values.pop("format", FILE_FORMAT)) != FILE_FORMAT:
        raise InputError(f"{path} has format {version!r}, which this evenhand does not read.")
    if isinstance(values.get("recipe"), dict):
        raise InputError(f"{path}: settings stand under no heading. Remove the line [recipe].")
    return values
