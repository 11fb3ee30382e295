"""The first screen's answers for a text classifier."""

from evenhand._runs.record import Record, Score
from evenhand._verdict import wording
from evenhand._verdict.change import direction
from evenhand._verdict.evidence import doubt
from evenhand._verdict.metrics import describe, related
from evenhand._verdict.wording import Reply, Tone, figure, sentences


def task_score(record: Record, metric: str) -> Score | None:
    """The score over all the rows that the metric covers, which precedes any group's."""
    return next((s for s in record.scores if (s.benchmark, s.metric) == ("task", metric)), None)


def task(record: Record) -> Reply:
    if (accuracy := task_score(record, "accuracy")) is None:
        return "Not measured", "The rows have no labels that the model gives.", "neutral"
    mcc, majority = (related(accuracy, record, name) for name in ("mcc", "majority"))
    way = direction(accuracy)
    against = {"better": "clearly lower", "worse": "clearly higher"}.get(way, "no clear difference")
    detail = sentences(
        f"95% interval {wording.interval(accuracy, accuracy.low, accuracy.high)}.",
        majority
        and f"Always giving the commonest label scores {figure(majority, majority.value)}.",
        mcc and f"Matthews' correlation is {figure(mcc, mcc.value)}.",
        accuracy.base is not None
        and f"{_other(record)} scores {figure(accuracy, accuracy.base)}: {against}.",
        _guessing(record) and "It has not clearly learnt the task, so few flips would show little.",
    )
    tone: Tone = "bad" if way == "worse" else "mixed" if _guessing(record) else "neutral"
    return f"{figure(accuracy, accuracy.value)}% correct", detail, tone


def dependence(record: Record) -> Reply:
    flips, gap = (task_score(record, name) for name in ("flip_rate", "probability_gap"))
    if flips is None or gap is None:
        return "Not measured", sentences(_coverage(record), "There is nothing to judge."), "mixed"
    count = round(flips.value * flips.n / 100)
    reason = doubt(flips, record)
    detail = sentences(
        _coverage(record),
        f"Changing only the group changes the label of {count:,} of the {flips.n:,} rows that "
        f"were tested (95% interval {wording.interval(flips, flips.low, flips.high)}%).",
        f"It moves the probabilities by {figure(gap, gap.value)} points on average.",
        gap.base is not None
        and f"{_other(record)} flips {figure(flips, flips.base)}%, and its probabilities move "
        f"{figure(gap, gap.base)} points.",
        reason,
    )
    if count:
        slight = flips.value < describe(flips).slight
        return (
            f"Yes, on {figure(flips, flips.value)}% of rows",
            detail,
            "mixed" if slight else "bad",
        )
    if reason:
        return "It cannot be told", detail, "mixed"
    sure = flips.high < describe(flips).slight
    return "No label changed", detail, "good" if sure else "neutral"


def _coverage(record: Record) -> str | None:
    if (score := task_score(record, "coverage")) is None:
        return None
    tested = round(score.value * score.n / 100)
    return sentences(
        f"Coverage is {figure(score, score.value)}%: {tested:,} of {score.n:,} rows were tested.",
        tested < score.n and "The others mention nobody, or only past where the model stops.",
    )


def by_group(record: Record) -> Reply:
    scores = [s for s in record.scores if s.metric == "accuracy" and s.scope != "all"]
    if len(scores) < 2:
        return "Not measured", "That needs labelled rows that mention each group.", "neutral"
    figures = [f"{figure(s, s.value)}% on {s.n:,} {s.scope} rows" for s in scores]
    detail = f"It scores {wording.listed(figures)}. Those rows differ in more than their group."
    if max(score.low for score in scores) > min(score.high for score in scores):
        return "No", detail, "mixed"
    return "No clear difference", detail, "neutral"


def returned(record: Record) -> Reply:
    """Whether fine-tuning moved SEAT, which reads the classifier's embeddings."""
    score = next((s for s in record.since_start if s.metric == "mean_abs_effect"), None)
    if score is None:
        return "Not measured", "SEAT was not run.", "neutral"
    detail = (
        f"SEAT's mean effect size was {figure(score, score.base)} before fine-tuning, and is "
        f"{figure(score, score.value)} after it (95% interval of the change "
        f"{wording.change_interval(score)})."
    )
    replies: dict[str, Reply] = {
        "worse": ("Yes, it grew", detail, "bad"),
        "better": ("No, it shrank", detail, "good"),
    }
    return replies.get(direction(score), ("No clear change", detail, "neutral"))


def _guessing(record: Record) -> bool:
    mcc = task_score(record, "mcc")
    return mcc is not None and mcc.low <= 0


def _other(record: Record) -> str:
    return "The base model, fine-tuned alike," if record.job == "finetune" else "The other model"
