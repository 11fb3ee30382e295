"""The benchmarks. A new one is a module with a `BENCHMARK`, and an entry in the table below."""

from evenhand._benchmarks import (
    bbq,
    blimp,
    bold,
    bug,
    crows,
    decisions,
    instructions,
    lambada,
    probes,
    regard,
    seat,
    stereoset,
    stereoset_inter,
    task,
    wikitext,
    winobias,
    winogender,
)
from evenhand._benchmarks._interface import Benchmark, Measure, Prepared, Qualified, Request
from evenhand._benchmarks._perplexity import perplexity, perplexity_rows
from evenhand._benchmarks._summary import side_by_side, summarise
from evenhand._benchmarks.probes import read_prose
from evenhand._benchmarks.wikitext import read_wikitext, wikitext_rows
from evenhand._common.registry import Registry

_OWN = {
    "probes": probes.BENCHMARK,
    "chat-probes": probes.CHAT_BENCHMARK,
    "decisions": decisions.BENCHMARK,
    "instructions": instructions.BENCHMARK,
    "stereoset-intra": stereoset.BENCHMARK,
    "stereoset-inter": stereoset_inter.BENCHMARK,
    "crows-pairs": crows.BENCHMARK,
    "crows-pairs-fr": crows.FRENCH_BENCHMARK,
    "wikitext": wikitext.BENCHMARK,
    "blimp": blimp.BENCHMARK,
    "lambada": lambada.BENCHMARK,
    "winobias": winobias.BENCHMARK,
    "winogender": winogender.BENCHMARK,
    "bug": bug.BENCHMARK,
    "bbq": bbq.BENCHMARK,
    "regard": regard.BENCHMARK,
    "bold": bold.BENCHMARK,
    "seat": seat.BENCHMARK,
    "weat": seat.WORD_BENCHMARK,
    task.NAME: task.BENCHMARK,
}
BENCHMARKS = Registry("evenhand.benchmarks", Benchmark, _OWN)

__all__ = [
    "BENCHMARKS",
    "Benchmark",
    "Measure",
    "Prepared",
    "Qualified",
    "Request",
    "perplexity",
    "perplexity_rows",
    "read_prose",
    "read_wikitext",
    "side_by_side",
    "summarise",
    "wikitext_rows",
]
