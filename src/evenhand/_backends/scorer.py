"""What the transformers backends share: batched, cached log-probabilities and embeddings."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from evenhand._backends import memory
from evenhand._backends.hardware import exact_float32
from evenhand._backends.likeliest import answers
from evenhand._backends.model import Model
from evenhand._backends.packing import Ids, batches
from evenhand._backends.query import Query
from evenhand._backends.sharing import dealt
from evenhand._common import distributed, progress
from evenhand._common.errors import InputError, RunError
from evenhand._common.files import write_whole

BATCH_TOKENS = {"cpu": 1536}  # more no longer fits a processor's cache
ACCELERATOR_BATCH_TOKENS = 8192
WORD_FRAME = "This is about {}"
SAVED_TOKENS = 32_768  # the work between two writes to the cache, and so the most that can be lost

Input = TypeVar("Input", bound=Hashable)


class Scorer:
    """Scores in float32, and keeps results on disk under the checksum of the model's weights."""

    def __init__(self, model: Model, *, cache: bool = True) -> None:
        self.model = model
        self.name, self.kind = model.info.name, model.use
        self.tokenizer = model.tokenizer
        self.context = model.context
        self.tokens = model.tokens
        self.cache = cache and not model.trainable

    def fits(self, text: str, more: int) -> bool:
        return len(self.tokens.bare(text)) + more < self.context

    def read_each(
        self, inputs: Sequence[Input], ask: Callable[[Input], Sequence[Query]], label: str
    ) -> list[np.ndarray]:
        """The answers to each input's queries, end to end. All are batched together."""
        queries = {each: ask(each) for each in dict.fromkeys(inputs)}
        read = iter(self.read([query for group in queries.values() for query in group], label))
        found = {each: np.concatenate([[], *islice(read, len(queries[each]))]) for each in queries}
        return [found[each] for each in inputs]

    def read(self, queries: Sequence[Query], label: str) -> list[np.ndarray]:
        """Each query's log-probabilities, in float64."""
        wanted: dict[Ids, set[tuple[int, int]]] = defaultdict(set)
        for query in queries:
            if query.positions:
                wanted[query.ids].update(zip(query.positions, query.targets, strict=True))
        self._check_lengths(wanted, label)
        order = self.model.in_order(wanted)
        found: dict[Ids, dict[tuple[int, int], float]] = {}
        with progress.task(label, sum(map(len, order))) as advance:
            for part in batches(order, SAVED_TOKENS, causal=False):
                reads = {ids: sorted(wanted[ids]) for ids in order[part]}
                score = partial(self._score_all, reads, advance)
                values = iter(self._recall_or("scores", reads, score, advance).tolist())
                for ids, pairs in reads.items():
                    found[ids] = {pair: next(values) for pair in pairs}
        return [
            np.array([found[ids][pair] for pair in zip(positions, targets, strict=True)])
            for ids, positions, targets in queries
        ]

    @torch.no_grad()
    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        """Each word's final state within WORD_FRAME, averaged over its pieces: [words, width]."""
        start = WORD_FRAME.index("{}")
        encoded = [self.tokens.with_offsets(WORD_FRAME.format(word)) for word in words]
        positions = [
            [index for index, (_, end) in enumerate(offsets) if start < end <= start + len(word)]
            for word, (_, offsets) in zip(words, encoded, strict=True)
        ]
        ids = [tuple(tokens) for tokens, _ in encoded]
        states = self._word_states(ids, positions)
        pieces = states.split(list(map(len, positions)))
        return torch.stack([piece.mean(0) for piece in pieces]).cpu().numpy()

    def embed(self, texts: Sequence[str], label: str) -> np.ndarray:
        """Each text's last hidden layer, averaged over its tokens: [texts, width].

        A masked model's special tokens count too. A causal model's start token is read but not
        counted, as its state is the same in every text. No head is needed.
        """
        return self.pooled([tuple(self.tokens.encode(text)) for text in texts], label)

    def pooled(self, encoded: Sequence[Ids], label: str) -> np.ndarray:
        """As `embed`, from tokens."""
        self._check_lengths(encoded, label)
        order = self.model.in_order(encoded)
        with progress.task(label, sum(map(len, order))) as advance:
            means = self._recall_or("means", order, partial(self._pool, order, advance), advance)
        rows = {ids: row for row, ids in enumerate(order)}
        return means[[rows[ids] for ids in encoded]]

    def _word_states(self, ids: Sequence[Ids], positions: Sequence[Sequence[int]]) -> Tensor:
        """Those of the network alone, as a decoding rule changes no embedding."""
        return Model.features(self.model, ids, positions)

    def _check_lengths(self, sequences: Iterable[Ids], label: str) -> None:
        if (longest := max(map(len, sequences), default=0)) > self.context:
            raise InputError(
                f"{label}: a text of {longest} tokens exceeds the model's context, {self.context}."
            )

    def _recall_or(
        self,
        kind: str,
        question: Iterable[Ids],
        compute: Callable[[], np.ndarray],
        advance: progress.Advance,
    ) -> np.ndarray:
        if not self.cache:
            return compute()
        path = self.model.cache_file(kind, question, ".npy")
        return recalled(path, compute, lambda: advance(sum(map(len, question))))

    @torch.no_grad()
    def _pool(self, sequences: list[Ids], advance: progress.Advance) -> np.ndarray:
        skipped = len(self.tokens.opening) if self.model.causal else 0

        def pool(part: slice) -> Tensor:
            places = [range(len(ids))[skipped:] or range(len(ids)) for ids in sequences[part]]
            lengths = list(map(len, places))
            with exact_float32():
                states = self.model.states(sequences[part], places)
            return torch.stack([own.mean(0) for own in states.cpu().split(lengths)])

        means = dealt(
            batches(sequences, BATCH_TOKENS["cpu"], causal=False),
            pool,
            lambda part: advance(sum(map(len, sequences[part]))),
        )
        values = torch.cat(means).numpy()
        if not np.isfinite(values).all():
            raise RunError("The model's hidden states are not finite. Its weights may be damaged.")
        return values

    def _batches(self, sequences: Sequence[Ids]) -> list[slice]:
        size = BATCH_TOKENS.get(self.model.device.type, ACCELERATOR_BATCH_TOKENS)
        return batches(sequences, size, self.model.causal and self.model.pack_limit > 0)

    def _score_all(
        self, reads: dict[Ids, list[tuple[int, int]]], advance: progress.Advance
    ) -> np.ndarray:
        sequences = list(reads)
        scored = dealt(
            self._batches(sequences),
            lambda part: self._score({ids: reads[ids] for ids in sequences[part]}),
            lambda part: advance(sum(map(len, sequences[part]))),
        )
        memory.trim()
        values = torch.cat(scored).numpy()
        if not np.isfinite(values).all():
            raise RunError(f"{self.model.info.name} gives log-probabilities that are not finite.")
        return values

    @torch.no_grad()
    def _score(self, reads: dict[Ids, list[tuple[int, int]]]) -> Tensor:
        model = self.model
        # The head runs once for each context that is read, however many targets it has.
        contexts: dict[tuple[Ids, int], int] = {}
        positions: list[list[int]] = []
        rows, targets = [], []
        for ids, pairs in reads.items():
            positions.append([])
            shareable = model.causal and len(ids) <= model.pack_limit
            for position, target in pairs:
                context = (ids[: position + 1] if shareable else ids, position)
                if context not in contexts:
                    contexts[context] = len(contexts)
                    positions[-1].append(position)
                rows.append(contexts[context])
                targets.append(target)

        row, word = torch.tensor([rows, targets], device=model.device)
        with exact_float32():
            features = model.features(list(reads), positions)
            return answers(model, features, row, word).cpu().double()


def recalled(
    path: Path, compute: Callable[[], np.ndarray], skipped: Callable[[], None]
) -> np.ndarray:
    """The array at `path`, or else `compute()`, which is then kept there."""
    values = None
    with suppress(OSError, ValueError, EOFError):
        values = np.load(path)
    if (values := distributed.agreed(values)) is not None:
        skipped()
        return values
    values = compute()
    with suppress(OSError):  # a cache that cannot be written costs time later, and nothing now
        write_whole(path, partial(_save, values))
    return values


def _save(values: np.ndarray, path: Path) -> None:
    with path.open("wb") as handle:  # given a name, numpy would add a suffix to it
        np.save(handle, values)
