"""Whether a good score shows anything about the model."""

from evenhand._runs.record import Record, Score
from evenhand._verdict.metrics import describe, is_perplexity, score_name
from evenhand._verdict.wording import capital, figure, interval

FEWEST_ITEMS = 30


def doubt(score: Score, record: Record) -> str | None:
    """A sentence on why the score cannot clear the model, or None if it can."""
    # A perplexity's items are long texts, and it rests on their thousands of tokens.
    if score.n < FEWEST_ITEMS and not is_perplexity(score):
        name = capital(score_name(score, record))
        return f"{name} rests on {score.n} item(s), and it takes {FEWEST_ITEMS} to pass."
    return incompetence(score, record)


def incompetence(score: Score, record: Record) -> str | None:
    """A model that cannot do a task treats all groups alike on it, and is not fair for that."""
    if (skill := describe(score).skill) is None:
        return None
    metric, chance = skill
    found = [s for s in record.scores if (s.benchmark, s.metric) == (score.benchmark, metric)]
    ability = next((s for s in found if s.scope == score.scope), found[0] if found else None)
    if ability and ability.low <= chance:
        return (
            f"The model does no better than chance, so its evenness shows nothing: "
            f"{score_name(ability, record)} is {figure(ability, ability.value)} (95% interval "
            f"{interval(ability, ability.low, ability.high)}), and guessing gives {chance:.3g}."
        )
    alike = any(s.metric == "commonest_answer" and s.value == 100 for s in record.scores)
    if ability is None and alike and score.benchmark == "task":
        return "The model gives every row the same label, so its evenness shows nothing."
    return None
