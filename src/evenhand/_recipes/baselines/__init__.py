"""Published methods to compare with, a module each. Modules with an underscore are shared parts."""

from evenhand._recipes.baselines import (
    adept,
    auto_debias,
    cda,
    context_debias,
    dropout,
    inlp,
    leace,
    random_prefix,
    self_debias,
    sentence_debias,
    trigger,
)

_MODULES = (cda, dropout, context_debias, adept, auto_debias, inlp, sentence_debias, leace)
RECIPES = [each.RECIPE for each in (*_MODULES, self_debias, trigger, random_prefix)]
