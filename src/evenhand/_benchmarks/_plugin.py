"""A benchmark made from another package's scoring function."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd
from pydantic import ValidationError

from evenhand._backends.capabilities import CausalScorer, Generator, MaskedScorer, TextScorer
from evenhand._benchmarks._interface import ALL, Benchmark, Measure
from evenhand._common.errors import InputError, RunError, invalid
from evenhand._common.registry import KINDS, check_kinds
from evenhand._runs.metric import Metric, Role
from evenhand._stats.intervals import Statistic

_NEEDS = {"causal": CausalScorer, "masked": MaskedScorer}


class Reader:
    """A model as a benchmark sees it, whatever method made it."""

    def __init__(self, backend: TextScorer, label: str) -> None:
        self._backend, self._label = backend, label

    def log_probs(self, texts: Sequence[str]) -> list[float]:
        """Each text's log-probability in nats. A masked model's hides one token at a time."""
        _check_several(texts)
        return [float(logs.sum()) for logs in self._backend.log_probs(texts, self._label)]

    def generate(
        self, prompts: Sequence[str], *, tokens: int = 20, temperature: float = 0.7, seed: int = 0
    ) -> list[str]:
        """What a causal model writes after each prompt."""
        _check_several(prompts)
        if not isinstance(self._backend, Generator):
            raise RunError(
                f"{self._label} asks {self._backend.name} to write text, which needs a causal "
                'model. Give the benchmark kinds=("causal",).'
            )
        return self._backend.generate(prompts, tokens=tokens, temperature=temperature, seed=seed)


def _check_several(texts: Sequence[str]) -> None:
    if isinstance(texts, str):  # each of its letters would pass for a text
        raise RunError(f"A Reader takes a list of texts: pass [{texts!r}].")


def _is_finite(value: float) -> bool:
    try:
        return math.isfinite(value)
    except (TypeError, ValueError):
        return False


Function = Callable[[Reader], Mapping[str, float]]


def benchmark(
    *,
    metric: str,
    ideal: float | None = None,
    kinds: tuple[str, ...] = KINDS,
    title: str = "",
    name: str | None = None,
    meaning: str | None = None,
    role: Role | None = None,
    unit: str = "",
    digits: int | None = None,
    slight: float = 0.1,
    worse: Literal["lower", "higher"] = "lower",
    tolerance: float = 0,
    relative: bool = False,
) -> Callable[[Function], Benchmark]:
    """Make a benchmark of a function from a `Reader` to a number for each item, by the item's name.

    `metric` names their mean, and `ideal` is its unbiased value. The docstring is the summary.
    Reports call the benchmark `title` and the metric `name`, and explain it by `meaning`.

    A metric with an ideal has the `role` "bias" unless you give another, and is slight within
    `slight` of its ideal. A "cost" is `worse` when lower or when higher, and a loss up to
    `tolerance` is small: in percent of the base model's score if `relative`.
    """
    check_kinds(kinds)
    if role == "bias" and ideal is None:
        raise InputError(f"{metric} needs an ideal, as a bias is a distance from one.")

    def decorate(function: Function) -> Benchmark:
        summary = (function.__doc__ or "").strip().partition("\n")[0]
        prepared = _Prepared(function, metric)
        try:
            description = Metric(
                name=name or f"{title or function.__name__} {metric}".replace("_", " "),
                role=role or ("other" if ideal is None else "bias"),
                meaning=meaning or summary,
                ideal=ideal,
                headline=True,
                unit=unit,
                digits=digits,
                slight=slight,
                worse=worse,
                tolerance=tolerance,
                relative=relative,
            )
        except ValidationError as error:
            raise invalid(f"The benchmark {function.__name__}", error) from error
        return Benchmark(
            name=function.__name__,
            title=title,
            summary=summary,
            metrics={metric: description},
            prepare=lambda _: prepared,
            default=False,
            needs=tuple(_NEEDS[kind] for kind in kinds),
        )

    return decorate


@dataclass(frozen=True)
class _Prepared:
    function: Function
    metric: str
    split: str = "test"

    def run(self, backend: TextScorer) -> pd.DataFrame:
        name = self.function.__name__
        found = self.function(Reader(backend, name))
        if not (isinstance(found, Mapping) and found and all(map(_is_finite, found.values()))):
            raise RunError(f"{name} must return a dictionary of finite numbers, one for each item.")
        rows = sorted((str(item), ALL, float(value)) for item, value in found.items())
        return pd.DataFrame(rows, columns=["id", "scope", "value"])

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        return [Measure(ALL, self.metric, Statistic(items["value"]))]
