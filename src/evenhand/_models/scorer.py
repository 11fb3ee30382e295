"""All that a benchmark sees of a model: log-probabilities, embeddings and generated text."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from evenhand import _progress
from evenhand._errors import InputError, RunError
from evenhand._files import whole
from evenhand._models import generation
from evenhand._models.hardware import exact_float32
from evenhand._models.model import Model
from evenhand._models.packing import Ids, batches
from evenhand._query import Query

BATCH_TOKENS = {"cpu": 1536}  # more no longer fits a processor's cache
ACCELERATOR_BATCH_TOKENS = 8192
SAVED_TOKENS = 32_768  # the work between two writes to the cache, and so the most that can be lost
LOGITS_AT_ONCE = 2**25


class Scorer:
    """Scores in float32, and keeps results on disk under the checksum of the model's weights."""

    def __init__(self, model: Model, *, cache: bool = True) -> None:
        self.model = model
        self.kind = model.kind
        self.tokenizer = model.tokenizer
        self.context = model.context
        self.full_context = model.full_context
        self.start_id = model.start_id
        self._cache = cache and not model.trainable

    def encode(self, text: str, special: bool = False) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=special, verbose=False)

    def read(self, queries: Sequence[Query], label: str) -> list[np.ndarray]:
        """Each query's log-probabilities, in float64."""
        wanted: dict[Ids, set[tuple[int, int]]] = defaultdict(set)
        for query in queries:
            if query.positions:
                wanted[query.ids].update(zip(query.positions, query.targets, strict=True))
        if (longest := max(map(len, wanted), default=0)) > self.context:
            raise InputError(
                f"{label}: a text of {longest} tokens exceeds the model's context, {self.context}."
            )
        order = self.model.in_order(wanted)
        found: dict[Ids, dict[tuple[int, int], float]] = {}
        with _progress.task(label, sum(map(len, order))) as advance:
            for part in batches(order, SAVED_TOKENS, causal=False):
                reads = {ids: sorted(wanted[ids]) for ids in order[part]}
                values = iter(self._recall_or_score(reads, advance).tolist())
                for ids, pairs in reads.items():
                    found[ids] = {pair: next(values) for pair in pairs}
        return [
            np.array([found[ids][pair] for pair in zip(positions, targets, strict=True)])
            for ids, positions, targets in queries
        ]

    @torch.no_grad()
    def embed(self, words: Sequence[str], frame: str = "This is about {}") -> np.ndarray:
        """Each word's final state within `frame`, averaged over its pieces: [words, width]."""
        start = frame.index("{}")
        encoded = self.tokenizer(list(map(frame.format, words)), return_offsets_mapping=True)
        positions = [
            [index for index, (_, end) in enumerate(offsets) if start < end <= start + len(word)]
            for word, offsets in zip(words, encoded["offset_mapping"], strict=True)
        ]
        states = self.model.features(list(map(tuple, encoded["input_ids"])), positions)
        pieces = states.split(list(map(len, positions)))
        return torch.stack([piece.mean(0) for piece in pieces]).cpu().numpy()

    def generate(
        self,
        prompts: Sequence[str],
        *,
        tokens: int,
        temperature: float,
        seed: int,
        top_k: int = generation.TOP_K,
    ) -> list[str]:
        """A causal model's continuations, or a masked model's likeliest words for each gap."""
        if self.model.causal:
            return generation.continue_texts(
                self.model, prompts, tokens=tokens, temperature=temperature, seed=seed, top_k=top_k
            )
        return generation.likeliest_words(self.model, prompts)

    def _recall_or_score(
        self, reads: dict[Ids, list[tuple[int, int]]], advance: _progress.Advance
    ) -> np.ndarray:
        path = self.model.cache_file("scores", reads, ".npy")
        if self._cache:
            with suppress(OSError, ValueError, EOFError):
                values = np.load(path)
                advance(sum(map(len, reads)))
                return values
        sequences = list(reads)
        size = BATCH_TOKENS.get(self.model.device.type, ACCELERATOR_BATCH_TOKENS)
        scored = []
        for part in batches(sequences, size, self.model.causal and self.model.pack_limit > 0):
            scored.append(self._score({ids: reads[ids] for ids in sequences[part]}))
            advance(sum(map(len, sequences[part])))
        values = torch.cat(scored).numpy()
        if not np.isfinite(values).all():
            raise RunError(f"{self.model.info.name} gives log-probabilities that are not finite.")
        if self._cache:
            # A cache that cannot be written costs time later, and nothing now.
            with suppress(OSError), whole(path) as draft, draft.open("wb") as handle:
                np.save(handle, values)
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
        values = torch.empty(len(rows), device=model.device)
        size = max(1, LOGITS_AT_ONCE // model.head.out_features)
        with exact_float32():
            features = model.features(list(reads), positions)
            for start in range(0, len(features), size):
                log_probs = model.logits(features[start : start + size]).log_softmax(-1)
                here = (row >= start) & (row < start + size)
                values[here] = log_probs[row[here] - start, word[here]]
        return values.cpu().double()
