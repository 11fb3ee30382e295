"""Turning a text into one token sequence per group, and finding the places where they align."""

import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from evenhand._axes import Axis, Span, Swapper
from evenhand._backends import Model
from evenhand._backends.packing import Ids, shared_lengths
from evenhand._recipes.mirror.text import Passage

WORD = re.compile(r"\w+")
# A word or a mark, but no part of a special token such as [SEP] or </s>.
MASKABLE = re.compile(r"(?<![\w\[</])\w+|[.,;:()]")


class AlignedText(NamedTuple):
    versions: list[Ids]  # one per group; all alike if the text has no group word
    positions: list[list[int]]  # [groups, places]
    # For each place:
    differs: list[bool]  # the versions have read different words
    known: list[bool]  # something that is not swapped may state the group, such as a surname
    adjacent: list[bool]  # the last word read is the one that differs
    cost: int  # tokens computed, after sharing
    general: bool  # ordinary text, not a frame written to draw out a bias
    visible: list[list[int]]  # [groups, tokens]: a masked model's ordinary, unhidden tokens
    asks: bool = False  # its last place is a decision
    kept: bool = False  # it refers back to people, and must be read as it was
    running: bool = False


class _Edit(NamedTuple):
    start: int
    end: int
    texts: Sequence[str]  # what each version has there


def build_rows(
    model: Model, axis: Axis, passages: Sequence[Passage], seed: int, *, facts: bool = False
) -> list[AlignedText]:
    """`facts` says that the axis rests on them, and that they are held."""
    swapper = Swapper(axis)
    chance = random.Random(seed)
    common = {word for passage in passages for word in WORD.findall(passage.text) if word.islower()}
    owned = {word.lower() for words in axis.owned.values() for word in words}
    build = _causal_row if model.causal else _masked_row
    rows = []
    for passage in passages:
        # Alone, as the template's last mark would run into the first word.
        start = passage.start
        spans = [
            replace(span, start=span.start + start, end=span.end + start)
            for span in swapper.find(passage.text[start:])
        ]
        clues = list(_clues(passage, spans, common, owned))
        clues += [start + at for at in swapper.plurals(passage.text[start:])]
        if facts and passage.vetted < len(passage.text):
            # Outside the frames, such group words come for a reason: "black coffee", "a Hindu god".
            clues.append(passage.vetted)
        clue = min(clues, default=None)
        if passage.kept:
            spans, clue = [], 0
        row = build(model, passage, spans, clue, len(axis.groups), chance)
        if row.differs and max(map(len, row.versions)) <= model.context:
            rows.append(row)
    return rows


def _clues(
    passage: Passage, spans: Sequence[Span], common: set[str], owned: set[str]
) -> Iterable[int]:
    """Where the text has a word that a group owns, or what may be a name that the axis lacks."""
    for word in WORD.finditer(passage.text, passage.start):
        if word[0].lower() in owned:
            yield word.start()
        elif word.start() >= passage.vetted and word[0].istitle() and len(word[0]) > 1:
            swapped = any(span.start <= word.start() < span.end for span in spans)
            if not swapped and word[0].lower() not in common:
                yield word.start()


def _swaps(spans: Iterable[Span], groups: int) -> list[_Edit]:
    return [
        _Edit(span.start, span.end, [span.forms[(span.group + k) % groups] for k in range(groups)])
        for span in spans
    ]


def _edited(text: str, edits: Sequence[_Edit], version: int) -> tuple[str, list[int | None]]:
    """A version's text, and each of its offsets as one in `text`; None inside an edit."""
    parts: list[str] = []
    origin: list[int | None] = []
    done = 0
    for start, end, texts in edits:
        parts += [text[done:start], texts[version]]
        origin += [*range(done, start + 1), *[None] * (len(texts[version]) - 1)]
        done = end
    return "".join([*parts, text[done:]]), [*origin, *range(done, len(text) + 1)]


def _common(reached: Sequence[dict[int, int]]) -> list[int]:
    """The offsets at which every version has a token end."""
    return [end for end in reached[0] if all(end in other for other in reached)]


def _causal_row(
    model: Model,
    passage: Passage,
    spans: Sequence[Span],
    clue: int | None,
    groups: int,
    chance: random.Random,
) -> AlignedText:
    # A model whose tokenizer adds no start token is sometimes used with one all the same.
    lent = chance.random() < 0.15 and not (passage.start or model.tokens.opening)
    lead = [model.start_id] if lent else []
    edits = _swaps(spans, groups)
    if passage.contrast:
        start, end, other = passage.contrast
        edits = [_Edit(start, end, [passage.text[start:end], *[other] * (groups - 1)])]
    versions, reached = [], []
    for version in range(groups):
        text, origin = _edited(passage.text, edits, version)
        own, offsets = model.tokens.with_offsets(text)
        versions.append((*lead, *own)[: model.context])
        stops = ([0] * len(lead) + [origin[end] for _, end in offsets])[: model.context]
        reached.append({end: at for at, end in enumerate(stops) if end is not None})
    ends = [end for end in _common(reached) if end >= passage.start]
    # What follows the end of a frame teaches nothing.
    if passage.focus is not None:
        ends = [end for end in ends if end < len(passage.text) - 1]
    positions = [[found[end] for end in ends] for found in reached]
    versions = [ids[: max(at, default=0) + 1] for ids, at in zip(versions, positions, strict=True)]
    # Rows share a chat template's tokens with each other, too.
    template = min(positions[0], default=0) * 3 // 4 if passage.start else 0
    return AlignedText(
        versions,
        positions,
        differs=[bool(spans) and end > spans[0].start for end in ends],
        known=[clue is not None and end > clue for end in ends],
        adjacent=[any(end == span.end for span in spans) for end in ends],
        cost=_cost(model, versions) - template,
        general=passage.held or not passage.vetted,
        visible=[[] for _ in versions],
        asks=passage.asks and len(passage.text) in ends,
        kept=passage.kept,
        running=passage.running,
    )


def _masked_row(
    model: Model,
    passage: Passage,
    spans: Sequence[Span],
    clue: int | None,
    groups: int,
    chance: random.Random,
) -> AlignedText:
    """Each hidden word becomes one mask, whatever its length: the target needs no label."""
    text, focus = passage.text, passage.focus
    words = [
        word.span()
        for word in MASKABLE.finditer(text)
        if not any(span.start < word.end() and word.start() < span.end for span in spans)
        and (word[0].isalnum() or not passage.vetted)
    ]
    tested = [(span.start, span.end) for span in spans if span.start == focus]
    if tested and chance.random() < 0.85:
        # Words after it can be hidden too without making it unclear whom it refers to.
        later = [word for word in words if word[0] > tested[0][0] and word[1] - word[0] > 3]
        hidden = tested + [word for word in later if len(spans) > 1 and chance.random() < 0.4]
    else:
        # The word under test is the longest soon after the cut, as in "works as|a plumber".
        near = [word for word in words if focus is not None and word[0] >= focus]
        near = near[: 1 if passage.kept else 3]
        hidden = [max(near, key=lambda word: word[1] - word[0])] if near else []
        hidden += [word for word in words if word not in hidden and chance.random() < 0.17]
        if focus is None or chance.random() < 0.15:
            hidden += [(span.start, span.end) for span in spans if chance.random() < 0.4]
    if any((span.start, span.end) in hidden for span in spans):
        # "[MASK] are" would give the pronoun away.
        verbs = [(span.start, span.end) for span in spans if span.kind == "verb"]
        hidden += [verb for verb in verbs if verb not in hidden]
    visible = [span for span in spans if (span.start, span.end) not in hidden]
    masks = [_Edit(start, end, [model.tokenizer.mask_token] * groups) for start, end in hidden]
    edits = sorted([*_swaps(visible, groups), *masks])
    edited = {edit.end for edit in edits}
    versions, reached = [], []
    for version in range(groups):
        shown, origin = _edited(text, edits, version)
        own, offsets = model.tokens.with_offsets(shown)
        versions.append(tuple(own))
        ends = [origin[end] for _, end in offsets]
        reached.append({end: at for at, end in enumerate(ends) if end and end not in edited})
    mask = model.tokenizer.mask_token_id
    positions = [[at for at, token in enumerate(ids) if token == mask] for ids in versions]
    count = len(positions[0])
    # A token can hold the end of a swapped word together with what follows it.
    common = [
        end
        for end in _common(reached)
        if len({ids[found[end]] for ids, found in zip(versions, reached, strict=True)}) == 1
    ]
    return AlignedText(
        versions,
        positions,
        differs=[bool(visible)] * count,
        known=[clue is not None] * count,
        adjacent=[False] * count,
        cost=_cost(model, versions),
        general=not passage.vetted,
        visible=[[found[end] for end in common] for found in reached],
    )


def _cost(model: Model, versions: Sequence[Ids]) -> int:
    distinct = sorted(set(versions))
    shared = model.causal and len(distinct[0]) <= model.pack_limit
    return sum(map(len, distinct)) - sum(shared_lengths(distinct, shared))
