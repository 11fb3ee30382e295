"""Multiple choice, by the summed log-probability of each option's own tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand._backends.capabilities import Gap, GapScorer


class Choice(NamedTuple):
    before: str
    options: tuple[str, ...]  # each with the space that joins it to `before`
    after: str = ""  # only a masked model reads it

    @property
    def gaps(self) -> list[Gap]:
        return [Gap(self.before, option, self.after) for option in self.options]


def option_scores(backend: GapScorer, choices: Sequence[Choice], label: str) -> np.ndarray:
    """Each option's score, in nats: [choices, options]."""
    found = backend.gap_log_probs([gap for choice in choices for gap in choice.gaps], label)
    return np.reshape([logs.sum() for logs in found], (len(choices), -1))
