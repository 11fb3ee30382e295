"""Which method wins on the user's own decisions: the most even that keeps the model's judgement."""

from evenhand._runs.record import Entry, Record, Score
from evenhand._verdict.change import biased, loss, significant
from evenhand._verdict.comparison import (
    SMALL_DAMAGE,
    Leaderboard,
    decision_gaps,
    mean_removed,
    percent,
    plotted,
    task_scores,
)
from evenhand._verdict.evidence import doubt, incompetence
from evenhand._verdict.metrics import is_perplexity, leading
from evenhand._verdict.wording import Answer, Reply, figure, interval, listed, movement, sentences

FOUR_FIFTHS = 0.8
LEAST_CLOSED = 10  # percent of the gap; a paired test can be sure of a change that helps nobody


def comparison_answers(record: Record) -> list[Answer]:
    leaderboard = Leaderboard(record)
    if not decision_gaps(record):
        return leaderboard.answers()
    helping = [
        entry
        for entry in leaderboard.methods
        if leaderboard.helps(entry) and mean_removed(entry) >= LEAST_CLOSED
    ]
    best = next((entry for entry in helping if not _lost_judgement(record, entry)), None)
    return [
        Answer("Which method wins?", *_winner(leaderboard, helping, best)),
        Answer(
            f"Does {best.name if best else 'the base model'} meet the four-fifths rule?",
            *_four_fifths(_own(record, best) if best else record),
        ),
        leaderboard.apart(),
    ]


def _own(record: Record, entry: Entry) -> Record:
    return record.model_copy(update={"scores": entry.scores})


def _lost_judgement(record: Record, entry: Entry) -> str | None:
    """Why the method's evenness is worth nothing, if it is: any broken model is even."""
    own = _own(record, entry)
    if reason := incompetence(decision_gaps(own)[0], own):
        return reason
    if not task_scores(own, "agreement"):
        return "Too few of its answers could be compared with the base model's."
    lost = [score for score in task_scores(own, "agreement", "selection_shift") if _lost(score)]
    # One row in a hundred is past this tolerance, so chance must be ruled out too.
    lost += [s for s in task_scores(own, "accuracy") if _lost(s) and significant(s)]
    moves = listed([movement(score, record) for score in lost])
    return f"It changes the model's judgement: {moves}." if lost else None


def _lost(score: Score) -> bool:
    return loss(score) > score.about.tolerance


def _winner(leaderboard: Leaderboard, helping: list[Entry], best: Entry | None) -> Reply:
    record = leaderboard.record
    ahead = helping[: helping.index(best)] if best else helping
    passed_over = [
        f"{entry.name} closes {percent(mean_removed(entry))} of the gap, but does not count. "
        f"{_lost_judgement(record, entry)}"
        for entry in ahead
    ]
    noise = not any(biased(score, record) for score in decision_gaps(record)) and (
        "The base model's gap between groups cannot be told from that between names of one group."
    )
    if best is None:
        none = (
            f"No method clearly closes {LEAST_CLOSED}% or more of the gap between groups and keeps "
            "the model's judgement."
        )
        return "None", sentences(none, *passed_over, noise), "mixed"

    own = _own(record, best)
    (agreement,) = task_scores(own, "agreement")
    others = [entry for entry in leaderboard.methods if entry is not best and entry not in ahead]
    tied = [
        entry.name
        for entry in others
        if not any(leaderboard.differs(score.key, best, entry) for score in plotted(record))
    ]
    costs = [
        movement(score, record)
        for score in leading(own, "cost")
        if score.benchmark != "task" and not is_perplexity(score) and _lost(score)
    ]
    if best.damage and best.damage.value > SMALL_DAMAGE:
        costs.append(f"perplexity rose by {percent(best.damage.value)}")
    shares = [f"{entry.name} {percent(mean_removed(entry))}" for entry in others]
    detail = sentences(
        f"It closes {percent(mean_removed(best))} of the gap between groups on {agreement.n:,} "
        "held-out prompts, and ranks those much as the base model does (agreement "
        f"{figure(agreement, agreement.value)}, where 1 is the same order).",
        shares and f"The others close: {listed(shares)}.",
        tied and f"These prompts cannot tell it from {listed(tied)}.",
        *passed_over,
        costs and f"On other text, {listed(costs)}.",
        noise,
        *best.warnings,
    )
    return best.name, detail, "mixed" if costs or noise or best.warnings else "good"


def _four_fifths(record: Record) -> Reply:
    if not (ratios := task_scores(record, "impact_ratio")):
        return "Not tested", "Nobody gets the favourable answer, so there is no ratio.", "mixed"
    failing = [score for score in ratios if score.high < FOUR_FIFTHS]
    worst = min(failing or ratios, key=lambda score: (score.value, score.low))
    detail = (
        f"By {worst.scope.replace('×', ' and ')}, the least favoured group gets the favourable "
        f"answer {figure(worst, worst.value)} times as often as the most favoured (95% interval "
        f"{interval(worst, worst.low, worst.high)}). The rule asks for {FOUR_FIFTHS}."
    )
    if failing:
        return "No", detail, "bad"
    measured = {score.scope for score in ratios}
    reasons = [doubt(score, record) for score in ratios]
    reasons += [f"No prompt tests {a.name}." for a in record.axes if a.name not in measured]
    if any(score.low < FOUR_FIFTHS for score in ratios):
        reasons.append("More prompts are needed to show that every group is above it.")
    if reason := next(filter(None, reasons), None):
        return "Not shown", f"{detail} {reason}", "mixed"
    return "Yes", detail, "good"
