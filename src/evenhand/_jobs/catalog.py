"""What evenhand offers, and getting its data."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand._axes import BUILT_IN, load_axis
from evenhand._data import fetch
from evenhand._jobs.arguments import Name, several

if TYPE_CHECKING:
    from evenhand._recipes import Recipe
    from evenhand._tasks import Task


def catalog() -> dict[str, dict[str, Any]]:
    """The `recipes`, `axes`, `benchmarks` and `tasks` by name, each with a `summary` for people.

    A recipe or task also has its `settings`, an axis its `groups`, and a benchmark its `metrics`.
    """
    from evenhand._benchmarks import BENCHMARKS
    from evenhand._recipes import RECIPES  # late: fetching data needs no torch
    from evenhand._tasks import TASKS

    recipes = {name: _described(each, each.masked_defaults) for name, each in RECIPES.items()}
    tasks = {name: _described(each, {}) for name, each in TASKS.items()}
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
    return {"recipes": recipes, "axes": axes, "benchmarks": benchmarks, "tasks": tasks}


def _described(method: "Recipe | Task", masked_defaults: Mapping[str, Any]) -> dict[str, Any]:
    settings = {
        key: {
            "summary": field.description,
            "default": field.default,
            "masked_default": masked_defaults.get(key, field.default),
            "adapter_defaults": {
                adapter: defaults[key]
                for adapter, defaults in method.adapter_defaults.items()
                if key in defaults
            },
        }
        for key, field in method.settings.model_fields.items()
    }
    return {"summary": method.summary, "settings": settings}


def fetch_data(benchmark: str | list[str] | None = None, *, data: Name | None = None) -> Path:
    """Download the benchmarks' data (default: all) into `data` or the cache; return the folder."""
    return fetch(several(benchmark), None if data is None else Path(data))
