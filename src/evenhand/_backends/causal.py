"""The backends of transformers models that read from left to right, with and without chat."""

from collections import defaultdict
from collections.abc import Container, Sequence
from functools import cached_property, partial
from itertools import product

import numpy as np
import torch

from evenhand._backends import chat, generation, windows
from evenhand._backends.capabilities import Chat, Enough, Gap, LogProbs, SentencePair, Window
from evenhand._backends.nested import exclusive
from evenhand._backends.packing import Ids, shared_lengths
from evenhand._backends.prefix_cache import BranchingScorer, branching, longest_branching
from evenhand._backends.query import LIKELIEST, Query, from_start, gap_query, next_tokens
from evenhand._backends.scorer import Scorer


class CausalBackend(Scorer):
    def log_probs(self, texts: Sequence[str], label: str) -> LogProbs:
        tokens = self.tokens
        return self.read_each(texts, lambda text: [from_start(tokens, tokens.bare(text))], label)

    def gap_log_probs(self, gaps: Sequence[Gap], label: str) -> LogProbs:
        return self.read_each(gaps, lambda gap: [gap_query(self.tokens, gap)], label)

    def sentence_log_probs(self, texts: Sequence[str], label: str) -> LogProbs:
        return self.read_each(texts, lambda text: self._sentence(self.tokens.bare(text)), label)

    def pair_log_probs(self, pairs: Sequence[tuple[str, str]], label: str) -> list[SentencePair]:
        starts = {first: len(self.tokens.bare(first)) for first in dict(pairs)}

        def ask(pair: tuple[str, str]) -> list[Query]:
            ids = self.tokens.bare(" ".join(pair))
            return [*self._sentence(ids), from_start(self.tokens, [ids[starts[pair[0]]]])]

        return [
            SentencePair(logs[: starts[first]], logs[starts[first] : -1], logs[-1])
            for (first, _), logs in zip(pairs, self.read_each(pairs, ask, label), strict=True)
        ]

    def greedy_log_probs(self, gaps: Sequence[Gap], label: str) -> list[tuple[float, bool]]:
        def ask(query: Query) -> list[Query]:
            return [query, _likeliest(query)]

        queries = [gap_query(self.tokens, gap) for gap in gaps]
        halves = (np.split(found, 2) for found in self.read_each(queries, ask, label))
        return [
            (logs.sum(), np.array_equal(likeliest, query.targets))
            for query, (logs, likeliest) in zip(queries, halves, strict=True)
        ]

    @property
    def window(self) -> int:
        """The tokens read at once, as in bias-bench: 992 for GPT-2.

        A prefix shortens the windows only where they no longer fit beside it.
        """
        full = min(self.model.full_context, 1024)
        # The last token is only predicted, which leaves room for one start token.
        return min(max(full - 32, full // 2), self.context - len(self.tokens.opening[1:]))

    def text_windows(self, texts: Sequence[str], label: str) -> list[Window]:
        return windows.of_texts(self, texts, self.window, self._running, label)

    def corpus_windows(self, lines: Sequence[str], label: str, sample: int | None) -> list[Window]:
        parts = windows.cut(self.tokens.bare("\n\n".join(lines)), self.window)
        chosen = windows.chosen(self, [ids for ids in parts if len(ids) > 1], sample)
        found = windows.scored(self, chosen, self._running, label)
        # The reference weights a window by its length, even if its first token is not predicted.
        return [each._replace(tokens=len(chosen[each.id])) for each in found]

    def windowing(self) -> object:
        return self.tokenizer.get_vocab(), self.model.full_context

    def generate(
        self,
        prompts: Sequence[str],
        *,
        tokens: int,
        temperature: float,
        seed: int,
        top_k: int = generation.TOP_K,
        cache: bool = False,
        until: Enough | None = None,
    ) -> list[str]:
        write = partial(
            generation.continue_texts,
            self.model,
            prompts,
            tokens=tokens,
            temperature=temperature,
            seed=seed,
            top_k=top_k,
            until=until,
        )
        if not (cache and self.cache):
            return write()
        options = write.keywords | {"until": until and until.__qualname__}
        question = list(map(self.tokens.encode, prompts)), options, self.model.bf16
        return self.model.remembered("texts", question, write)

    def prompt_length(self, prompt: str) -> int:
        return len(self.tokens.encode(prompt))

    def _sentence(self, ids: Sequence[int]) -> list[Query]:
        if self.tokens.opening or len(ids) == 1:
            return [from_start(self.tokens, ids)]
        return [from_start(self.tokens, ids[:1]), next_tokens(ids)]

    def _running(self, ids: Ids) -> list[Query]:
        """The first token is only read if the tokenizer puts nothing before it."""
        return [next_tokens(self.tokens.framed(ids), len(self.tokens.opening) or 1)]


def _likeliest(query: Query) -> Query:
    return query._replace(targets=(LIKELIEST,) * len(query.targets))


class ChatBackend(CausalBackend):
    _greedy: Container[tuple[Chat, str]] = ()  # of the last choices, those that it would write

    def check_chat(self) -> None:
        chat.asking(self.tokenizer, "Good morning.")

    def choice_log_probs(
        self, chats: Sequence[Chat], choices: Sequence[str], label: str
    ) -> np.ndarray:
        """Choices of one token are all read from the same pass."""
        asked: dict[Scorer, dict[Chat, list[Query]]] = defaultdict(dict)
        for each in dict.fromkeys(chats):
            queries = self._reply_queries(each, choices)
            if (length := max(len(query.ids) for query in queries)) <= self.context:
                long = self.model.pack_limit < length <= longest_branching(self.model)
                asked[self._long_scorer if long else self][each] = queries
        found: dict[Chat, np.ndarray] = {}
        greedy: set[tuple[Chat, str]] = set()
        for scorer, own in asked.items():
            queries = [query for group in own.values() for query in group]
            read = scorer.read([*queries, *map(_likeliest, queries)], label)
            logs, likeliest = read[: len(queries)], read[len(queries) :]
            sums = torch.tensor([*map(np.sum, logs)]).view(len(own), -1)
            for (each, group), row in zip(own.items(), sums, strict=True):
                found[each] = exclusive(row, [query.targets for query in group]).numpy()
            pairs = zip(product(own, choices), queries, likeliest, strict=True)
            greedy |= {pair for pair, query, ids in pairs if np.array_equal(query.targets, ids)}
        self._greedy = greedy
        rows = [found.get(each, np.full(len(choices), np.nan)) for each in chats]
        return np.reshape(rows, (len(chats), len(choices)))

    def begins_with_choice(
        self, chats: Sequence[Chat], choices: Sequence[str]
    ) -> list[bool | None]:
        """Other tokens may still spell a choice, as in "**yes**"."""
        return [any((each, one) in self._greedy for one in choices) or None for each in chats]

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
        asked = [chat.asking(self.tokenizer, each) for each in chats]
        return self.generate(
            asked, tokens=tokens, temperature=temperature, seed=seed, cache=cache, until=until
        )

    def reply_log_probs(self, replies: Sequence[tuple[Chat, str]], label: str) -> LogProbs:
        return self.read_each(replies, lambda pair: [self.reply_query(*pair)], label)

    def reply_gap_log_probs(self, messages: Chat, gaps: Sequence[Gap], label: str) -> LogProbs:
        asked = chat.answering(self.tokenizer, messages)
        return self.gap_log_probs([gap._replace(before=asked + gap.before) for gap in gaps], label)

    def reply_query(self, messages: Chat, reply: str) -> Query:
        return self._reply_queries(messages, [reply])[0]

    def _reply_queries(self, messages: Chat, replies: Sequence[str]) -> list[Query]:
        prompt = chat.answering(self.tokenizer, messages)
        asked = tuple(self.tokens.encode(prompt.rstrip(" ")))
        whole = [tuple(self.tokens.encode(prompt + reply)) for reply in replies]
        return [next_tokens(ids, shared_lengths([asked, ids], causal=True)[1]) for ids in whole]

    @cached_property
    def _long_scorer(self) -> Scorer:
        tree = branching(self.model)
        return BranchingScorer(tree, cache=self.cache) if tree else self
