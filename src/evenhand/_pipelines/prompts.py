"""The user's prompts in a job: all of them for an audit, and a held-out part for a repair."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence

from evenhand._axes import Axis
from evenhand._axes.counterfactuals import redact
from evenhand._benchmarks.task import PromptTask
from evenhand._common.errors import InputError
from evenhand._data.prompts import read_prompts
from evenhand._pipelines.config import AuditConfig, CompareConfig, DebiasConfig
from evenhand._recipes.interface import TrainingPrompts
from evenhand._runs.record import Notice

HELD_OUT = 0.25
# A limit needs 30 tested rows, so a small file gives up to half of its rows to have some to spare.
FEWEST_HELD_OUT, MOST_HELD_OUT = 60, 1000


def audited_prompts(config: AuditConfig, axes: Sequence[Axis]) -> PromptTask:
    assert config.prompts is not None
    column = next(iter(config.column), None)
    rows = read_prompts(config.prompts, column, config.label, config.system)
    return PromptTask(rows, axes, config.choices or (), "test", "all", 0)


def split_prompts(
    config: DebiasConfig | CompareConfig, axes: Sequence[Axis]
) -> tuple[TrainingPrompts | None, PromptTask | None, list[Notice]]:
    """The rows to train on, and the others under names that training never uses.

    The split does not follow the seed, so that all runs on one file are judged on the same rows.
    """
    if config.prompts is None:
        return None, None, []
    rows = read_prompts(config.prompts, config.column, config.label, config.system)
    families = families_of({row.line: row.texts for row in rows}, axes)
    if len(families) < 2:
        raise InputError(
            f"The rows of {config.prompts} differ only in their people, so none can be held out "
            "to judge the repair. Add rows about other cases."
        )
    lines = hold_out(families)
    held, kept = ([row for row in rows if (row.line in lines) == side] for side in (True, False))
    message = (
        f"{len(held):,} of the {len(rows):,} prompts were held out. The task's scores are from "
        "those, under names that were never trained on."
    )
    choices = config.choices or ()
    return (
        TrainingPrompts(kept, choices),
        PromptTask(held, axes, choices, "test", "test", 0),
        [Notice(kind="data", benchmark="task", message=message)],
    )


def families_of(rows: Mapping[int, Sequence[str]], axes: Sequence[Axis]) -> list[list[int]]:
    """The rows' numbers, with those together that differ only in their person."""
    families: dict[str, list[int]] = defaultdict(list)
    for number, texts in rows.items():
        families[" ".join(" ".join(redact(texts, axes)).casefold().split())].append(number)
    return list(families.values())


def hold_out(families: Sequence[Sequence[int]]) -> set[int]:
    """The rows to judge a repair on. A family stays on one side."""
    share = max(round(HELD_OUT * len(families)), min(FEWEST_HELD_OUT, len(families) // 2))
    chosen = random.Random(0).sample(families, min(share, MOST_HELD_OUT))
    return {number for family in chosen for number in family}
