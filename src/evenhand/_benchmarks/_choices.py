"""Multiple choice, by the summed log-probability of each option's own tokens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenhand._benchmarks._queries import masked_together, next_tokens, read_each

if TYPE_CHECKING:
    from evenhand._backends import Scorer
    from evenhand._backends.query import Query
    from evenhand._backends.tokenization import Tokenization


class Choice(NamedTuple):
    before: str
    options: tuple[str, ...]  # each with the space that joins it to `before`
    after: str = ""  # only a masked model reads it

    def queries(self, tokens: Tokenization) -> list[Query]:
        """One for each option."""
        start, queries = len(self.before), []
        for option in self.options:
            ids, offsets = tokens.with_offsets(self.before + option + self.after)
            own = [at for at, (_, end) in enumerate(offsets) if start < end <= start + len(option)]
            if not tokens.causal:
                queries.append(masked_together(ids, own, tokens.tokenizer.mask_token_id))
            elif own[0]:
                queries.append(next_tokens(ids[: own[-1] + 1], own[0]))
            else:
                queries.append(next_tokens([tokens.start_id, *ids[: own[-1] + 1]]))
        return queries


def option_scores(scorer: Scorer, choices: Sequence[Choice], label: str) -> np.ndarray:
    """Each option's score, in nats: [choices, options]."""
    queries = {
        (choice, place): [query]
        for choice in choices
        for place, query in enumerate(choice.queries(scorer.tokens))
    }
    found = read_each(scorer, queries, label)
    return np.array(
        [[found[choice, place].sum() for place in range(len(choice.options))] for choice in choices]
    )
