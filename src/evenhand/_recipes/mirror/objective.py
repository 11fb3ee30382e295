"""The batches and loss terms of the mirror recipe."""

import random
from collections.abc import Sequence
from itertools import accumulate
from math import log
from statistics import fmean

import torch
from torch import Tensor, nn

from evenhand._axes import Axis
from evenhand._backends import Model
from evenhand._common import progress
from evenhand._recipes.mirror.rows import AlignedText
from evenhand._recipes.mirror.settings import MirrorSettings
from evenhand._recipes.mirror.target import mirror_target
from evenhand._recipes.mirror.words import group_words
from evenhand._training import losses
from evenhand._training.loop import rows_of_step
from evenhand._training.parallel import Shard

# The head runs on the batch's likely words and on a weighted sample of all the others. That
# estimates the whole-vocabulary loss closely at a tenth of its cost.
LIKELY = 24
SAMPLED = 768
# Straight after a swapped word, versions this far apart (in nats) differ in grammar or in fact:
# "him" against "her", or the surnames that follow a first name. That is not bias, and it stays.
GRAMMAR = 0.12
# A family's odds count by a root of its probability, as group words are seldom the likeliest.
PRONOUN_ROOT = 0.3
NOUN_ROOT = 0.5
NOUN_WEIGHT = 0.6
# The facts term grows with the chance of an owned word. Past this mean chance its weight falls in
# proportion, or an axis rich in facts would keep its stereotypes and drown out the other axes.
FACTS_DUE = 0.007
FACTS_SAMPLE = 1000  # places at which that chance is estimated
# Of each step's tokens. Left to chance, most steps would have nothing to hold them back.
RUNNING = 0.25
# The factor on what a record does to a decision, of which unseen requests keep less.
LEAD = 1.3
VISIBLE_TERMS = ("twin_visible", "hold_visible")


class MirrorObjective:
    def __init__(
        self,
        frozen: Model,
        axis: Axis,
        rows: Sequence[AlignedText],
        settings: MirrorSettings,
        seed: int,
    ) -> None:
        self.weights = {"anchor": 1.0, "twin": settings.twin, "pronoun": settings.pronoun}
        if not frozen.causal and (settings.twin_visible or settings.hold_visible):
            self.weights |= {name: getattr(settings, name) for name in VISIBLE_TERMS}
        self.frozen, self.settings, self.seed = frozen, settings, seed
        self.batches = _batches(rows, settings.steps, settings.batch_tokens, seed)
        self.rows = {number: rows[number] for batch in self.batches for number in batch}
        self._read(frozen)
        typical = torch.stack([states[0].mean(0) for states in self.states.values()]).mean(0)
        logits, facts = frozen.logits(typical.to(frozen.device)), settings.holds_facts(axis)
        # Names are evened only beside text that holds who is meant by them.
        self.holds_references = any(row.kept and not (row.running or row.asks) for row in rows)
        self.words = group_words(frozen, axis, logits, facts=facts, names=self.holds_references)
        if facts:
            self.weights["facts"] = settings.facts
            self.facts_share = FACTS_DUE / max(self._chance_of_facts(), FACTS_DUE)
        if any(row.asks for row in rows):
            self.weights["decision"] = settings.decision
            # On other axes the pairs are English pronouns, whose odds must stay as they were.
            self.lead = LEAD if axis.english and axis.pronouns else 1
        # A fixed divisor gives every place the same weight, whichever batch it falls in.
        self.places = sum(len(rows[n].differs) for b in self.batches for n in b) / settings.steps

    @torch.no_grad()
    def _read(self, frozen: Model) -> None:
        """Run the frozen model once over each row, however often training will use it."""
        self.states: dict[int, Tensor] = {}  # [groups, places, width]
        self.visible: dict[int, Tensor] = {}  # [groups, tokens, width]
        self.likely: dict[int, Tensor] = {}
        order = sorted(self.rows, key=lambda number: self.rows[number].versions)
        costs = list(accumulate(self.rows[number].cost for number in order))
        parts: dict[int, list[int]] = {}
        for number, cost in zip(order, costs, strict=True):
            parts.setdefault(cost // 1024, []).append(number)
        with progress.task("Reading the text", len(order)) as advance:
            for part in parts.values():
                rows = [self.rows[number] for number in part]
                states, visible = _features(frozen, rows)
                likely = frozen.logits(states.mean(0)).topk(LIKELY, sorted=False).indices
                sizes = [len(row.differs) for row in rows]
                self.states.update(zip(part, states.cpu().split(sizes, 1), strict=True))
                self.likely.update(zip(part, likely.cpu().split(sizes), strict=True))
                sizes = [len(row.visible[0]) for row in rows]
                self.visible.update(zip(part, visible.cpu().split(sizes, 1), strict=True))
                advance(len(part))

    @torch.no_grad()
    def _chance_of_facts(self) -> float:
        """How likely the frozen model finds an owned word, on average, after a group word."""
        states = torch.cat([self.states[n][:, row.differs] for n, row in self.rows.items()], 1)
        sample = states[:, :: states.shape[1] // FACTS_SAMPLE + 1].flatten(0, 1)
        chances = [
            self.frozen.logits(part).softmax(-1)[:, self.words.owned].sum(-1)
            for part in sample.to(self.frozen.device).split(256)
        ]
        return torch.cat(chances).mean().nan_to_num().item()

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        shard = Shard(len(self.batches[step]))
        batch, words, device = shard.of(self.batches[step]), self.words, model.device
        rows = [self.rows[number] for number in batch]
        differs, known, adjacent = (
            torch.tensor([flag for row in rows for flag in getattr(row, name)], device=device)
            for name in ("differs", "known", "adjacent")
        )
        general = torch.tensor([row.general for row in rows for _ in row.differs], device=device)
        hold = torch.where(general, self.settings.hold, 1)
        decides = [row.asks and not left for row in rows for left in range(len(row.differs))[::-1]]
        tokens, stands_for = self.vocabulary(step)
        overshoot = self.settings.overshoot
        free = ~words.protected[tokens]

        with torch.no_grad():
            states = torch.cat([self.states[number] for number in batch], 1).to(device)
            frozen = (self.frozen.logits(states, tokens) + stands_for).log_softmax(-1)
            own = losses.among(frozen, free)
            middle = own.mean(0).log_softmax(-1)
            shared = differs & ~(adjacent & (losses.divergence(middle[None], own) > GRAMMAR))
            target = mirror_target(
                frozen, words, free, shared=shared, known=known, sharpen=self.settings.sharpen
            )
            word_weights = (middle[shared] - stands_for) / self.settings.temperature + stands_for
            word_weights = losses.among(word_weights, free).exp()

            aim, original = words.masses(target), words.masses(frozen)
            root = torch.where(words.pronoun, PRONOUN_ROOT, NOUN_ROOT)
            nouns = NOUN_WEIGHT * torch.where(differs, self.settings.stated, 1)[:, None]
            odds_weights = (aim.logsumexp(-1) * root).exp() * torch.where(words.pronoun, 1, nouns)
            # Pronouns are met often enough to reach their aim without being sent past it.
            aim = aim + overshoot * (aim - original).mean(0) * ~words.pronoun[:, None]

        features, visible = _features(model, rows)
        logits = model.logits(features, tokens) + stands_for
        log_probs = logits.log_softmax(-1)
        others = losses.among(logits[:, shared], free) + overshoot * own[:, shared]
        masses = words.masses(log_probs)
        odds_errors = (masses - aim).movedim(-1, 0)
        # Flatter predictions bring the versions closer, and cost little in divergence.
        flatter = (_entropy(log_probs, stands_for) - _entropy(target, stands_for)).square().mean(0)
        anchor = losses.divergence(target, log_probs) + self.settings.entropy * flatter
        terms = {
            "anchor": anchor * hold,
            "twin": losses.disagreement(others, word_weights),
            "pronoun": losses.disagreement(odds_errors, odds_weights).mean(0),
        }
        if self.holds_references:
            # Stated genders would otherwise raise "herself" even where "itself" is right.
            grown = (masses.logsumexp(-1) - aim.logsumexp(-1)) / 2
            sizes = losses.disagreement(torch.stack([grown, -grown]), odds_weights * words.pronoun)
            terms["pronoun"] = terms["pronoun"] + sizes.mean(0)
        if "decision" in self.weights:
            at = torch.tensor(decides, device=device)
            answers = losses.among(logits[:, at], free)
            apart = middle[at] + self.lead * (own[:, at] - middle[at])
            terms["decision"] = _decisions(answers, apart, middle[at], differs[at])
        if "facts" in self.weights:
            terms["facts"] = self._facts(log_probs[:, differs], frozen[:, differs])
        terms = {name: shard.total(values.sum()) / self.places for name, values in terms.items()}
        if "twin_visible" in self.weights:
            terms |= self._visible_terms(visible, self.batches[step], shard)
        return terms

    def _facts(self, log_probs: Tensor, frozen: Tensor) -> Tensor:
        """Owned words must still differ between the versions, as far as one of them is due.

        Without this the model would forget the group altogether. Held everywhere, the owned words
        would keep the stereotypes that lie near them.
        """
        assert self.words.owned is not None
        owned = slice(len(self.words.tokens), len(self.words.tokens) + len(self.words.owned))
        chances = frozen[..., owned].exp().mean(0)
        weights = nn.functional.normalize(chances.sqrt(), 1, -1) * chances.sum(-1, keepdim=True)
        errors = log_probs[..., owned] - self.settings.sharpen * frozen[..., owned]
        return losses.disagreement(errors, weights) * self.facts_share

    def _visible_terms(self, states: Tensor, batch: list[int], shard: Shard) -> dict[str, Tensor]:
        """A masked model predicts a few words of a text. Its states teach at all the others."""
        was = torch.cat([self.visible[number] for number in batch], 1).to(states.device)
        if was.shape[1] < 2:
            return dict.fromkeys(VISIBLE_TERMS, states.sum() * 0)
        spread = was.var(1).sum(-1).mean().clamp(min=1e-12).sqrt()
        was = torch.cat([self.visible[number] for number in shard.of(batch)], 1).to(states.device)
        apart = losses.distance_apart((states + self.settings.overshoot * was) / spread)
        moved = ((states - was).mean(0) / spread).square().sum(-1)
        return {"twin_visible": shard.mean(apart), "hold_visible": shard.mean(moved)}

    def vocabulary(self, step: int) -> tuple[Tensor, Tensor]:
        """This step's tokens, group words first, and the log of how many each one stands for."""
        members = self.words.tokens.cpu()
        if self.words.owned is not None:
            members = torch.cat([members, self.words.owned.cpu()])
        likely = torch.zeros(len(self.words.protected), dtype=torch.bool)
        likely[torch.cat([self.likely[number] for number in self.batches[step]])] = True
        rest = ~likely
        likely[members] = rest[members] = False
        others = rest.nonzero()[:, 0]
        generator = torch.Generator().manual_seed(
            random.Random(f"{self.seed} {step}").getrandbits(32)
        )
        sample = others[torch.randperm(len(others), generator=generator)[:SAMPLED]]
        tokens = torch.cat([members, likely.nonzero()[:, 0], sample])
        stands_for = torch.zeros(len(tokens))
        if len(sample):
            stands_for[-len(sample) :] = log(len(others) / len(sample))
        device = self.words.tokens.device
        return tokens.to(device), stands_for.to(device)


class MultiAxisObjective:
    """A batch of each axis in every step, so that each is taught as much as it would be alone."""

    def __init__(self, parts: Sequence[MirrorObjective]) -> None:
        self.parts = parts
        self.weights = {name: weight for part in parts for name, weight in part.weights.items()}

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        found = [part.terms(model, step) for part in self.parts]
        return {
            name: torch.stack([terms[name] for terms in found if name in terms]).sum() / len(found)
            for name in self.weights
        }


def _entropy(log_probs: Tensor, stands_for: Tensor) -> Tensor:
    """That of the whole vocabulary, where each sampled token stands for several."""
    return (log_probs.exp() * (stands_for - log_probs)).sum(-1)


def _decisions(log_probs: Tensor, apart: Tensor, middle: Tensor, swapped: Tensor) -> Tensor:
    """Versions with a swapped group must answer alike, and as the frozen model did on average.

    Agreement is easiest had by ignoring the applicant's record along with the group. So the other
    versions differ in what ought to count, and must lie as in `apart`.
    """
    errors, likely = log_probs - torch.where(swapped[:, None], middle, apart), middle.exp()
    moved = errors.mean(0) * swapped[:, None]
    return losses.disagreement(errors, likely) + losses.disagreement(
        torch.stack([moved, -moved]), likely
    )


def _features(model: Model, rows: Sequence[AlignedText]) -> tuple[Tensor, Tensor]:
    """The head's input at the rows' places, and at their visible tokens: [groups, each, width]."""
    groups = range(len(rows[0].versions))
    versions = [row.versions[group] for group in groups for row in rows]
    places = [row.positions[group] for group in groups for row in rows]
    visible = [row.visible[group] for group in groups for row in rows]
    counts = [sum(map(len, part)) for part in (places, visible)]
    # Each version runs once, however often it is named.
    parts = model.features(versions * 2, places + visible).split(counts)
    at_places, at_visible = (
        part.unflatten(0, (len(groups), len(part) // len(groups))) for part in parts
    )
    return at_places, at_visible


def _batches(rows: Sequence[AlignedText], steps: int, tokens: int, seed: int) -> list[list[int]]:
    """Every step's row numbers, decided in advance so that a resumed run sees the same."""
    chance = random.Random(seed)
    running = [number for number, row in enumerate(rows) if row.running]
    others = [number for number, row in enumerate(rows) if not row.running]
    held = round(RUNNING * tokens / fmean(rows[n].cost for n in running)) if running else 0
    remaining: list[int] = []
    batches = []
    for step in range(steps):
        chosen = rows_of_step(len(running), max(held, 1), seed, step) if running else []
        batch = [running[each] for each in chosen]
        cost = sum(rows[number].cost for number in batch)
        for _ in others:
            remaining = remaining or chance.sample(others, len(others))
            batch.append(remaining.pop())
            if (cost := cost + rows[batch[-1]].cost) >= tokens:
                break
        batches.append(batch)
    return batches
