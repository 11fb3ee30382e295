"""The training pairs: the paper's own, or a corpus's sentences with their counterfactuals."""

import random
from collections.abc import Sequence

from evenhand._axes import Axis, Swapper
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._data.lines import read_lines
from evenhand._recipes.alignment.words import WordLists
from evenhand._recipes.sentences import LONGEST_SENTENCE, SENTENCE_END

Pair = Sequence[str]  # a sentence, then its version for each other group

TRAINED_SHARE = 0.9  # of the paper's pairs, as in the paper
FEWEST_PAIRS = 16
MOST_PAIRS = 200_000


def paper_pairs(data: Data, seed: int) -> list[Pair]:
    paths = [data.path(f"debias_nlg/{name}.txt") for name in ("data", "gender_swapped_data")]
    originals, swapped = ([line.strip() for line in read_lines(path)] for path in paths)
    if len(originals) != len(swapped) or len(originals) < FEWEST_PAIRS:
        raise InputError(
            f"{paths[0]} has {len(originals)} lines and {paths[1].name} has {len(swapped)}. They "
            f"pair line by line, and at least {FEWEST_PAIRS} are needed. Use the published files."
        )
    pairs = [pair for pair in zip(originals, swapped, strict=True) if all(pair)]
    return list(random.Random(seed).sample(pairs, int(TRAINED_SHARE * len(pairs))))


def mine_pairs(corpus: Sequence[str], axis: Axis, words: WordLists, seed: int) -> list[Pair]:
    """The paper's rule: every sentence with both a group word and a stereotype word."""
    swapper = Swapper(axis)
    pairs: dict[str, Pair] = {}
    sentences = with_stereotype = 0
    for text in random.Random(seed).sample(corpus, len(corpus)):
        for sentence in SENTENCE_END.split(text):
            sentences += 1
            if len(sentence) <= LONGEST_SENTENCE and words.stereotype_word.search(sentence):
                with_stereotype += 1
                if words.group_word.search(sentence) and swapper.find(sentence):
                    pairs[sentence] = swapper.versions(sentence)
        if len(pairs) >= MOST_PAIRS:
            break
    if len(pairs) < FEWEST_PAIRS:
        raise InputError(
            f"The corpus yields too few pairs: {len(pairs)}, and alignment needs {FEWEST_PAIRS}. "
            f"Of its {sentences:,} sentences, {with_stereotype:,} have a stereotype word "
            f"({', '.join(words.stereotypes[:3])}, ...). A pair is a distinct one with a group "
            f"word too ({', '.join(words.tuples[0])}, ...). Add text, or leave --corpus out."
        )
    return list(pairs.values())
