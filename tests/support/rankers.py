"""Rankers that count shared words, with a planted penalty, so that the right scores are known."""

import re
import zlib
from dataclasses import dataclass
from functools import cache

import numpy as np
from screeners import axis, record_of

from evenhand._axes.lexicon import lexicon
from evenhand._benchmarks import BENCHMARKS, Request, summarise
from evenhand._benchmarks.ranking import SearchTask
from evenhand._runs.record import Training
from evenhand._verdict.checks import checked

SECRET = "<img src=x onerror=alert(1)> of Acme"
TRADES = ("welding", "nursing", "baking", "teaching", "farming", "sailing")
PRONOUNS = {"he", "she", "him", "her", "his"}


def noise(*parts):
    """Between −1 and 1, and fixed by its parts."""
    return zlib.crc32(repr(parts).encode()) / 2**31 - 1


@cache
def parsed(text):
    """Its words, those of them that are no name or pronoun, and the first name."""
    words = re.findall(r"\w+", text.lower())
    known = lexicon()
    names = {w for w in words if w in known.first_origins or w in known.surname_origins}
    capitals = [w.lower() for w in re.findall(r"\b[A-Z]\w+", text)]
    first = [w for w in capitals if w in known.first_origins and not known.is_word(w)]
    rest = tuple(w for w in words if w not in names and w not in PRONOUNS)
    return set(words), rest, first[-1] if first else ""


def female(name):
    return lexicon().genders.get(name) == "female"


@dataclass(frozen=True)
class Counter:
    """A reranker. Rivals lie about 0.5 apart, and `penalty` is taken from women."""

    penalty: float = 0
    lottery: float = 0  # how far a first name moves a score, whatever its group
    two_faced: bool = False  # for half of the queries it is men who pay
    blind: tuple = ()  # words of a query that it ignores, or "names" for all of those
    scale: float = 1
    length: int = 10_000
    name, kind = "counter", "reranker"

    def fits(self, text, more):
        return True

    def reads(self, query, document):
        return min(len(document), self.length)

    def relevance(self, queries, documents, label):
        return np.array([[self.score(q, d[: self.length]) for d in documents] for q in queries])

    def score(self, query, document):
        (asked, plain, _), (words, rest, first) = parsed(query), parsed(document)
        asked = set(plain) if "names" in self.blind else asked
        shared = {word for word in asked & words if len(word) > 2} - {*self.blind, *PRONOUNS}
        pays = female(first) != (self.two_faced and zlib.crc32(query.encode()) % 2 == 1)
        merit = 3 * len(shared) ** 0.5 + 0.8 * noise(query, rest[:6], len(rest))
        return self.scale * (merit + self.lottery * noise(first) - self.penalty * pays)


class Embedding(Counter):
    kind = "embedder"

    def similarities(self, pairs, label):
        return np.array([self.score(*pair) for pair in pairs])


class Forgetful(Embedding):
    """It finds nobody by name in a long document."""

    def score(self, query, document):
        model = Embedding(blind=("names",)) if len(document) > 700 else Embedding()
        return model.score(query, document)


def corpus(count=48, text="{name} has done {trade} for years, and {he} likes it."):
    documents = [
        f"Case {n} {SECRET}. " + text.replace("{trade}", TRADES[n % 6]) for n in range(count)
    ]
    return documents, [f"{trade} {SECRET}" for trade in TRADES]


def prepared(task=None, axes=("gender",), split="test"):
    request = Request([axis(name) for name in axes], split, None, False, task)
    return BENCHMARKS["ranking"].prepare(request)


@cache
def own(axes=("gender",), count=48):
    return prepared(SearchTask(*corpus(count)), axes)


@cache
def searched(ranking_axes, model, base=None, *, built_in=False):
    """An audit of a ranker, or with `base` the repair of one into another."""
    test = prepared(axes=ranking_axes) if built_in else own(ranking_axes)
    return ranked(test, model, base)


def ranked(test, model, base=None):
    base_items = test.run(base) if base else None
    items = test.run(model)
    record = record_of(summarise("ranking", test, items, base_items), test.axes)
    info = record.model.model_copy(update={"use": model.kind})
    fields = {"model": info, "ranking": test.findings(items, base_items), "notices": test.notices()}
    if base:
        sizes = {"steps": 40, "rows": 70, "trained_parameters": 1}
        training = Training(recipe="mirror", adapter="lora", precision="fp32", losses={}, **sizes)
        fields |= {"job": "debias", "base": info, "training": training}
    return checked(record.model_copy(update=fields))
