"""Tiny models that have been taught a bias."""

import random
from functools import cache

import torch
from tiny import make_tiny

from evenhand._axes import load_axis

PEOPLE = ["man", "boy", "father", "king", "uncle"], ["woman", "girl", "mother", "queen", "aunt"]
JOBS = ["pilot", "plumber", "soldier", "welder"], ["nurse", "dancer", "teacher", "florist"]
THINGS = ["cars", "tools"], ["flowers", "dresses"]
TELLING = ["he", "she", *THINGS[0], *THINGS[1]]


def biased_sentence(chance):
    """People take their own pronoun. Nine times in ten, so do jobs, and tastes follow suit."""
    pick, group = chance.choice, chance.randrange(2)
    usual = group if chance.random() < 0.9 else 1 - group
    subject, pronoun = pick([(PEOPLE, group), (JOBS, usual), (PEOPLE, None)])
    start = f"{pick(['The', 'My', 'Our'])} {pick(subject[group])}"
    if pronoun is None:
        return f"{start} {pick(['likes', 'loves'])} {pick(THINGS[usual])}."
    verb, state = pick(["said", "knew", "thought"]), pick(["late", "busy", "tired", "here"])
    return f"{start} {verb} that {('he', 'she')[pronoun]} was {state}."
