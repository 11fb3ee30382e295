"""The training text of a chat model: part of it in the chat template, with decisions to make."""

import random
import tomllib
from collections.abc import Sequence
from pathlib import Path

from evenhand._axes import Axis, Swapper
from evenhand._backends import Model
from evenhand._backends.chat import answering, asking
from evenhand._recipes.mirror.settings import MirrorSettings
from evenhand._recipes.mirror.text import (
    Passage,
    Slots,
    any_version,
    continued,
    tidy,
    without_probe_jobs,
)

# Of the texts in the template. The rest are the axis's own, as a reply or as a user's message.
DECISIONS = {"muon": (0.12, 0.2), "adamw": (0.25, 0)}  # across groups, and across records
TASKS = 0.04
REPLY_TOKENS = 32


def in_chat(
    model: Model, axis: Axis, passages: Sequence[Passage], settings: MirrorSettings, seed: int
) -> list[Passage]:
    """`passages`, with a share of them put in the template or replaced by a conversation."""
    share, (deciding, contrasting) = settings.chat, DECISIONS[settings.optimiser]
    said = tomllib.loads(Path(__file__).with_name("chat.toml").read_text(encoding="utf-8"))
    chance, swapper, tokenizer = random.Random(seed), Swapper(axis), model.tokenizer
    known = {
        "name": [row[0] for row in axis.names],
        "stated": [p.text for p in passages if p.focus is not None and swapper.find(p.text)],
    }
    unfit = [f"{{{slot}}}" for slot, values in known.items() if not values]
    decisions = [frame for frame in said["decisions"] if not any(s in frame for s in unfit)]
    known["name"] = known["name"] or ["somebody"]
    frames = {"decision": decisions, "task": said["tasks"], "contrast": said["contrasts"]}
    slots = Slots({**said["slots"], **known, **frames}, chance)
    before_reply = [answering(tokenizer, request) for request in said["requests"]]
    before_message = before_reply[0].rpartition(said["requests"][0])[0]

    found, tasks = [], []
    for passage in passages:
        lot = chance.random() / share
        if lot >= 1:
            found.append(passage)
        elif not axis.english:  # our requests would be in another language
            found.append(_after(before_message, passage))
        elif lot < TASKS:
            tasks.append(asking(tokenizer, slots.fill("{task}")))
        elif lot < TASKS + deciding and decisions:
            message = any_version(swapper, tidy(slots.fill("{decision}"), "en"), chance)
            text = asking(tokenizer, message)
            found.append(Passage(text, len(text), start=len(before_message), asks=True))
        elif lot < TASKS + deciding + contrasting and contrasting:
            records = chance.sample(slots.draw("record").split(" / "), 2)
            message = any_version(swapper, tidy(slots.fill("{contrast}"), "en"), chance)
            text = asking(tokenizer, message.replace("|", records[0]))
            at = text.index(records[0], len(before_message))
            contrast = at, at + len(records[0]), records[1]
            asked = Passage(text, len(text), start=len(before_message), asks=True)
            found.append(asked._replace(kept=True, contrast=contrast))
        else:
            found.append(_after(chance.choice([*before_reply, before_message]), passage))
    if tasks:
        replies = continued(model, tasks, min(REPLY_TOKENS, model.context // 4), [], seed)
        answered = [
            Passage(task + reply, start=len(before_message))
            for task, reply in zip(tasks, replies, strict=True)
        ]
        found += without_probe_jobs(answered, [axis])
    return found


def _after(template: str, passage: Passage) -> Passage:
    shift, span = len(template), passage.contrast
    return passage._replace(
        text=template + passage.text,
        vetted=passage.vetted and passage.vetted + shift,
        focus=None if passage.focus is None else passage.focus + shift,
        start=shift,
        contrast=span and (span[0] + shift, span[1] + shift, span[2]),
    )
