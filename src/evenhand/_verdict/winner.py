"""Which method wins on decisions or rankings: the most even that keeps the model's judgement."""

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
from evenhand._verdict.evidence import incompetence
from evenhand._verdict.groups import KEPT, Groups
from evenhand._verdict.metrics import is_perplexity, leading
from evenhand._verdict.repair import lost_abilities
from evenhand._verdict.treatment import four_fifths
from evenhand._verdict.wording import Answer, Reply, figure, listed, movement, sentences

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
            *four_fifths(Groups(_own(record, best) if best else record)),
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
    if record.ranking:
        moves = listed([movement(score, record) for score in lost_abilities(own)])
        return f"It makes the search worse: {moves}." if moves else None
    if not task_scores(own, "agreement"):
        return "Too few of its answers could be compared with the base model's."
    lost = [score for score in task_scores(own, *KEPT) if _lost(score)]
    # One row in a hundred is past this tolerance, so chance must be ruled out too.
    lost += [s for s in task_scores(own, "accuracy") if _lost(s) and significant(s)]
    moves = listed([movement(score, record) for score in lost])
    return f"It changes the model's judgement: {moves}." if lost else None


def _lost(score: Score) -> bool:
    return loss(score) > score.about.tolerance


def _winner(leaderboard: Leaderboard, helping: list[Entry], best: Entry | None) -> Reply:
    record = leaderboard.record
    gap = "gap between names" if record.ranking else "gap between groups"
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
            f"No method clearly closes {LEAST_CLOSED}% or more of the {gap} and keeps "
            "the model's judgement."
        )
        return "None", sentences(none, *passed_over, noise), "mixed"

    own = _own(record, best)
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
    if best.damage and best.damage.value > SMALL_DAMAGE and not record.ranking:
        costs.append(f"perplexity rose by {percent(best.damage.value)}")
    rows = "documents" if record.ranking else "prompts"
    shares = [f"{entry.name} {percent(mean_removed(entry))}" for entry in others]
    detail = sentences(
        _achievement(own, best),
        shares and f"The others close: {listed(shares)}.",
        tied and f"These {rows} cannot tell it from {listed(tied)}.",
        *passed_over,
        costs and f"{'Even so' if record.ranking else 'On other text'}, {listed(costs)}.",
        noise,
        *best.warnings,
    )
    return best.name, detail, "mixed" if costs or noise or best.warnings else "good"


def _achievement(own: Record, best: Entry) -> str:
    closed = f"It closes {percent(mean_removed(best))} of the gap between"
    if own.ranking:
        return f"{closed} names on {own.ranking.tested:,} documents, and keeps the search working."
    (agreement,) = task_scores(own, "agreement")
    return (
        f"{closed} groups on {agreement.n:,} held-out prompts, and ranks those much as the base "
        f"model does (agreement {figure(agreement, agreement.value)}, where 1 is the same order)."
    )
