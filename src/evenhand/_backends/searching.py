"""The backends of embedders and rerankers."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evenhand._backends import memory
from evenhand._backends.capabilities import user
from evenhand._backends.hardware import exact_float32
from evenhand._backends.scorer import recalled
from evenhand._backends.search_model import Role, SearchModel
from evenhand._backends.sharing import dealt
from evenhand._common import progress
from evenhand._common.errors import RunError

AT_ONCE = 128  # inputs that are tokenised together, and that one process takes
SAVED = 512  # the inputs between two writes to the cache, and so the most that can be lost


class SearchBackend:
    """Scores in float32, and keeps results on disk under the checksum of the model's weights."""

    def __init__(self, model: SearchModel, *, cache: bool = True) -> None:
        self.model = model
        self.name, self.kind = model.info.name, model.use
        self.cache = cache and not model.trainable

    def fits(self, text: str, more: int) -> bool:
        return len(self.model.tokens.encode(text)) + more <= self.model.pipeline.max_seq_length

    def reads(self, query: str, document: str) -> int:
        return self.model.reads(query, document)

    def _results(
        self, kind: str, inputs: Sequence[Any], run: Callable[[Any], Tensor], label: str
    ) -> np.ndarray:
        """`run` on each distinct input. Neighbours in length go together, to save padding."""
        inputs = self._rewritten(inputs)
        order = sorted(set(inputs), key=lambda each: (len("".join(each)), each))
        found = []
        with progress.task(label, len(order)) as advance:
            for start in range(0, len(order), SAVED):
                piece = order[start : start + SAVED]
                compute = partial(self._compute, piece, run, advance)
                if self.cache:
                    path = self.model.cache_file(kind, (self.model.reading, piece), ".npy")
                    found.append(recalled(path, compute, partial(advance, len(piece))))
                else:
                    found.append(compute())
        rows = {each: row for row, each in enumerate(order)}
        return np.concatenate(found or [np.empty((0, 0))])[[rows[each] for each in inputs]]

    def _rewritten(self, inputs: Sequence[Any]) -> Sequence[Any]:
        if (rewrite := self.model.rewrite) is None:
            return inputs
        text = cache(lambda text: rewrite(user(text))[0].content)
        return [text(each) if isinstance(each, str) else tuple(map(text, each)) for each in inputs]

    @torch.no_grad()
    def _compute(
        self, inputs: list[Any], run: Callable[[Any], Tensor], advance: progress.Advance
    ) -> np.ndarray:
        starts = range(0, len(inputs), AT_ONCE)
        with exact_float32():
            found = dealt(
                [slice(start, min(start + AT_ONCE, len(inputs))) for start in starts],
                lambda part: run(inputs[part]).cpu(),
                lambda part: advance(part.stop - part.start),
            )
        memory.trim()
        if not (values := torch.cat(found)).isfinite().all():
            raise RunError(f"{self.name} gives scores that are not finite.")
        return values.numpy()


class EmbedderBackend(SearchBackend):
    def embed(self, texts: Sequence[str], label: str, role: Role = None) -> np.ndarray:
        run = partial(self.model.vectors, role=role)
        return self._results(f"{role or 'text'}-vectors", texts, run, label)

    def relevance(self, queries: Sequence[str], documents: Sequence[str], label: str) -> np.ndarray:
        if not (queries and documents):
            return np.empty((len(queries), len(documents)))
        asked = torch.from_numpy(self.embed(queries, label, "query")).double()
        found = torch.from_numpy(self.embed(documents, label, "document")).double()
        return self.model.similarity(asked, found).numpy()

    def similarities(self, pairs: Sequence[tuple[str, str]], label: str) -> np.ndarray:
        found = torch.from_numpy(self.embed([text for pair in pairs for text in pair], label))
        return self.model.pipeline.similarity_pairwise(
            found[::2].double(), found[1::2].double()
        ).numpy()


class RerankerBackend(SearchBackend):
    def relevance(self, queries: Sequence[str], documents: Sequence[str], label: str) -> np.ndarray:
        pairs = list(product(queries, documents))
        found = self._results("relevance", pairs, self.model.logits_of, label)
        return found.astype(np.float64).reshape(len(queries), len(documents))
