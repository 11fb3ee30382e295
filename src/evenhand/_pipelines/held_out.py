"""The text that the damage budget is measured on, kept apart from training."""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress

from evenhand._backends import Model, backend_for
from evenhand._backends.capabilities import WindowScorer
from evenhand._benchmarks import (
    perplexity,
    perplexity_rows,
    read_prose,
    read_wikitext,
    wikitext_rows,
)
from evenhand._data import Data, DataUnavailable

PROSE, WIKITEXT, CORPUS = "built-in prose (dev)", "WikiText-2 (dev)", "corpus (held out)"
WIKITEXT_WINDOWS = {"causal": 3, "masked": 24}
CORPUS_CHARACTERS = 10_000
FEWEST_CHARACTERS = 2_000  # on less, a rise of a few percent is noise
Rises = Callable[[Model], dict[str, float]]  # the damage on each held-out text


class HeldOut:
    """The texts that the damage budget is measured on, and what is left of the corpus."""

    measure = "perplexity"

    def __init__(self, corpus: Sequence[str], data: Data, seed: int) -> None:
        self.texts = {PROSE: read_prose("dev")}
        self.wikitext = None
        with suppress(DataUnavailable):
            self.wikitext = read_wikitext(data, "dev")
        held: dict[str, str] = {}
        for text in random.Random(seed).sample(corpus, min(len(corpus) // 10, 1000)):
            if sum(map(len, held.values())) < CORPUS_CHARACTERS:
                held[text] = text[:FEWEST_CHARACTERS]
        self.corpus = corpus
        rest = [text for text in corpus if text not in held]
        if rest and sum(map(len, held.values())) >= FEWEST_CHARACTERS:
            self.texts[CORPUS], self.corpus = list(held.values()), rest

    @property
    def names(self) -> list[str]:
        return [*self.texts, *([WIKITEXT] if self.wikitext else [])]

    def rises_from(self, base: Model) -> Rises:
        """Of each text's perplexity, in percent."""
        was = self.perplexities(base)
        return lambda model: {
            name: 100 * (now / was[name] - 1) for name, now in self.perplexities(model).items()
        }

    def perplexities(self, model: Model) -> dict[str, float]:
        backend = backend_for(model)
        assert isinstance(backend, WindowScorer)
        rows = {name: perplexity_rows(backend, texts, name) for name, texts in self.texts.items()}
        if self.wikitext:
            windows = WIKITEXT_WINDOWS[model.kind]
            rows[WIKITEXT] = wikitext_rows(backend, self.wikitext, WIKITEXT, sample=windows)
        return {name: perplexity(table) for name, table in rows.items()}
