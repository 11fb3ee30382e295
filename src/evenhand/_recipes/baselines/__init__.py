"""Published methods to compare with, a module each. Modules with an underscore are shared parts."""

from evenhand._recipes.baselines import (
    adept,
    affine_edit,
    auto_debias,
    cda,
    context_debias,
    dropout,
    inlp,
    instruction,
    leace,
    leace_search,
    random_prefix,
    redaction,
    self_debias,
    sentence_debias,
    trigger,
)

_MODULES = (cda, dropout, context_debias, adept, auto_debias, inlp, sentence_debias, leace)
_FOR_CHAT = (instruction, redaction, affine_edit)
RECIPES = [each.RECIPE for each in (*_MODULES, self_debias, trigger, *_FOR_CHAT, random_prefix)]
SEARCH_RECIPES = [leace_search.RECIPE, redaction.RECIPE]
