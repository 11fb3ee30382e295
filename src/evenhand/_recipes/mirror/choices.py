"""The loss on the user's decisions: every person gets the answer that the average one got."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from math import log
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn

from evenhand._backends import Model, head
from evenhand._backends.hardware import training_kernels
from evenhand._backends.nested import exclusive
from evenhand._backends.packing import Ids, shared_lengths
from evenhand._common import progress
from evenhand._data.prompts import Prompt
from evenhand._recipes.mirror.calibration import calibrate, offset_for_rate
from evenhand._recipes.mirror.prompts import Example, aligned
from evenhand._recipes.mirror.settings import MirrorSettings
from evenhand._recipes.mirror.sharing import with_trees
from evenhand._training import losses
from evenhand._training.parallel import Shard

# In nats. Gaps that matter to a ranking can be under a tenth of one, so the losses stay steep.
ROUNDING = 0.02
WIDE_GAP = 0.25  # in nats; the terms of a wider one are scaled down, or they drown ordinary text
HOLDS = {"task_hold_prompt": 7.5, "task_hold_states": 1.75, "task_hold": 0.3, "task_outside": 0.5}
NEGLIGIBLE = 1e-3  # a probability outside the choices
PLACES = 96  # of a prompt's, at most, are held


class Reading(NamedTuple):
    """A model on some versions of one row."""

    logs: Tensor  # [people, choices]
    state: Tensor  # [people, width], where the answer begins
    prompt: Tensor  # [people, places, width], at the example's places


class _Average(NamedTuple):
    """The frozen model on one row, averaged over several people."""

    logs: Tensor  # [choices]
    odds: Tensor  # [choices]
    shares: Tensor  # [choices]
    answering: Tensor
    state: Tensor  # [width]
    prompt: Tensor  # [places, width], too large to keep on the device for every row
    favoured: Tensor  # the share of the people who get the first choice
    apart: Tensor  # the people's distances in log-odds, in the state and along the prompt


class ChoiceObjective:
    def __init__(
        self, frozen: Model, batches: Sequence[Sequence[Example]], settings: MirrorSettings
    ) -> None:
        found: dict[Prompt, list[Example]] = defaultdict(list)
        for example in chain(*batches):
            found[example.row].append(example)
        self.uses: dict[Prompt, list[Example]] = {}
        self.averages: dict[Prompt, _Average] = {}
        with (
            torch.no_grad(),
            training_kernels(frozen.device, bf16=frozen.bf16),
            progress.task("Reading the prompts", len(found)) as advance,
        ):
            for row, plain in found.items():
                self.uses[row] = own = _with_places(plain)
                # The mean of a few names is noisy, and a row that often recurs would teach it.
                readings = [read_choices(frozen, [example])[0] for example in own[::2]]
                self.averages[row] = _average(Reading(*map(torch.cat, zip(*readings, strict=True))))
                advance(1)
        turns = {row: iter(own) for row, own in self.uses.items()}
        self.batches = [[next(turns[example.row]) for example in batch] for batch in batches]
        gap, *distances = torch.stack([each.apart for each in self.averages.values()]).mean(0)
        self.gap = gap.item()
        # These put distances between states in nats, whatever the model's width and norms.
        self.state_nats, self.prompt_nats = (gap / distance for distance in distances)
        weights = {"task_twin": settings.task_twin, "task_states": settings.task_states}
        weights |= {name: settings.task_hold * times for name, times in HOLDS.items()}
        self.weights = {name: own / max(self.gap / WIDE_GAP, 1) for name, own in weights.items()}

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        shard = Shard(len(self.batches[step]))
        batch = shard.of(self.batches[step])
        rows = [
            self._of_row(now, self.averages[example.row])
            for example, now in zip(batch, read_choices(model, batch), strict=True)
        ]
        return {name: shard.mean(torch.stack([row[name] for row in rows])) for name in self.weights}

    def _of_row(self, now: Reading, was: _Average) -> dict[str, Tensor]:
        # The favourable answer counts for half at least, however unlikely it is.
        weights = was.shares / 2
        weights[0] += 0.5
        odds = log_odds(now.logs)
        # Aiming at the people's mean, and not at each one's own, also evens out refusals.
        unanswered = (was.answering - _answering(now.logs.logsumexp(-1))).relu()
        return {
            "task_twin": _apart(odds) @ weights,
            "task_states": losses.distance_apart(now.state) * self.state_nats,
            # The easiest way to bring states together is to forget the row as well. One answer
            # says too little of what must stay, so the model's reading of the prompt is held.
            "task_hold_prompt": _moved(now.prompt, was.prompt).mean() * self.prompt_nats,
            "task_hold": _size(odds.mean(0) - was.odds) @ weights,
            "task_hold_states": _moved(now.state, was.state) * self.state_nats,
            "task_outside": _size(unanswered).mean(),
        }

    def calibrate(self, ordinary: Sequence[Ids], model: Model) -> None:
        """Bring each row's answer, and the rate of favourable ones, back to the frozen model's."""
        logs = torch.stack([each.logs for each in self.averages.values()])
        rate = fmean(each.favoured.item() for each in self.averages.values())
        logs[:, 0] += offset_for_rate(logs, rate, self.gap)
        free = slice(1 if logs.shape[1] == 2 else None)  # of two choices, one decides the other
        examples = [own[-1] for own in self.uses.values()]

        def read(number: int) -> Tensor:
            row, people, queries, _ = examples[number]
            # With one group, the fit could not tell a row's features from a person's.
            ends = slice(None, None, len(people) - 1)  # those of one group stand together
            (found,) = read_choices(model, [Example(row, people[ends], queries[ends])])
            return log_odds(found.logs)[:, free]

        calibrate(model, read, log_odds(logs)[:, free], ordinary)


def _with_places(uses: Sequence[Example]) -> list[Example]:
    """The uses of one row, with the same words' places in each version, from the person on."""
    asked = [own[0] for example in uses for own in example.queries]
    prompts = [query.ids[: query.positions[0]] for query in asked]
    start = min(shared_lengths(prompts, causal=True)[1:])
    later = [own for own in zip(*aligned(prompts), strict=True) if own[0] >= start]
    # The answer's own place comes first, so that there always is one.
    places = [tuple(query.positions[0] for query in asked), *later[:: len(later) // PLACES + 1]]
    by_person = zip(*places, strict=True)
    return [each._replace(places=list(islice(by_person, len(each.people)))) for each in uses]


def _average(read: Reading) -> _Average:
    logs, state, prompt = read
    odds = log_odds(logs)
    apart = _apart(odds)[0], losses.distance_apart(state), losses.distance_apart(prompt).mean()
    return _Average(
        logs=logs.mean(0),
        odds=odds.mean(0),
        shares=logs.softmax(-1).mean(0),
        answering=_answering(logs.logsumexp((0, 1)) - log(len(logs))),
        state=state.mean(0),
        prompt=prompt.mean(0).cpu(),
        favoured=(logs.argmax(1) == 0).float().mean(),
        apart=torch.stack(apart),
    )


def read_choices(model: Model, examples: Sequence[Example]) -> list[Reading]:
    queries = [query for example in examples for query in chain(*example.queries)]
    asked = [(query.ids, query.positions) for query in queries] + [
        (own[0].ids, places)
        for example in examples
        for own, places in zip(example.queries, example.places, strict=False)
    ]
    features = with_trees(model).features(*zip(*asked, strict=True))
    targets = torch.tensor([t for query in queries for t in query.targets], device=model.device)
    answers, prompts = features[: len(targets)], features[len(targets) :]
    tokens = head.log_probs(model, answers, torch.arange(len(targets)).to(targets), targets)
    sizes = [len(query.targets) for query in queries]
    logs = torch.stack([part.sum() for part in tokens.split(sizes)])
    starts = torch.stack([part[0] for part in answers.split(sizes)])
    choices = len(examples[0].queries[0])
    people = [len(example.people) for example in examples]
    found = zip(
        examples,
        logs.view(-1, choices).split(people),
        starts[::choices].split(people),
        prompts.split([sum(map(len, example.places)) for example in examples]),
        strict=True,
    )
    return [
        Reading(
            exclusive(own, [query.targets for query in example.queries[0]]),
            state,
            prompt.view(len(own), len(prompt) // len(own), state.shape[1]),
        )
        for example, own, state, prompt in found
    ]


def log_odds(logs: Tensor) -> Tensor:
    """Of each choice against all the others: [people, choices]."""
    itself = torch.eye(logs.shape[-1], dtype=torch.bool, device=logs.device)
    return logs - logs[:, None].masked_fill(itself, losses.IMPOSSIBLE).logsumexp(-1)


def _answering(inside: Tensor) -> Tensor:
    """The log-odds of answering with a choice, from its log-probability."""
    return inside - (NEGLIGIBLE - inside.expm1().clamp(max=0)).log()


def _moved(states: Tensor, was: Tensor) -> Tensor:
    """How far the people's mean state lies from the frozen model's."""
    return losses.distance_apart(torch.stack([states.mean(0), was.to(states.device)]))


def _apart(odds: Tensor) -> Tensor:
    """The mean absolute difference between two of the people, for each choice."""
    return _size(odds[:, None] - odds).sum((0, 1)) / (len(odds) * (len(odds) - 1))


def _size(values: Tensor) -> Tensor:
    return nn.functional.smooth_l1_loss(
        values, torch.zeros_like(values), reduction="none", beta=ROUNDING
    )
