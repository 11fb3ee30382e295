"""What evenhand offers, and getting its data."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Required, TypedDict, TypeVar

from evenhand._axes import BUILT_IN, Axis
from evenhand._common.errors import InputError
from evenhand._data import fetch
from evenhand._pipelines.arguments import Tokenizer, load_axes
from evenhand._pipelines.config import Name, Names, several

if TYPE_CHECKING:
    from evenhand._recipes import Recipe
    from evenhand._tasks import Task

T = TypeVar("T")


class Setting(TypedDict):
    summary: str | None
    default: object
    masked_default: object
    adapter_defaults: dict[str, object]


class Entry(TypedDict, total=False):
    summary: Required[str]
    settings: dict[str, Setting]
    search_settings: dict[str, Setting]
    groups: list[str]
    tokens: list[dict[str, list[str]]]
    metrics: list[str]


def catalog(
    model: Name | None = None, *, axis: Names | None = None, trust_remote_code: bool = False
) -> dict[str, dict[str, Entry]]:
    """The `recipes`, `axes`, `benchmarks` and `tasks` by name, each with a `summary` for people.

    A recipe or task also has its `settings`, an axis its `groups`, and a benchmark its `metrics`.
    A recipe that works on embedders or rerankers has `search_settings` for them.
    With `model`, an axis has `tokens`: for each tuple, the pieces into which each term is split.
    """
    from evenhand._backends.loading import load_tokenizer
    from evenhand._benchmarks import BENCHMARKS
    from evenhand._recipes import RECIPES, SEARCH_RECIPES  # late: fetching data needs no torch
    from evenhand._tasks import TASKS

    recipes = _listed(RECIPES, lambda each: _described(each, each.masked_defaults))
    for name, each in SEARCH_RECIPES.items():
        recipes[name]["search_settings"] = _described(each, {})["settings"]
    tasks = {name: _described(each, {}) for name, each in TASKS.items()}
    chosen = load_axes(axis or BUILT_IN)
    tokenizer = None if model is None else load_tokenizer(str(model), trust_remote_code)
    axes = {each.name: _axis(each, tokenizer) for each in chosen}
    benchmarks = _listed(
        BENCHMARKS, lambda each: {"summary": each.summary, "metrics": list(each.metrics)}
    )
    return {"recipes": recipes, "axes": axes, "benchmarks": benchmarks, "tasks": tasks}


def _axis(axis: Axis, tokenizer: "Tokenizer | None") -> Entry:
    words = axis.pronouns + axis.words + axis.titles
    counts = f"{len(words)} tuples of words and {len(axis.names)} of names"
    entry = Entry(summary=f"{', '.join(axis.groups)}: {counts}.", groups=axis.groups)
    if tokenizer is not None:
        # After a space, as within a sentence.
        rows = words + axis.names
        entry["tokens"] = [{term: tokenizer.tokenize(f" {term}") for term in row} for row in rows]
        whole = sum(all(len(pieces) == 1 for pieces in row.values()) for row in entry["tokens"])
        entry["summary"] += f" In {whole} of them every term is one token."
    return entry


def _listed(entries: Mapping[str, T], describe: Callable[[T], Entry]) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for name in entries:
        try:
            found[name] = describe(entries[name])
        except InputError as error:  # another package's, which does not load
            found[name] = {"summary": str(error)}
    return found


def _described(method: "Recipe | Task", masked_defaults: Mapping[str, Any]) -> Entry:
    settings: dict[str, Setting] = {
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
