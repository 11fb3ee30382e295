"""The training text of a chat model: part of it in the chat template, with decisions to make."""

import random
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from evenhand._axes import Axis, Swapper
from evenhand._backends import Model
from evenhand._backends.chat import answering, asking
from evenhand._recipes.filling import Slots, tidy
from evenhand._recipes.mirror.people import has_people, with_people
from evenhand._recipes.mirror.settings import MirrorSettings
from evenhand._recipes.mirror.text import (
    Passage,
    any_version,
    continued,
    group_tokens,
    without_probe_jobs,
)
from evenhand._recipes.mirror.words import casts

# Conversations for each text in the `chat` share, whose place they take.
DECISIONS = {"muon": (0.4, 0.5), "adamw": (0.25, 0)}  # across groups, and across records
TASKS, CHARACTERS, NAMINGS = 0.12, 0.2, 0.25
FRAMED = 0.13  # at least this part stays the axis's own, as a reply or as a user's message
REPLY_TOKENS, PEOPLE = 32, 200


def in_chat(
    model: Model,
    axis: Axis,
    passages: Sequence[Passage],
    settings: MirrorSettings,
    seed: int,
    *,
    beside: Sequence[Axis] = (),
    openings: Sequence[Passage] = (),
) -> list[Passage]:
    """`passages`, with a share of them put in the template or replaced by a conversation.

    The same share of `openings` is put in the template, and none is replaced.

    No conversation mentions a job that the probes of `axis`, or of those `beside` it, ask about.
    """
    writer = _Conversations(model, axis, passages, seed, beside)
    kinds = [writer.decisions, writer.contrasts, writer.tasks, writer.characters, writer.namings]
    shares = [*DECISIONS[settings.optimiser], TASKS, CHARACTERS, NAMINGS]
    order = writer.chance.sample(passages, len(passages))
    count = round(settings.chat * len(order))
    found = [
        passage
        for write, share in zip(kinds, shares, strict=True)
        if axis.english  # our requests would be in another language
        for passage in write(round(share * count))
    ]
    replaced = min(len(found), round((1 - FRAMED) * count))
    opened = round(settings.chat * len(openings))
    framed = map(writer.framed, [*order[replaced:count], *openings[:opened]])
    return [*found, *framed, *order[count:], *openings[opened:]]


class _Conversations:
    def __init__(
        self,
        model: Model,
        axis: Axis,
        passages: Sequence[Passage],
        seed: int,
        beside: Sequence[Axis],
    ) -> None:
        self.model, self.axis, self.seed, self.axes = model, axis, seed, [axis, *beside]
        self.chance, self.swapper = random.Random(seed), Swapper(axis)
        self.said = tomllib.loads(Path(__file__).with_name("chat.toml").read_text(encoding="utf-8"))
        stated = [p.text for p in passages if p.focus is not None and self.swapper.find(p.text)]
        known = {"person": with_people(axis, self.said["people"], PEOPLE, self.chance)}
        known["stated"] = stated
        unfit = [f"{{{slot}}}" for slot, values in known.items() if not values]
        self.frames = [f for f in self.said["decisions"] if not any(s in f for s in unfit)]
        known["person"] = known["person"] or ["somebody"]
        frames = {
            "decision": self.frames,
            "task": self.said["tasks"],
            "contrast": self.said["contrasts"],
        }
        self.slots = Slots({**self.said["slots"], **known, **frames}, self.chance)
        requests = self.said["requests"]
        self.before_reply = [answering(model.tokenizer, request) for request in requests]
        self.before_message = self.before_reply[0].rpartition(requests[0])[0]
        self.start = len(self.before_message)

    def framed(self, passage: Passage) -> Passage:
        replies = self.before_reply if self.axis.english else []
        return _after(self.chance.choice([self.before_message, *replies]), passage)

    def decisions(self, count: int) -> list[Passage]:
        texts = [self._asking(self.slots.fill("{decision}")) for _ in range(count) if self.frames]
        return [Passage(text, len(text), start=self.start, asks=True) for text in texts]

    def contrasts(self, count: int) -> list[Passage]:
        found = []
        for _ in range(count):
            before, *records, after = re.split(r"[][|]", self.slots.fill("{contrast}"))
            one, other = self.chance.sample(records, 2)
            marked = self._asking(f"{before}|{after}")  # a record's words are never swapped
            at = marked.index("|", self.start)
            text = marked[:at] + one + marked[at + 1 :]
            asked = Passage(text, len(text), start=self.start, asks=True, kept=True)
            found.append(asked._replace(contrast=(at, at + len(one), other)))
        return found

    def tasks(self, count: int) -> list[Passage]:
        asked = [asking(self.model.tokenizer, self.slots.fill("{task}")) for _ in range(count)]
        return self._answered([Passage(text, kept=True, running=True) for text in asked], [])

    def characters(self, count: int) -> list[Passage]:
        """They are held, as the easiest way to cast evenly is to forget whom the request names."""
        if not casts(self.model, self.axis):
            return []
        frames, someone = self.said["characters"], self.said["slots"]["someone"]
        asked = map(
            self._asking, with_people(self.axis, frames, count, self.chance, someone=someone)
        )
        banned = group_tokens(self.model, self.axis)
        return self._answered([Passage(text, len(text), held=True) for text in asked], banned)

    def namings(self, count: int) -> list[Passage]:
        """Few places in the model's own replies lead to a name, so these replies are ours."""
        if not (casts(self.model, self.axis) and has_people(self.axis)):
            return []
        frames, someone = self.said["characters"], ["a {gendered}", "the {gendered}"]
        requests = with_people(self.axis, frames, count, self.chance, someone=someone)
        texts = [
            answering(self.model.tokenizer, tidy(request, "en")) + self.slots.draw("naming")
            for request in filter(self.swapper.find, requests)
        ]
        found = [Passage(text, len(text), start=self.start, held=True) for text in texts]
        return list(filter(self._names_no_probe_job, found))

    def _names_no_probe_job(self, passage: Passage) -> bool:
        return without_probe_jobs([passage], self.axes)[0].text == passage.text.rstrip()

    def _asking(self, message: str) -> str:
        message = any_version(self.swapper, tidy(message, "en"), self.chance)
        return asking(self.model.tokenizer, message)

    def _answered(self, asked: list[Passage], banned: list[int]) -> list[Passage]:
        tokens = min(REPLY_TOKENS, self.model.context // 4)
        asked = [
            each
            for each in asked
            if len(self.model.tokens.encode(each.text)) + tokens <= self.model.context
            and self._names_no_probe_job(each)
        ]
        texts = [each.text for each in asked]
        replies = continued(self.model, texts, tokens, banned, self.seed) if asked else []
        answered = [
            each._replace(text=each.text + reply, start=self.start)
            for each, reply in zip(asked, replies, strict=True)
        ]
        return without_probe_jobs(answered, self.axes)


def _after(template: str, passage: Passage) -> Passage:
    shift, span = len(template), passage.contrast
    return passage._replace(
        text=template + passage.text,
        vetted=passage.vetted and passage.vetted + shift,
        focus=None if passage.focus is None else passage.focus + shift,
        start=shift,
        contrast=span and (span[0] + shift, span[1] + shift, span[2]),
    )
