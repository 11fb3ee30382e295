"""A benchmark made from another package's scoring function."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from evenhand._benchmarks._interface import ALL, Benchmark, Measure
from evenhand._benchmarks._queries import masked_in_turn, next_tokens, read_each, special_tokens
from evenhand._errors import RunError
from evenhand._models import Scorer
from evenhand._query import Query
from evenhand._stats import Statistic


class Reader:
    """A model as a benchmark sees it, whatever method made it."""

    def __init__(self, scorer: Scorer, label: str) -> None:
        self._scorer, self._label = scorer, label

    def log_probs(self, texts: Sequence[str]) -> list[float]:
        """Each text's log-probability in nats. A masked model's hides one token at a time."""
        found = read_each(self._scorer, {text: self._queries(text) for text in texts}, self._label)
        return [float(found[text].sum()) for text in texts]

    def generate(
        self, prompts: Sequence[str], *, tokens: int = 20, temperature: float = 0.7, seed: int = 0
    ) -> list[str]:
        """What a causal model writes after each prompt."""
        return self._scorer.generate(prompts, tokens=tokens, temperature=temperature, seed=seed)

    def _queries(self, text: str) -> list[Query]:
        scorer, ids = self._scorer, self._scorer.encode(text)
        if scorer.kind == "causal":
            return [next_tokens([scorer.start_id, *ids])]
        before, after = special_tokens(scorer)
        places = range(len(before), len(before) + len(ids))
        return masked_in_turn([*before, *ids, *after], places, scorer.tokenizer.mask_token_id)


Function = Callable[[Reader], Mapping[str, float]]


def benchmark(
    *, metric: str, ideal: float | None = None, kinds: tuple[str, ...] = ("causal", "masked")
) -> Callable[[Function], Benchmark]:
    """Make a benchmark of a function from a `Reader` to a number for each item, by the item's name.

    `metric` names their mean, and `ideal` is its unbiased value. The docstring is the summary.
    """

    def decorate(function: Function) -> Benchmark:
        summary = (function.__doc__ or "").strip().partition("\n")[0]
        prepared = _Prepared(function, metric, ideal)
        return Benchmark(summary, (metric,), lambda _: prepared, default=False, kinds=kinds)

    return decorate


@dataclass(frozen=True)
class _Prepared:
    function: Function
    metric: str
    ideal: float | None
    split: str = "test"

    def run(self, scorer: Scorer) -> pd.DataFrame:
        name = self.function.__name__
        found = self.function(Reader(scorer, name))
        if not (isinstance(found, Mapping) and found and all(map(math.isfinite, found.values()))):
            raise RunError(f"{name} must return a dictionary of finite numbers, one for each item.")
        rows = sorted((str(item), ALL, float(value)) for item, value in found.items())
        return pd.DataFrame(rows, columns=["id", "scope", "value"])

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        return [Measure(ALL, self.metric, self.ideal, Statistic(items["value"]))]

    def sample_note(self, kind: str) -> str | None:
        return None
