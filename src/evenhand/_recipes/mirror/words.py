"""An axis's words as a model's tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from evenhand._axes import Axis
from evenhand._axes.english import EN
from evenhand._axes.lexicon import GENDERS, key, lexicon
from evenhand._backends import Model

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
    pronoun: Tensor  # [families]
    protected: Tensor  # [vocabulary], true for these, for names and for words that a group owns
    owned: Tensor | None = None  # the first tokens of the last, where facts are held

    def masses(self, log_probs: Tensor) -> Tensor:
        """Each family's log-probability by group, from `log_probs` that begin with `tokens`."""
        members = log_probs[..., : len(self.tokens)].clamp(min=-60).exp()
        sums = members.new_zeros(*members.shape[:-1], self.prior.numel())
        return sums.index_add(-1, self.cell, members).log().unflatten(-1, self.prior.shape)


def rests_on_facts(axis: Axis) -> bool:
    """Whether a group shows in the words that it owns, as a religion does, and not in pronouns."""
    return bool(axis.owned) and not axis.pronouns


def casts(model: Model, axis: Axis) -> bool:
    """Whether the model writes first names that show the axis's groups."""
    return model.causal and axis.english and tuple(axis.groups) == GENDERS


def group_words(
    model: Model, axis: Axis, typical: Tensor, *, facts: bool = False, names: bool = False
) -> GroupWords:
    """Look the axis up in the vocabulary. `typical` is the logits of an average context.

    With `names`, all first names are one more family.
    """
    groups, device = len(axis.groups), model.device
    families: list[set[tuple[int, int]]] = []  # of (token, group)
    # The nouns of singular "they" are ordinary ones, and "person" need not be as rare as "man".
    nouns = [] if axis.singular_they else axis.words
    for tokens in _spellings(model, axis.pronouns + nouns + axis.titles):
        if len(set(tokens.values())) == groups:
            family = {(token, group) for group, token in tokens.items()}
            joined = family.union(*(other for other in families if other & family))
            families = [other for other in families if not other & family] + [joined]
    named = (first_names(model, axis) if names else set()) - set().union(*families)
    if len({group for _, group in named}) == groups:
        families.append(named)
    members = [
        (token, number * groups + group)
        for number, family in enumerate(families)
        for token, group in sorted(family)
    ]
    ids, cell = torch.tensor(members, dtype=torch.long, device=device).view(-1, 2).T
    pronouns = _tokens(model, axis.pronouns)
    pronoun = [any(token in pronouns for token, _ in family) for family in families]
    protected = torch.zeros_like(typical, dtype=torch.bool)
    protected[sorted(protected_tokens(model, axis, facts))] = True
    if names and casts(model, axis):
        # Most names take several tokens or are words too. They are not evened, but if the groups
        # had to agree on them, the model would learn to name a woman as it names a man.
        protected[sorted(_name_openings(model))] = True
    shares = torch.tensor(axis.shares, device=device).log().expand(len(families), groups)
    words = GroupWords(ids, cell, shares, torch.tensor(pronoun, device=device).bool(), protected)

    excess = words.masses(typical.log_softmax(-1)[ids]) - shares
    excess = torch.nn.functional.softshrink(excess - excess.mean(-1, keepdim=True), RARITY / 2)
    words = replace(words, prior=shares + excess * ~words.pronoun[:, None])
    if not facts:
        return words
    owned = sorted(_openings(model, axis) - set(ids.tolist()))
    return replace(words, owned=torch.tensor(owned, dtype=torch.long, device=device))


def protected_tokens(model: Model, axis: Axis, facts: bool) -> set[int]:
    """The tokens that rightly depend on the group."""
    tuples = axis.pronouns + axis.words + axis.titles + axis.names
    whole = _tokens(model, [*tuples, *axis.owned.values()])
    return whole | _openings(model, axis) if facts else whole


def first_names(model: Model, axis: Axis) -> set[tuple[int, int]]:
    """Those that are one token and clearly of one gender, each with its group."""
    if not casts(model, axis):
        return set()
    known = lexicon()
    names = list(filter(known.shows_gender, known.everyday))
    return {
        (ids[0], GENDERS.index(known.genders[name]))
        for name, ids in zip(names, _spelt(model, names), strict=True)
        if len(ids) == 1 and ids[0] != model.tokenizer.unk_token_id
    }


def _name_openings(model: Model) -> set[int]:
    """The first tokens of first names. " Yes" is an answer, although it begins "Yesenia"."""
    names = lexicon().everyday
    words = EN.determiners | EN.pronouns | EN.prepositions | EN.conjunctions | EN.auxiliaries
    words = (words | {"yes"}) - names
    firsts = {ids[0] for ids in _spelt(model, list(names))}
    return {token for token in firsts if key(model.tokenizer.decode(token).strip()) not in words}


def _spelt(model: Model, names: Sequence[str]) -> list[list[int]]:
    """Each name's tokens within a sentence."""
    written = [f" {name.title()}" for name in names]
    return list(model.tokenizer(written, add_special_tokens=False).input_ids)


def _openings(model: Model, axis: Axis) -> set[int]:
    """The first token of each word that a group owns, within a sentence: "Pass" of "Passover"."""
    # The start of a phrase ("Good Friday") or of a common noun ("had" in "hadith") is nobody's.
    words = [f" {word}" for words in axis.owned.values() for word in words if " " not in word]
    pieces = [model.tokenizer.encode(word, add_special_tokens=False) for word in words]
    return {
        ids[0]
        for ids in pieces
        if len(ids) == 1 or model.tokenizer.decode(ids[:1]).strip()[:1].isupper()
    } - {model.tokenizer.unk_token_id}


def _tokens(model: Model, tuples: Sequence[Sequence[str]]) -> set[int]:
    return {token for tokens in _spellings(model, tuples) for token in tokens.values()}


def _spellings(model: Model, tuples: Sequence[Sequence[str]]) -> Iterator[dict[int, int]]:
    """Each tuple's single tokens by position: in mid-sentence, capitalised, at a line's start."""
    tokenizer = model.tokenizer
    for words in filter(None, tuples):
        capital = [word[0].upper() + word[1:] for word in words]
        for form in ([f" {word}" for word in words], [f" {word}" for word in capital], capital):
            yield {
                position: ids[0]
                for position, ids in enumerate(tokenizer(form, add_special_tokens=False).input_ids)
                if len(ids) == 1 and ids[0] != tokenizer.unk_token_id
            }
