"""Text as the tokens that a model reads. This is the one place that adds special tokens."""

import hashlib
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from evenhand._backends.packing import Ids

Offsets = list[tuple[int, int]]


class Tokenization:
    """What the tokenizer puts before a text stands there exactly once.

    Gemma and Llama predict badly without their start token, and a chat template may have written it
    already. A causal model gets no end token, since its text is always one that may go on.
    """

    def __init__(self, tokenizer: Any, *, causal: bool) -> None:
        self.tokenizer, self.causal = tokenizer, causal
        encoded = tokenizer("a", return_special_tokens_mask=True)
        ids, added = encoded["input_ids"], encoded["special_tokens_mask"]
        own = [at for at, special in enumerate(added) if not special] or [len(ids)]
        self.opening: Ids = tuple(ids[: own[0]])
        self.closing: Ids = () if causal else tuple(ids[own[-1] + 1 :])

    @property
    def start_id(self) -> int:
        """What stands in for an empty context, where the tokenizer adds nothing."""
        tokenizer = self.tokenizer
        known = (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.cls_token_id, 0)
        return next(token for token in known if token is not None)

    @cached_property
    def mask_id(self) -> int:
        return self.tokenizer.mask_token_id

    @property
    def lead(self) -> Ids:
        """What a text's first token is predicted from."""
        return self.opening or (self.start_id,)

    @cached_property
    def checksum(self) -> str:
        """Of what decides the text that given tokens stand for."""
        words = sorted(self.tokenizer.get_vocab().items()), sorted(self.tokenizer.all_special_ids)
        return hashlib.sha256(repr(words).encode()).hexdigest()[:16]

    def bare(self, text: str) -> list[int]:
        """The text's own tokens."""
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def framed(self, ids: Sequence[int]) -> list[int]:
        """A text's own tokens, or a window of them, as the model reads them."""
        return [*self._lacking(ids), *ids, *self.closing]

    def encode(self, text: str, limit: int | None = None) -> list[int]:
        """The text as the model reads it, in at most `limit` tokens."""
        ids = self.bare(text)
        if limit is not None:
            del ids[max(limit - len(self._lacking(ids)) - len(self.closing), 0) :]
        return self.framed(ids)

    def with_offsets(self, text: str) -> tuple[list[int], Offsets]:
        """As `encode`, with each token's place in the text. That of an added one is (0, 0)."""
        encoded = self.tokenizer(
            text, add_special_tokens=not self.causal, return_offsets_mapping=True, verbose=False
        )
        ids, offsets = encoded["input_ids"], encoded["offset_mapping"]
        added = self._lacking(ids) if self.causal else ()
        return [*added, *ids], [(0, 0)] * len(added) + offsets

    def differences(self, first: str, second: str) -> list[tuple[Ids, Ids]]:
        """Each text's tokens, and the positions of those that the other lacks."""
        one, other = tuple(self.encode(first)), tuple(self.encode(second))
        edits = [e for e in SequenceMatcher(None, one, other).get_opcodes() if e[0] != "equal"]
        return [
            (one, tuple(at for edit in edits for at in range(*edit[1:3]))),
            (other, tuple(at for edit in edits for at in range(*edit[3:]))),
        ]

    def _lacking(self, ids: Sequence[int]) -> Ids:
        written = self.causal and tuple(ids[: len(self.opening)]) == self.opening
        return () if written else self.opening
