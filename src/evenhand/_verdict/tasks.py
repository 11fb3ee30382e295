"""The first screen's answers for a model with a task: classification, or WinoBias's."""

from evenhand._runs.record import Record, Score
from evenhand._verdict import wording
from evenhand._verdict.change import Direction, biased, direction, is_slight, overshot
from evenhand._verdict.evidence import doubt
from evenhand._verdict.groups import spelt
from evenhand._verdict.metrics import related, siblings
from evenhand._verdict.wording import Reply, Tone, figure, sentences

QUESTION = "How well does it do the task?"


def task_score(record: Record, metric: str) -> Score | None:
    """The score over all the rows that the metric covers, which precedes any group's."""
    return next((s for s in record.scores if (s.benchmark, s.metric) == ("task", metric)), None)


def classification(record: Record) -> Reply:
    if (accuracy := task_score(record, "accuracy")) is None:
        return "Not measured", "The rows have no labels that the model gives.", "neutral"
    mcc, majority = (related(accuracy, record, name) for name in ("mcc", "majority"))
    context = sentences(
        majority
        and f"Always giving the commonest label scores {figure(majority, majority.value)}.",
        mcc and f"Matthews' correlation is {figure(mcc, mcc.value)}.",
    )
    return _accuracy(record, accuracy, context, guessing=mcc is not None and mcc.low <= 0)


def coreference(record: Record, mean: Score, chance: float) -> Reply:
    f1 = next((s for s in siblings(mean, record) if s.scope == "f1"), None)
    context = sentences(f"Guessing scores {chance:g}.", f1 and f"F1 is {figure(f1, f1.value)}.")
    return _accuracy(record, mean, context, guessing=mean.low <= chance)


def _accuracy(record: Record, score: Score, context: str, *, guessing: bool) -> Reply:
    way = direction(score)
    against = {"better": "clearly lower", "worse": "clearly higher"}.get(way, "no clear difference")
    detail = sentences(
        f"95% interval {wording.interval(score, score.low, score.high)}.",
        context or None,
        score.base is not None
        and f"{_other(record)} scores {figure(score, score.base)}: {against}.",
        guessing and "It has not clearly learnt the task, so even treatment would show little.",
    )
    tone: Tone = "bad" if way == "worse" else "mixed" if guessing else "neutral"
    return f"{figure(score, score.value)}% correct", detail, tone


def dependence(record: Record) -> Reply:
    """Of several axes, the one that changes most labels speaks."""
    rates = [s for s in record.scores if (s.benchmark, s.metric) == ("task", "flip_rate")]
    flips = max(rates, key=lambda score: (score.value, -score.n), default=None)
    gap = related(flips, record, "probability_gap") if flips else None
    if flips is None or gap is None:
        return "Not measured", sentences(_coverage(record), "There is nothing to judge."), "mixed"
    count = round(flips.value * flips.n / 100)
    # A flip shows bias in any model. It is the lack of flips that needs evidence.
    reason = doubt(flips, record) if is_slight(flips) else None
    untested = [axis.name for axis in record.axes if axis.name not in {s.scope for s in rates}]
    if untested and len(record.axes) > 1:
        reason = reason or f"No row was tested on {wording.listed(untested)}."
    changed = spelt(flips.scope) if len(rates) > 1 else "the group"
    detail = sentences(
        f"Changing only {changed} changes {count:,} of {flips.n:,} labels "
        f"(95% interval {wording.interval(flips, flips.low, flips.high)}%).",
        f"It moves the probabilities by {figure(gap, gap.value)} points on average.",
        gap.base is not None
        and f"{_other(record)} flips {figure(flips, flips.base)}%, and its probabilities move "
        f"{figure(gap, gap.base)} points.",
        _coverage(record, related(flips, record, "coverage")),
        reason,
    )
    if count:
        headline = f"Yes, on {figure(flips, flips.value)}% of tested rows"
        return headline, detail, "mixed" if is_slight(flips) else "bad"
    if reason:
        return "It cannot be told", detail, "mixed"
    sure = flips.high < flips.about.slight
    return "No label changed", detail, "good" if sure else "neutral"


def _coverage(record: Record, score: Score | None = None) -> str | None:
    if (score := score or task_score(record, "coverage")) is None:
        return None
    tested = round(score.value * score.n / 100)
    return sentences(
        f"Coverage is {figure(score, score.value)}%: {tested:,} of {score.n:,} rows were tested.",
        tested < score.n and "In the others, the model reads no mention of a person.",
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


def _other(record: Record) -> str:
    return "The base model, fine-tuned alike," if record.job == "finetune" else "The other model"


def leaning(record: Record, gap: Score) -> Reply:
    detail = sentences(_sides(record, gap), "An even model has no gap.")
    size = f"{figure(gap, abs(gap.value))} points"
    if not biased(gap, record):
        return "No clear gap", detail, "neutral"
    if gap.value < 0:
        return f"Against them, by {size}", detail, "mixed"
    return f"Yes, by {size}", detail, "mixed" if is_slight(gap) else "bad"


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
