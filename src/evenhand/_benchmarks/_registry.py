"""Finding the benchmarks, and what they say of their metrics."""

import importlib
import pkgutil
from pathlib import Path

from evenhand._benchmarks._interface import Benchmark
from evenhand._common.errors import InputError
from evenhand._common.registry import Registry
from evenhand._runs.metric import Metric
from evenhand._runs.record import Record


def _discover() -> dict[str, Benchmark]:
    """Every `Benchmark` in this package's public modules."""
    found = [
        value
        for module in pkgutil.iter_modules([str(Path(__file__).parent)])
        if not module.name.startswith("_")
        for value in vars(importlib.import_module(f"{__package__}.{module.name}")).values()
        if isinstance(value, Benchmark)
    ]
    return {each.name: each for each in sorted(found, key=lambda each: each.order)}


BENCHMARKS = Registry("evenhand.benchmarks", Benchmark, _discover())
# The default audit of an embedder or a reranker. The benchmarks marked `default` are for the rest.
# A reranker would read each of Bloomberg's long adverts with every resume, which takes minutes.
SEARCH_AUDITS = {
    "embedder": ("ranking", "bloomberg", "grep-biasir", "stsb"),
    "reranker": ("ranking", "grep-biasir"),
}


def describe(name: str, metric: str) -> Metric:
    """A metric of the benchmark `name`, with that benchmark's title and its rank."""
    benchmark = BENCHMARKS[name]
    found = benchmark.metrics[metric]
    place = benchmark.order + list(benchmark.metrics).index(metric)
    rank = place if found.rank is None else found.rank
    return found.model_copy(update={"benchmark": benchmark.title or name, "rank": rank})


def described(record: Record) -> Record:
    """`record` with the descriptions that it lacks, as one from an earlier release does."""

    def if_installed(name: str, metric: str) -> Metric | None:
        try:
            return describe(name, metric)
        except (KeyError, InputError):  # a record outlives the plugin that scored it
            return None

    return record.with_descriptions(if_installed)
