"""The backend of transformers models that fill in hidden tokens."""

from collections.abc import Iterable, Sequence

import numpy as np

from evenhand._backends import generation, windows
from evenhand._backends.capabilities import BLANK, SAMPLE_STRIDE, Gap, LogProbs, Window
from evenhand._backends.packing import Ids
from evenhand._backends.query import Query, gap_query, masked
from evenhand._backends.scorer import Scorer

PASSES = 6  # perplexity reads each text this often, with a different sixth of it hidden
LINES_AT_ONCE = 1000  # bias-bench cuts blocks from this many lines, and drops what is left over
BLOCKS_AT_ONCE = 32  # masking in turn copies a block once per token, too much to hold for all


class MaskedBackend(Scorer):
    def log_probs(self, texts: Sequence[str], label: str) -> LogProbs:
        def ask(text: str) -> list[Query]:
            ids = self.tokens.encode(text)
            return self._in_turn(ids, self._own(ids))

        return self.read_each(texts, ask, label)

    def gap_log_probs(self, gaps: Sequence[Gap], label: str) -> LogProbs:
        return self.read_each(gaps, lambda gap: [gap_query(self.tokens, gap)], label)

    def blank_log_probs(self, blanks: Sequence[tuple[str, str]], label: str) -> LogProbs:
        return self.read_each(blanks, lambda blank: self._blank(*blank), label)

    def difference_log_probs(
        self, pairs: Sequence[tuple[str, str]], label: str
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        sides = [side for pair in pairs for side in self.tokens.differences(*pair)]
        found = self.read_each(sides, lambda side: self._in_turn(*side), label)
        return list(zip(found[::2], found[1::2], strict=True))

    def likeliest_words(self, prompts: Sequence[str]) -> list[str]:
        return generation.likeliest_words(self.model, prompts)

    @property
    def window(self) -> int:
        """The tokens read at once, as in bias-bench: 512 for BERT."""
        return min(self.context, 512)

    def text_windows(self, texts: Sequence[str], label: str) -> list[Window]:
        """Hiding a sixth of the tokens at a time approximates pseudo-perplexity."""

        def ask(window: Ids) -> list[Query]:
            ids = self.tokens.framed(window)
            own = self._own(ids)
            return [masked(self.tokens, ids, own[first::PASSES]) for first in range(PASSES)]

        size = self.window - len(self.tokens.framed(()))
        return windows.of_texts(self, texts, size, ask, label)

    def corpus_windows(self, lines: Sequence[str], label: str, sample: int | None) -> list[Window]:
        blocks, inner = [], range(1, self.window - 1)
        for start in range(0, len(lines), LINES_AT_ONCE):
            encoded = map(self.tokens.encode, lines[start : start + LINES_AT_ONCE])
            parts = windows.cut([token for ids in encoded for token in ids], self.window)
            blocks += [ids for ids in parts if len(ids) == self.window]
        chosen = windows.chosen(self, blocks, sample)
        if sample is not None:
            hidden = inner[::SAMPLE_STRIDE]
            return windows.scored(
                self, chosen, lambda ids: [masked(self.tokens, ids, hidden)], label
            )
        found = []
        for start in range(0, len(chosen), BLOCKS_AT_ONCE):
            part = dict(list(chosen.items())[start : start + BLOCKS_AT_ONCE])
            stage = f"{label}, blocks {start + 1}–{start + len(part)} of {len(chosen)}"
            found += windows.scored(self, part, lambda ids: self._in_turn(ids, inner), stage)
        return found

    def windowing(self) -> object:
        return self.tokenizer.get_vocab(), self.model.full_context

    def _own(self, ids: Sequence[int]) -> range:
        return range(len(self.tokens.opening), len(ids) - len(self.tokens.closing))

    def _in_turn(self, ids: Sequence[int], positions: Iterable[int]) -> list[Query]:
        return [masked(self.tokens, ids, [position]) for position in positions]

    def _blank(self, text: str, word: str) -> list[Query]:
        tokens, tokenizer = self.tokens, self.tokenizer
        # The pieces as they appear inside a sentence, which for RoBERTa includes the leading space.
        pieces = tokens.bare(f"a {word}")[len(tokens.bare("a")) :]
        queries = []
        for known, piece in enumerate(pieces):
            # The reference decodes the earlier pieces and tokenises afresh; later ones are absent.
            start = tokenizer.decode(pieces[:known]) if known else ""
            ids = tokens.encode(text.replace(BLANK, start + tokenizer.mask_token))
            queries.append(Query(tuple(ids), (ids.index(tokens.mask_id),), (piece,)))
        return queries
