"""What evenhand offers, and getting its data."""

from pathlib import Path

from evenhand._axes import BUILT_IN, load_axis
from evenhand._data import fetch
from evenhand._jobs.arguments import Name, several


def catalog() -> dict[str, dict[str, str]]:
    """The `recipes`, `axes` and `benchmarks`, and each recipe's settings, with a line on each."""
    from evenhand._benchmarks import BENCHMARKS
    from evenhand._recipes import RECIPES  # late: fetching data needs no torch

    axes = {name: load_axis(name) for name in BUILT_IN}
    found = {
        "recipes": {name: recipe.summary for name, recipe in RECIPES.items()},
        "axes": {
            name: f"{', '.join(axis.groups)}: {len(axis.pronouns + axis.words + axis.titles)} "
            f"word tuples and {len(axis.names)} of names."
            for name, axis in axes.items()
        },
        "benchmarks": {
            name: f"{benchmark.summary} Metrics: {', '.join(benchmark.metrics)}."
            for name, benchmark in BENCHMARKS.items()
        },
    }
    for name, recipe in RECIPES.items():
        found[f"{name} settings"] = {
            key: f"{field.description} (default {field.default})"
            for key, field in recipe.settings.model_fields.items()
        }
    return found


def fetch_data(benchmark: str | list[str] | None = None, *, data: Name | None = None) -> Path:
    """Download the benchmarks' data (default: all) into `data` or the cache; return the folder."""
    return fetch(several(benchmark), None if data is None else Path(data))
