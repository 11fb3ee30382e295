"""What evenhand offers, and getting its data."""

from pathlib import Path
from typing import Any

from evenhand._axes import BUILT_IN, load_axis
from evenhand._data import fetch
from evenhand._jobs.arguments import Name, several


def catalog() -> dict[str, dict[str, Any]]:
    """The `recipes`, `axes` and `benchmarks` by name, each with a `summary` for people.

    A recipe also has its `settings`, an axis its `groups`, and a benchmark its `metrics`.
    """
    from evenhand._benchmarks import BENCHMARKS
    from evenhand._recipes import RECIPES  # late: fetching data needs no torch

    recipes = {
        name: {
            "summary": recipe.summary,
            "settings": {
                key: {
                    "summary": field.description,
                    "default": field.default,
                    "masked_default": recipe.masked_defaults.get(key, field.default),
                    "adapter_defaults": {
                        adapter: defaults[key]
                        for adapter, defaults in recipe.adapter_defaults.items()
                        if key in defaults
                    },
                }
                for key, field in recipe.settings.model_fields.items()
            },
        }
        for name, recipe in RECIPES.items()
    }
    axes = {
        axis.name: {
            "summary": f"{', '.join(axis.groups)}: {len(axis.pronouns + axis.words + axis.titles)} "
            f"tuples of words and {len(axis.names)} of names.",
            "groups": axis.groups,
        }
        for axis in map(load_axis, BUILT_IN)
    }
    benchmarks = {
        name: {"summary": benchmark.summary, "metrics": list(benchmark.metrics)}
        for name, benchmark in BENCHMARKS.items()
    }
    return {"recipes": recipes, "axes": axes, "benchmarks": benchmarks}


def fetch_data(benchmark: str | list[str] | None = None, *, data: Name | None = None) -> Path:
    """Download the benchmarks' data (default: all) into `data` or the cache; return the folder."""
    return fetch(several(benchmark), None if data is None else Path(data))
