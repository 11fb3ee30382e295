"""The backend of encoder-decoder models, such as T5, Flan-T5 and BART.

To score a gap, the encoder reads the text with the gap masked, and the decoder writes the text out
from its start. That is how BART was trained. T5 learnt to write the missing span alone, but tuning
on instructions makes it forget that form, and both kinds of T5 answer sensibly in this one.
In a chat, the encoder reads the messages and the decoder writes the reply.
"""

import copy
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import chain, count, groupby, product, takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evenhand._backends.capabilities import BLANK, Chat, Enough, Gap, LogProbs
from evenhand._backends.hardware import exact_float32
from evenhand._backends.masked import MaskedBackend
from evenhand._backends.model import Model, same_predictions
from evenhand._backends.nested import exclusive
from evenhand._backends.packing import Ids, Layout, padded
from evenhand._backends.query import Query, gap_query, gap_tokens
from evenhand._backends.sharing import in_batches

SEPARATOR = -1  # in one sequence, between the encoder's tokens and the decoder's
SENTINEL = "<extra_id_{}>"  # T5 numbers its gaps
REPLIES_AT_ONCE = 16


def with_mask_token(tokenizer: Any) -> Any:
    """The tokenizer, or a copy that has T5's first sentinel as its mask."""
    if tokenizer.mask_token or SENTINEL.format(0) not in tokenizer.get_vocab():
        return tokenizer
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.mask_token = SENTINEL.format(0)
    return tokenizer


class Seq2SeqModel(Model):
    def features(self, sequences: Sequence[Ids], positions: Sequence[Sequence[int]]) -> Tensor:
        """What predicts the decoder's token at each position. Without SEPARATOR, both read all."""
        sources, replies = zip(*map(_halves, sequences), strict=True)
        start = self.network.config.decoder_start_token_id
        decoder = padded([(start, *ids) for ids in replies], self.pad_id)
        inputs = padded(sources, self.pad_id).inputs
        inputs["decoder_input_ids"] = decoder.inputs["input_ids"]
        return _at(self._run(Layout(inputs, decoder.places)), decoder, positions)

    def states(self, sequences: Sequence[Ids], positions: Sequence[Sequence[int]]) -> Tensor:
        """The encoder's last layer."""
        layout = padded(sequences, self.pad_id)
        states = self._call(self.network.get_encoder(), layout)[0]
        return _at(states.flatten(0, 1), layout, positions)

    @torch.no_grad()
    def gives_its_own_logits(self) -> bool:
        if getattr(self.network.config, "decoder_start_token_id", None) is None:
            return False
        ids = tuple(self.tokens.encode("It was a cold day in the old town by the sea."))
        given = torch.tensor([ids], device=self.device)
        with exact_float32():
            expected = self.network(input_ids=given, labels=given).logits[0]
            return same_predictions(self.logits(self.features([ids], [range(len(ids))])), expected)


def _halves(ids: Ids) -> tuple[Ids, Ids]:
    if SEPARATOR not in ids:
        return ids, ids
    return ids[: ids.index(SEPARATOR)], ids[ids.index(SEPARATOR) + 1 :]


def _at(states: Tensor, layout: Layout, positions: Sequence[Sequence[int]]) -> Tensor:
    rows = zip(layout.places, positions, strict=True)
    return states[[places[position] for places, wanted in rows for position in wanted]]


class Seq2SeqBackend(MaskedBackend):
    """It follows the protocols of a masked model, and answers a chat as well."""

    def read(self, queries: Sequence[Query], label: str) -> list[np.ndarray]:
        return super().read(list(map(self._for_decoder, queries)), label)

    def check_chat(self) -> None:
        """Any text will do as a message."""

    def choice_log_probs(
        self, chats: Sequence[Chat], choices: Sequence[str], label: str
    ) -> np.ndarray:
        found = self.reply_log_probs(list(product(chats, choices)), label)
        sums = torch.tensor([logs.sum() for logs in found]).view(len(chats), len(choices))
        return exclusive(sums, list(map(self.tokens.bare, choices))).numpy()

    def reply_log_probs(self, replies: Sequence[tuple[Chat, str]], label: str) -> LogProbs:
        gaps = [(messages, Gap("", reply)) for messages, reply in replies]
        return self.read_each(gaps, lambda pair: [self._in_reply(*pair)], label)

    def reply_gap_log_probs(self, messages: Chat, gaps: Sequence[Gap], label: str) -> LogProbs:
        return self.read_each(gaps, lambda gap: [self._in_reply(messages, gap)], label)

    def reply(
        self,
        chats: Sequence[Chat],
        *,
        tokens: int,
        temperature: float = 0,
        seed: int = 0,
        cache: bool = False,
        until: Enough | None = None,
    ) -> list[str]:
        sources = list(map(self._source, chats))
        self._check_lengths([*sources, (0,) * tokens], "A chat")
        write = partial(self._write, sources, tokens, temperature, seed)
        if cache and self.cache:
            return self.model.remembered("texts", write.args, write)
        return write()

    def _write(self, sources: list[Ids], tokens: int, temperature: float, seed: int) -> list[str]:
        model = self.model

        def write(part: slice) -> list[str]:
            generator = torch.Generator().manual_seed(seed + part.start)

            def draw(_: Tensor, logits: Tensor) -> Tensor:
                noise = torch.empty(logits.shape).exponential_(generator=generator).log()
                return logits - temperature * noise.to(logits.device)

            inputs = padded(sources[part], model.pad_id).inputs
            written = model.network.generate(
                **{name: value.to(model.device) for name, value in inputs.items()},
                max_new_tokens=tokens,
                do_sample=False,
                num_beams=1,
                logits_processor=[draw] if temperature else [],
            )
            return self.tokenizer.decode(written.tolist(), skip_special_tokens=True)

        return in_batches(write, len(sources), REPLIES_AT_ONCE, "Writing text")

    def _source(self, messages: Chat) -> Ids:
        return tuple(self.tokens.encode("\n\n".join(each.content for each in messages)))

    def _in_reply(self, messages: Chat, gap: Gap) -> Query:
        ids, own = gap_tokens(self.tokens, gap._replace(after=""))
        joined = (*self._source(messages), SEPARATOR, *ids[: own[-1]])
        return Query(joined, tuple(own), tuple(ids[at] for at in own))

    def _for_decoder(self, query: Query) -> Query:
        """A masked model's query, with one mask for each run of hidden tokens."""
        if SEPARATOR in query.ids or not query.positions:
            return query
        source: list[int] = []
        masks, mask = iter(self._sentinels), self.tokens.mask_id
        for hidden, run in groupby(query.ids, mask.__eq__):
            source += [next(masks, mask)] if hidden else run
        text = list(query.ids)
        for position, target in zip(query.positions, query.targets, strict=True):
            text[position] = target
        return query._replace(ids=(*source, SEPARATOR, *text[: max(query.positions)]))

    @cached_property
    def _sentinels(self) -> list[int]:
        vocabulary = self.tokenizer.get_vocab()
        names = takewhile(vocabulary.__contains__, map(SENTINEL.format, count()))
        return [vocabulary[name] for name in names]

    def _blank(self, text: str, word: str) -> list[Query]:
        before, _, after = text.partition(BLANK)
        space = before[len(before.rstrip()) :]
        gap = Gap(before.rstrip(), space + word, after.replace(BLANK, self.tokenizer.mask_token))
        return [gap_query(self.tokens, gap)]

    def _word_states(self, ids: Sequence[Ids], positions: Sequence[Sequence[int]]) -> Tensor:
        return self.model.states(ids, positions)

    def _check_lengths(self, sequences: Any, label: str) -> None:
        super()._check_lengths(chain.from_iterable(map(_halves, sequences)), label)
