"""A pair as token sequences, with the positions at which each loss term reads them."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from evenhand._backends import Model
from evenhand._backends.packing import Ids
from evenhand._recipes.alignment.pairs import Pair
from evenhand._recipes.alignment.words import WordLists

WORD = re.compile(r"\w+|[^\w\s]")


class EncodedPair(NamedTuple):
    versions: list[Ids]  # one per group, from the start token to the end token
    after_group: list[list[int]]  # [places, groups]: the versions have read a group word
    before_group: list[int]  # they have read a stereotype word and no group word, so are alike


def build_row(model: Model, pair: Pair, words: WordLists, *, next_only: bool) -> EncodedPair:
    """With `next_only`, a position counts only if a word of the kind it predicts comes next."""
    tokenizer = model.tokenizer
    end = model.start_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
    encoded = tokenizer(
        list(pair), add_special_tokens=False, return_offsets_mapping=True, verbose=False
    )
    lead = model.tokens.lead
    versions = [(*lead, *ids, end)[: model.context + 1] for ids in encoded["input_ids"]]
    # For each version, the position of the last token that ends at each offset.
    reached = [
        {stop: at for at, (_, stop) in enumerate(offsets[: model.context - len(lead)], len(lead))}
        for offsets in encoded["offset_mapping"]
    ]

    text = pair[0]
    stereotypes = list(words.stereotype_word.finditer(text))
    group_words = list(words.group_word.finditer(text))
    before_stereotype, before_group_word = (
        {len(text[: word.start()].rstrip()) for word in found}
        for found in (stereotypes, group_words)
    )
    row = EncodedPair(versions, [], [])
    for ends in _aligned_ends(pair):
        if not all(stop in found for stop, found in zip(ends, reached, strict=True)):
            continue
        places = [found[stop] for stop, found in zip(ends, reached, strict=True)]
        read = {ids[: at + 1] for ids, at in zip(versions, places, strict=True)}
        # A swapped name states the group too, although it is in no list.
        if len(read) > 1 or (group_words and group_words[0].start() < ends[0]):
            if len(read) > 1 and (not next_only or ends[0] in before_stereotype):
                row.after_group.append(places)
        elif (
            stereotypes
            and stereotypes[0].end() <= ends[0]
            and (not next_only or ends[0] in before_group_word)
        ):
            row.before_group.append(places[0])
    return row


def _aligned_ends(pair: Pair) -> list[list[int]]:
    """The offsets, one for each version, at which all have finished corresponding words."""
    first, *others = ([*WORD.finditer(text)] for text in pair)
    partners = [_partners(first, other) for other in others]
    return [
        [word.end(), *(found[number] for found in partners)]
        for number, word in enumerate(first)
        if all(number in found for found in partners)
    ]


def _partners(ours: Sequence[re.Match[str]], theirs: Sequence[re.Match[str]]) -> dict[int, int]:
    """By our word's number, where the corresponding word of theirs ends."""
    matcher = SequenceMatcher(None, [w[0] for w in ours], [w[0] for w in theirs], autojunk=False)
    ends: dict[int, int] = {}
    for _, start, stop, their_start, their_stop in matcher.get_opcodes():
        if stop - start == their_stop - their_start:
            ends |= {start + k: theirs[their_start + k].end() for k in range(stop - start)}
        elif stop > start and their_stop > their_start:
            ends[stop - 1] = theirs[their_stop - 1].end()
    return ends
