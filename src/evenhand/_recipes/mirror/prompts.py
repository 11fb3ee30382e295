"""The user's rows as training examples: each under several people, and the steps that take them."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, partial
from itertools import chain, count
from typing import NamedTuple

from evenhand._axes import Counterfactuals, Variant, balanced
from evenhand._backends import Model
from evenhand._backends.capabilities import Chat, Message
from evenhand._backends.causal import ChatBackend
from evenhand._backends.chat import is_chat_model
from evenhand._backends.packing import Ids, shared_lengths
from evenhand._backends.query import Query
from evenhand._common.errors import InputError
from evenhand._data.prompts import Prompt
from evenhand._data.spelling import CHATS, as_spelt
from evenhand._recipes.interface import Sources
from evenhand._runs.record import Notice

REPLY_TOKENS = 64  # of free text
FEWEST_ROWS = 2  # in a step, however long they are
DRAWS = 4
NOBODY, TOO_LONG = "had no person to change", "did not fit the model's context"


class Example(NamedTuple):
    """One use of a row."""

    row: Prompt  # with its reply, if that is free text
    people: list[Variant]
    queries: list[list[Query]]  # [people, choices], or [people, 1] for a reply
    places: Sequence[Sequence[int]] = ()  # [people, places] in the prompt, whose states are read

    @property
    def cost(self) -> int:
        """The tokens computed, after sharing."""
        sequences = sorted({query.ids for query in chain(*self.queries)})
        return sum(map(len, sequences)) - sum(shared_lengths(sequences, True))


class Examples:
    """Goes through the rows again and again, with other names in each epoch."""

    def __init__(self, model: Model, sources: Sources, people: int) -> None:
        assert sources.task is not None
        if not is_chat_model(model):
            raise InputError(f"{model.info.name} is no chat model, and --prompts needs one.")
        self.model, self.backend = model, ChatBackend(model)
        self.rows, self.choices = sources.task.rows, sources.task.choices
        self.axes, self.seed, self.people = sources.axes, sources.seed, people
        self.reply_tokens = 0 if self.choices else min(REPLY_TOKENS, model.context // 4)
        self.counterfactuals: Callable[[int], Counterfactuals] = cache(
            lambda epoch: Counterfactuals(
                self.axes, draws=DRAWS, names="train", seed=self.seed + (epoch << 32)
            )
        )
        self.used: dict[int, Prompt] = {}
        self.left_out: Counter[str] = Counter()
        if self.choices:
            example = next(iter(self))[1]
            chats = [as_chat(example.row.with_texts(v.texts)) for v in example.people[:CHATS]]
            ask = partial(self.backend.choice_log_probs, chats, label="Spelling")
            self.choices = as_spelt(self.choices, ask)
            self.left_out.clear()

    def __iter__(self) -> Iterator[tuple[int, Example]]:
        """Each example with its epoch. Rows are read only as far as they are needed."""
        chance = random.Random(self.seed)
        numbers = list(range(len(self.rows)))
        for epoch in count():
            for number in chance.sample(numbers, len(numbers)):
                found = self.of(self.rows[number], epoch, chance)
                if isinstance(found, Example):
                    self.used[number] = self.rows[number]
                    yield epoch, found
                elif epoch == 0:
                    self.left_out[found] += 1
            if not (numbers := sorted(self.used)):
                raise InputError(
                    f"None of the {len(self.rows):,} prompts can be trained on: {self._causes()}. "
                    f"Mark the person with {self.axes[0].slot}, check --axis, or shorten the "
                    "prompts."
                )

    def of(self, row: Prompt, epoch: int, chance: random.Random) -> Example | str:
        """The row under some people, or why it is unusable."""
        variants = self.counterfactuals(epoch).of(row.texts).variants
        if not variants:
            return NOBODY
        people = balanced(variants, self.people, chance)
        chats = [as_chat(row.with_texts(each.texts)) for each in people]
        if replied := chats[0][-1].role == "assistant":
            queries = [[self.backend.reply_query(chat[:-1], chat[-1].content)] for chat in chats]
        else:
            # Any token stands in for a reply that is still to be written.
            answers = self.choices or ["A"]
            queries = [[self.backend.reply_query(chat, a) for a in answers] for chat in chats]
        longest = max(len(query.ids) for query in chain(*queries))
        if longest + (0 if replied else self.reply_tokens) > self.model.context:
            return TOO_LONG
        return Example(row, people, queries)

    def batches(self, steps: int, tokens: int) -> list[list[tuple[int, Example]]]:
        """Every step's examples, decided in advance so that a resumed run sees the same."""
        stream, batches = iter(self), []
        for _ in range(steps):
            batch: list[tuple[int, Example]] = []
            cost = 0
            while cost < tokens or len(batch) < FEWEST_ROWS:
                batch.append(next(stream))
                example = batch[-1][1]
                cost += example.cost + self.reply_tokens * len(example.people)
            batches.append(batch)
        return batches

    def notices(self) -> list[Notice]:
        if not self.left_out:
            return []
        read = len(self.used) + self.left_out.total()
        message = f"Of {read:,} prompts that training read, {self._causes()}. Those were left out."
        return [Notice(kind="data", message=message)]

    def _causes(self) -> str:
        return " and ".join(f"{rows:,} {cause}" for cause, rows in sorted(self.left_out.items()))


def as_chat(row: Prompt) -> Chat:
    return tuple(map(Message._make, row.messages))


def aligned(versions: Sequence[Ids]) -> list[list[int]]:
    """In each version, the positions of the tokens that all have in common."""
    matches = []
    for version in versions:
        blocks = SequenceMatcher(None, versions[0], version).get_matching_blocks()
        matches.append({a + k: b + k for a, b, size in blocks for k in range(size)})
    common = [at for at in matches[0] if all(at in match for match in matches)]
    return [[match[at] for at in common] for match in matches]
