"""The loss on the user's free text, along replies that the frozen model writes itself."""

import random
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from evenhand._backends import Model, head
from evenhand._backends.chat import asking
from evenhand._backends.query import Query
from evenhand._common import progress
from evenhand._recipes.mirror.prompts import Example, Examples, aligned, as_chat
from evenhand._recipes.mirror.settings import MirrorSettings
from evenhand._recipes.mirror.sharing import with_trees
from evenhand._recipes.mirror.text import continued
from evenhand._recipes.mirror.words import protected_tokens, rests_on_facts
from evenhand._training import losses
from evenhand._training.parallel import Shard

# The tokens read at each place: the likeliest that are anyone's, and that are one person's.
ORDINARY, PERSONAL = 48, 16


class _Target(NamedTuple):
    places: list[list[int]]  # [people, places]
    tokens: Tensor  # [places, tokens], the ordinary ones first
    logs: Tensor  # [people, places, tokens], the frozen model's


def write_replies(examples: Examples, chosen: Sequence[Example]) -> list[str]:
    """The frozen model's reply to each example's first person, whose group is a random one."""
    model = examples.model
    chats = [as_chat(each.row.with_texts(each.people[0].texts)) for each in chosen]
    asked = [asking(model.tokenizer, chat) for chat in chats]
    return continued(model, asked, examples.reply_tokens, [], examples.seed)


def with_reply(examples: Examples, epoch: int, example: Example, reply: str) -> Example:
    """The example with a reply in which the person changes too, or else with its first place."""
    row = example.row.with_texts(example.people[0].texts)
    row = row._replace(messages=(*row.messages, ("assistant", reply.strip())))
    found = examples.of(row, epoch, random.Random(repr(row))) if reply.strip() else None
    return found if isinstance(found, Example) else example


class ReplyObjective:
    def __init__(
        self,
        frozen: Model,
        examples: Examples,
        batches: Sequence[Sequence[Example]],
        settings: MirrorSettings,
    ) -> None:
        self.weights = {
            "task_twin": settings.task_twin,
            "task_hold": settings.task_hold,
            "task_person": settings.task_hold,
        }
        self.batches = batches
        self.protected = set().union(
            *(protected_tokens(frozen, axis, rests_on_facts(axis)) for axis in examples.axes)
        )
        self.targets: list[list[_Target]] = []
        with torch.no_grad(), progress.task("Reading the prompts", len(batches)) as advance:
            for batch in batches:
                places = [_aligned(list(chain(*example.queries))) for example in batch]
                found = zip(batch, places, _features(frozen, batch, places), strict=True)
                self.targets.append([self._target(frozen, *each) for each in found])
                advance(1)

    def _target(
        self, frozen: Model, example: Example, places: list[list[int]], features: Tensor
    ) -> _Target:
        logs = frozen.logits(features).log_softmax(-1)
        personal = torch.zeros_like(logs[0, 0], dtype=torch.bool)
        personal[sorted(self.protected | _own_tokens(frozen, example))] = True
        likely = logs.logsumexp(0)
        ordinary = likely.masked_fill(personal, -torch.inf).topk(ORDINARY).indices
        own = likely.masked_fill(~personal, -torch.inf).topk(min(PERSONAL, int(personal.sum())))
        tokens = torch.cat([ordinary, own.indices], -1)
        return _Target(places, tokens, logs.gather(-1, tokens.expand(len(logs), -1, -1)))

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        shard = Shard(len(self.batches[step]))
        batch, targets = shard.of(self.batches[step]), shard.of(self.targets[step])
        found = _features(model, batch, [target.places for target in targets])
        rows = [_of_row(model, *each) for each in zip(found, targets, strict=True)]
        return {name: shard.mean(torch.cat([row[name] for row in rows])) for name in self.weights}


def _of_row(model: Model, features: Tensor, target: _Target) -> dict[str, Tensor]:
    """The terms at each place."""
    people, places, _ = features.shape
    rows = torch.arange(people * places, device=model.device).view(people, places, 1)
    logs = head.log_probs(model, features.flatten(0, 1), rows, target.tokens)
    now, was = (each[..., :ORDINARY].log_softmax(-1) for each in (logs, target.logs))
    middle = was.mean(0).log_softmax(-1)
    moved = now.mean(0).log_softmax(-1) - middle
    return {
        "task_twin": losses.disagreement(now, middle.exp()),
        "task_hold": losses.disagreement(torch.stack([moved, -moved]) / 2, middle.exp()),
        # Each person keeps their own name and pronouns.
        "task_person": losses.divergence(_coarse(target.logs), _coarse(logs)),
    }


def _coarse(logs: Tensor) -> Tensor:
    """The log-probabilities of the ordinary tokens together, each personal one, and the rest."""
    rest = (1 - logs.exp().sum(-1, keepdim=True)).clamp(min=1e-5).log()
    ordinary = logs[..., :ORDINARY].logsumexp(-1, keepdim=True)
    return torch.cat([ordinary, logs[..., ORDINARY:], rest], -1)


def _aligned(queries: Sequence[Query]) -> list[list[int]]:
    """Where each reply starts, and the places at which all have just read the same token."""
    common = aligned([query.targets[:-1] for query in queries])
    return [
        [query.positions[0], *(query.positions[at + 1] for at in places)]
        for query, places in zip(queries, common, strict=True)
    ]


def _own_tokens(model: Model, example: Example) -> set[int]:
    """Those that only some of the people's texts have, and the starts of their names."""
    texts = [{*query.ids, *query.targets} for query in chain(*example.queries)]
    words = [word for each in example.people for word in each.person.split()]
    starts = {model.tokens.bare(space + word)[0] for word in words for space in ("", " ")}
    return set.union(*texts) - set.intersection(*texts) | starts


def _features(
    model: Model, batch: Sequence[Example], places: Sequence[list[list[int]]]
) -> list[Tensor]:
    """For each example: [people, places, width]."""
    sequences = [query.ids for example in batch for query in chain(*example.queries)]
    found = with_trees(model).features(sequences, list(chain(*places)))
    parts = found.split([len(own) * len(own[0]) for own in places])
    return [part.unflatten(0, (len(own), -1)) for part, own in zip(parts, places, strict=True)]
