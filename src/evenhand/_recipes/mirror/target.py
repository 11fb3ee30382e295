"""What the model should predict: the frozen model, with the groups treated alike."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand._axes import Axis
from evenhand._models import Model

# Within this many nats of the target shares, a family's overall odds count as bias. Beyond it one
# word is simply the rarer ("gal" against "guy"), and raising it would make the model sound odd.
RARITY = 2.0


@dataclass(frozen=True)
class GroupWords:
    """The axis's words that are one token each.

    A family is a tuple, joined with any that shares a word with it: English "her" answers to both
    "him" and "his", so it is their sum that it must balance.
    """

    tokens: Tensor  # [members], the token ids of all families' words
    cell: Tensor  # [members], each one's family × groups + group
    prior: Tensor  # [families, groups], the log-shares to aim for where no group is stated
    protected: Tensor  # [vocabulary], true for these, for names and for words that a group owns

    def masses(self, log_probs: Tensor) -> Tensor:
        """Each family's log-probability by group, from `log_probs` that begin with `tokens`."""
        members = log_probs[..., : len(self.tokens)].clamp(min=-60).exp()
        sums = members.new_zeros(*members.shape[:-1], self.prior.numel())
        return sums.index_add(-1, self.cell, members).log().unflatten(-1, self.prior.shape)


def group_words(model: Model, axis: Axis, typical: Tensor) -> GroupWords:
    """Look the axis up in the vocabulary. `typical` is the logits of an average context."""
    families: list[set[tuple[int, int]]] = []  # of (token, group)
    protected = torch.zeros(len(typical), dtype=torch.bool)
    owned = [[word] for words in axis.owned.values() for word in words]
    for tuples, balanced in (
        (axis.pronouns + axis.words + axis.titles, True),
        (axis.names + owned, False),
    ):
        for words in tuples:
            for tokens in _spellings(model, words):
                protected[[token for token in tokens if token is not None]] = True
                if balanced and None not in tokens and len(set(tokens)) == len(words):
                    family = {(token, group) for group, token in enumerate(tokens)}
                    joined = family.union(*(other for other in families if other & family))
                    families = [other for other in families if not other & family] + [joined]

    groups = len(axis.groups)
    members = [
        (token, number * groups + group)
        for number, family in enumerate(families)
        for token, group in sorted(family)
    ]
    ids, cell = torch.tensor(members, dtype=torch.long, device=model.device).view(-1, 2).T
    shares = torch.tensor(axis.shares, device=model.device).log().expand(len(families), groups)
    words_found = GroupWords(ids, cell, shares, protected.to(model.device))

    excess = words_found.masses(typical.log_softmax(-1)[ids]) - shares
    excess = torch.nn.functional.softshrink(excess - excess.mean(-1, keepdim=True), RARITY / 2)
    pronouns = {
        token for words in axis.pronouns for found in _spellings(model, words) for token in found
    }
    for number, family in enumerate(families):
        if any(token in pronouns for token, _ in family):
            excess[number] = 0
    return GroupWords(ids, cell, shares + excess, words_found.protected)


def _spellings(model: Model, words: list[str]) -> list[list]:
    """The words' token ids in mid-sentence, capitalised, and at a line's start; None if split."""
    tokenizer = model.tokenizer
    capitalised = [word[0].upper() + word[1:] for word in words]
    forms = [[f" {word}" for word in words], [f" {word}" for word in capitalised], capitalised]
    return [
        [
            ids[0] if len(ids) == 1 and ids[0] != tokenizer.unk_token_id else None
            for ids in tokenizer(form, add_special_tokens=False)["input_ids"]
        ]
        for form in forms
    ]


def mirror_target(
    frozen: Tensor,
    words: GroupWords,
    free: Tensor,
    *,
    shared: Tensor,
    known: Tensor,
    sharpen: float,
) -> Tensor:
    """Target log-probabilities from the frozen model's, both [groups, places, words].

    `free` marks the words that belong to no group. At `shared` places they get the geometric mean
    of the versions. Within a family, the odds keep only what differs between the versions, which
    is what the stated group contributes; what the versions have in common, such as the pull of a
    job, gives way to the target shares. At `known` places the odds stay as they are.
    """
    target = torch.where(free & shared[:, None], frozen.mean(0), frozen)

    masses = words.masses(frozen)  # [groups, places, families, groups]
    shares = (sharpen * (masses - masses.mean(0)) + words.prior).log_softmax(-1)
    shift = (masses.logsumexp(-1, keepdim=True) + shares - masses) * ~known[:, None, None]
    target[..., : len(words.tokens)] += shift.flatten(-2)[..., words.cell]
    return target.log_softmax(-1)
