"""Drawing the input embeddings of an axis's terms together, after Faruqui et al. (2015)."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import torch

from evenhand._axes import Axis, Swapper
from evenhand._axes.lexicon import key, lexicon
from evenhand._backends import Model
from evenhand._data.examples import Example
from evenhand._stats.sampling import evenly_spaced
from evenhand._tasks.invariance import ClassifierSettings, weights_of

# The part of training in which it happens. A model that starts with the terms joined may never
# learn to tell two people apart, even where its task needs that. One that has begun to goes on.
START, END = 0.2, 0.7
LIGHT_AGREEMENT, SHARE = 1.5, 0.8
ROWS_READ = 1000


def defaults_for(
    settings: ClassifierSettings, rows: Sequence[Example], swappers: Sequence[Swapper]
) -> dict[str, float]:
    """A light agreement term, and retrofitting unless the task may be to compare two people."""
    # Other axes have few terms that are one token and have no other sense.
    has_terms = all(each.axis.pronouns and not each.axis.singular_they for each in swappers)
    declined = "retrofit" in settings.model_fields_set and not settings.retrofit
    wanted = weights_of(settings).get("agreement") and not declined
    if not (has_terms and wanted and settings.adapter == "full"):
        return {}
    if len(rows[0].texts) > 1:
        return {"agreement": LIGHT_AGREEMENT}
    texts = [row.texts[0] for row in evenly_spaced(rows, ROWS_READ)]
    several = sum(any(len(each.find(text)) > 1 for each in swappers) for text in texts)
    return {} if 2 * several > len(texts) else {"agreement": LIGHT_AGREEMENT, "retrofit": SHARE}


class Retrofitting:
    """Call it after each step. It changes nothing but the model's table, so runs resume.

    Each call minimises the embeddings' squared moves, plus a weight times their tuples' squared
    spreads. Over all the calls, a tuple that shares no term with another keeps its mean, and loses
    `share` of its differences.
    """

    def __init__(
        self, model: Model, axes: Sequence[Axis], share: float, steps: int, *, names: bool
    ) -> None:
        self.table = model.network.get_input_embeddings().weight
        self.steps = range(int(START * steps), ceil(END * steps))
        rows = _interchangeable(axes, names=names)
        tuples = sorted({ids for row in rows for ids in _tokens(model.tokenizer, row)})
        self.tokens = sorted({token for ids in tuples for token in ids})
        places = {token: place for place, token in enumerate(self.tokens)}
        weight = (1 - share) ** (-1 / len(self.steps)) - 1
        curvature = torch.eye(len(places), dtype=torch.double)
        for ids in tuples:
            own = torch.tensor([places[token] for token in ids])
            curvature[own[:, None], own] += weight * (torch.eye(len(ids)).double() - 1 / len(ids))
        # Only the move is multiplied out, so that a rounded product cannot wear the table down.
        self.move = (curvature.inverse() - torch.eye(len(places))).to(self.table)

    @torch.no_grad()
    def __call__(self, step: int) -> None:
        if step in self.steps:
            self.table[self.tokens] += self.move @ self.table[self.tokens]


def _interchangeable(axes: Sequence[Axis], *, names: bool) -> list[list[str]]:
    """Tuples of the terms that have no other sense, as "they" and "people" have."""
    rows = [
        [term for group, term in zip(axis.groups, row, strict=True) if group != axis.singular_they]
        for axis in axes
        for row in (*axis.pronouns, *axis.words, *axis.titles)
    ]
    if names:  # any may stand in for another
        rows.append([name for axis in axes for name in _first_names(axis)])
    unclear = {key(term) for axis in axes for term in axis.ambiguous + axis.personal + axis.places}
    return [[term for term in row if key(term) not in unclear] for row in rows]


def _first_names(axis: Axis) -> list[str]:
    listed = [name for row in axis.names for name in row]
    if not (listed and axis.english):
        return listed
    known = lexicon()
    everyday = [name.capitalize() for name in known.everyday if known.shows_gender(name)]
    return everyday + [name for name in listed if not known.is_word(key(name))]


def _tokens(tokenizer: Any, terms: Sequence[str]) -> Iterator[tuple[int, ...]]:
    """Those of the terms that are a single token: after a word, and with a capital there or first.

    In lower case and without a space, a token such as "son" is mostly the end of another word.
    """
    capitals = [term[0].upper() + term[1:] for term in terms]
    for before, spelt in (("a ", terms), ("a ", capitals), ("", capitals)) if terms else ():
        texts = [before.strip(), *(before + term for term in spelt)]
        lead, *encoded = tokenizer(texts, add_special_tokens=False)["input_ids"]
        single = {ids[-1] for ids in encoded if len(ids) == len(lead) + 1}
        if len(single := single - set(tokenizer.all_special_ids)) > 1:
            yield tuple(sorted(single))
