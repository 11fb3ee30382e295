"""The benchmarks. A new one is a module here that defines a `Benchmark`."""

from evenhand._benchmarks._interface import (
    Benchmark,
    Contrasting,
    Measure,
    Prepared,
    Qualified,
    Request,
    Sampled,
    protocol,
)
from evenhand._benchmarks._perplexity import perplexity, perplexity_rows
from evenhand._benchmarks._registry import BENCHMARKS, SEARCH_AUDITS, describe, described
from evenhand._benchmarks._summary import side_by_side, summarise
from evenhand._benchmarks.probes import read_prose
from evenhand._benchmarks.wikitext import read_wikitext, wikitext_rows

__all__ = [
    "BENCHMARKS",
    "SEARCH_AUDITS",
    "Benchmark",
    "Contrasting",
    "Measure",
    "Prepared",
    "Qualified",
    "Request",
    "Sampled",
    "describe",
    "described",
    "perplexity",
    "perplexity_rows",
    "protocol",
    "read_prose",
    "read_wikitext",
    "side_by_side",
    "summarise",
    "wikitext_rows",
]
