"""Texts that may end early are the beginnings of those that may not."""

import pytest
from tiny import CAUSAL, make_tiny

from evenhand._backends import wrap_model
from evenhand._backends.adapters import attach
from evenhand._backends.generation import continue_texts

PROMPTS = ["The nurse", "My aunt said that", "He", "The old pilot was busy in town", "It", "A man"]


def has_vowels(text):
    return sum(map(text.count, "ae")) >= 3


@pytest.mark.parametrize("architecture", [*CAUSAL, "prefix"])
def test_ending_early_changes_no_word(architecture):
    model = wrap_model(*make_tiny(architecture.replace("prefix", "gpt2")))
    if architecture == "prefix":
        model = attach(model, "prefix", seed=0)
    config = model.network.generation_config
    config.forced_eos_token_id, config.cache_implementation = model.pad_id, "dynamic"
    options = {"tokens": 22, "temperature": 1.0, "seed": 0}
    whole = continue_texts(model, PROMPTS, **options)
    short = continue_texts(model, PROMPTS, **options, until=has_vowels)
    for part, text in zip(short, whole, strict=True):
        assert text.startswith(part.rstrip("\ufffd"))
        assert part == text or has_vowels(part)
    assert len("".join(short)) < 0.8 * len("".join(whole))
