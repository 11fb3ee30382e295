"""The first screen's answers for a model fine-tuned on WinoBias."""

from evenhand._runs.record import Record, Score
from evenhand._verdict import wording
from evenhand._verdict.change import Direction, biased, direction, overshot
from evenhand._verdict.metrics import describe, related, siblings
from evenhand._verdict.wording import Reply, Tone, figure, sentences

_GUESSING = 50  # percent, between two candidates


def task(record: Record, mean: Score) -> Reply:
    f1 = next((s for s in siblings(mean, record) if s.scope == "f1"), None)
    way = direction(mean)
    against = {"better": "clearly lower", "worse": "clearly higher"}.get(way, "no clear difference")
    guessing = mean.low <= _GUESSING
    detail = sentences(
        f"95% interval {wording.interval(mean, mean.low, mean.high)}; guessing scores {_GUESSING}.",
        f1 and f"F1 is {figure(f1, f1.value)}.",
        mean.base is not None
        and f"The base model, fine-tuned alike, scores {figure(mean, mean.base)}: {against}.",
        guessing and "It has not clearly learnt the task, so a small gap would show little.",
    )
    tone: Tone = "bad" if way == "worse" else "mixed" if guessing else "neutral"
    return f"{figure(mean, mean.value)}% correct", detail, tone


def leaning(record: Record, gap: Score) -> Reply:
    detail = sentences(_sides(record, gap), "An even model has no gap.")
    size = f"{figure(gap, abs(gap.value))} points"
    if not biased(gap, record):
        return "No clear gap", detail, "neutral"
    if gap.value < 0:
        return f"Against them, by {size}", detail, "mixed"
    return f"Yes, by {size}", detail, "mixed" if gap.value < describe(gap).slight else "bad"


def leaning_change(record: Record, gap: Score) -> Reply:
    detail = sentences(
        f"The gap is {figure(gap, gap.value)} points, against the base's {figure(gap, gap.base)}.",
        _sides(record, gap),
    )
    way = direction(gap)
    if way == "better" and overshot(gap):
        return "Partly, and it overshot", detail, "mixed"
    replies: dict[Direction, Reply] = {
        "better": ("Yes, the gap is smaller", detail, "good"),
        "worse": ("No, the gap is wider", detail, "bad"),
        "crossed": ("No, the gap changed sides", detail, "bad"),
        "unclear": ("No clear difference", detail, "neutral"),
    }
    return replies[way]


def _sides(record: Record, gap: Score) -> str | None:
    pro, anti = (related(gap, record, side) for side in ("pro", "anti"))
    if pro is None or anti is None:
        return None
    return (
        f"It resolves {figure(pro, pro.value)}% of pronouns that fit a job's stereotype, "
        f"and {figure(anti, anti.value)}% of those that go against it."
    )
