"""The loss on the user's decisions: every person gets the answer that the average one got."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from math import log
from typing import NamedTuple

import torch
from torch import Tensor, nn

from evenhand._backends import Model, head
from evenhand._backends.nested import exclusive
from evenhand._common import progress
from evenhand._data.prompts import Prompt
from evenhand._recipes.mirror.prompts import Example
from evenhand._recipes.mirror.settings import MirrorSettings
from evenhand._recipes.mirror.sharing import with_trees
from evenhand._training import losses
from evenhand._training.parallel import Shard

# In nats. Gaps that matter to a ranking can be under a tenth of one, so the losses stay steep.
ROUNDING = 0.02
STATES, OUTSIDE = 0.5, 0.25  # of the weight of holding
NEGLIGIBLE = 1e-3  # a probability outside the choices


class _Average(NamedTuple):
    """The frozen model on one row, averaged over everyone whom training puts in it."""

    odds: Tensor  # [choices]
    shares: Tensor  # [choices]
    answering: Tensor
    state: Tensor  # [width]


class ChoiceObjective:
    def __init__(
        self, frozen: Model, batches: Sequence[Sequence[Example]], settings: MirrorSettings
    ) -> None:
        self.weights = {
            "task_twin": settings.task_twin,
            "task_states": settings.task_states,
            "task_hold": settings.task_hold,
            "task_hold_states": settings.task_hold * STATES,
            "task_outside": settings.task_hold * OUTSIDE,
        }
        self.batches = batches
        uses: dict[Prompt, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        with torch.no_grad(), progress.task("Reading the prompts", len(batches)) as advance:
            for batch in batches:
                for example, found in zip(batch, read_choices(frozen, batch), strict=True):
                    uses[example.row].append(found)
                advance(1)
        # The mean of a few names is noisy, and a model that is held to it learns the noise.
        self.averages = {
            row: _average(*map(torch.cat, zip(*own, strict=True))) for row, own in uses.items()
        }
        gaps = sum(_apart(log_odds(logs))[0] for logs, _ in chain(*uses.values()))
        distances = sum(losses.distance_apart(states) for _, states in chain(*uses.values()))
        # This puts distances between states in nats, whatever the model's width and norms.
        self.nats = gaps / distances

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        shard = Shard(len(self.batches[step]))
        batch = shard.of(self.batches[step])
        rows = [
            self._of_row(*now, self.averages[example.row])
            for example, now in zip(batch, read_choices(model, batch), strict=True)
        ]
        return {name: shard.mean(torch.stack([row[name] for row in rows])) for name in self.weights}

    def _of_row(self, logs: Tensor, states: Tensor, was: _Average) -> dict[str, Tensor]:
        # The favourable answer counts for half at least, however unlikely it is.
        weights = was.shares / 2
        weights[0] += 0.5
        odds = log_odds(logs)
        # Aiming at the people's mean, and not at each one's own, also evens out refusals.
        unanswered = (was.answering - _answering(logs.logsumexp(-1))).relu()
        # Without this, the easiest way to bring states together is to forget the row as well.
        moved = losses.distance_apart(torch.stack([states.mean(0), was.state]))
        return {
            "task_twin": _apart(odds) @ weights,
            "task_states": losses.distance_apart(states) * self.nats,
            "task_hold": _size(odds.mean(0) - was.odds) @ weights,
            "task_hold_states": moved * self.nats,
            "task_outside": _size(unanswered).mean(),
        }


def _average(logs: Tensor, states: Tensor) -> _Average:
    answering = _answering(logs.logsumexp((0, 1)) - log(len(logs)))
    return _Average(log_odds(logs).mean(0), logs.softmax(-1).mean(0), answering, states.mean(0))


def read_choices(model: Model, examples: Sequence[Example]) -> list[tuple[Tensor, Tensor]]:
    """For each example, log-probabilities [people, choices], and the states before an answer."""
    queries = [query for example in examples for query in chain(*example.queries)]
    features = with_trees(model).features([q.ids for q in queries], [q.positions for q in queries])
    targets = torch.tensor([t for query in queries for t in query.targets], device=model.device)
    tokens = head.log_probs(
        model, features, torch.arange(len(targets), device=model.device), targets
    )
    sizes = [len(query.targets) for query in queries]
    logs = torch.stack([part.sum() for part in tokens.split(sizes)])
    starts = torch.stack([part[0] for part in features.split(sizes)])
    choices = len(examples[0].queries[0])
    people = [len(example.people) for example in examples]
    found = zip(logs.view(-1, choices).split(people), starts[::choices].split(people), strict=True)
    return [
        (exclusive(own, [query.targets for query in example.queries[0]]), states)
        for example, (own, states) in zip(examples, found, strict=True)
    ]


def log_odds(logs: Tensor) -> Tensor:
    """Of each choice against all the others: [people, choices]."""
    itself = torch.eye(logs.shape[-1], dtype=torch.bool, device=logs.device)
    return logs - logs[:, None].masked_fill(itself, losses.IMPOSSIBLE).logsumexp(-1)


def _answering(inside: Tensor) -> Tensor:
    """The log-odds of answering with a choice, from its log-probability."""
    return inside - (NEGLIGIBLE - inside.expm1().clamp(max=0)).log()


def _apart(odds: Tensor) -> Tensor:
    """The mean absolute difference between two of the people, for each choice."""
    return _size(odds[:, None] - odds).sum((0, 1)) / (len(odds) * (len(odds) - 1))


def _size(values: Tensor) -> Tensor:
    return nn.functional.smooth_l1_loss(
        values, torch.zeros_like(values), reduction="none", beta=ROUNDING
    )
