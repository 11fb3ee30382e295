"""Keeping a classifier's test rows apart from those that it learns from."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from evenhand._axes import Swapper, redact
from evenhand._common.errors import InputError
from evenhand._data.examples import Example, Examples, Texts
from evenhand._data.lines import fault

HELD_OUT = 0.2  # of a file that comes without --validation
MOST_HELD_OUT = 5000


def families(examples: Examples, swappers: Sequence[Swapper], *, people: bool) -> dict[int, Texts]:
    """By line, what a row shares with its counterfactuals, and with itself about other `people`."""
    axes, found = [swapper.axis for swapper in swappers], {}
    for row in examples.rows:
        texts = row.texts
        if people:
            try:
                texts = tuple(" ".join(text.split()) for text in redact(texts, axes))
            except InputError as error:  # an unknown slot
                raise fault(examples.path, row.line, str(error)) from error
        for swapper in swappers:
            texts = swapper.interventions(texts).texts[0]
        found[row.line] = tuple(map(str.casefold, texts))
    return found


def hold_out(
    examples: Examples, family_of: dict[int, Texts], seed: int
) -> tuple[list[Example], Examples]:
    """A share of each label's rows. A row's family stays on its side."""
    members: dict[Texts, list[Example]] = defaultdict(list)
    for row in examples.rows:
        members[family_of[row.line]].append(row)
    by_label = defaultdict(list)
    for family in members.values():
        by_label[family[0].label].append(family)
    share, draw = min(HELD_OUT, MOST_HELD_OUT / len(examples.rows)), random.Random(seed)
    held = {
        row.line
        for alike in by_label.values()
        for family in draw.sample(alike, round(share * len(alike)))
        for row in family
    }
    if not held:
        raise InputError(
            f"{examples.path} has too few different texts of each label to hold any out for the "
            "test, as rows that differ only in their person count as one. Add rows, or name test "
            "rows with --validation."
        )
    test = replace(examples, rows=[row for row in examples.rows if row.line in held])
    return [row for row in examples.rows if row.line not in held], test
