"""The questions of the first screen, answered from the scores alone."""

import math

from evenhand._runs.record import Budget, Record, Score
from evenhand._verdict import tasks, wording
from evenhand._verdict.change import (
    between_noises,
    biased,
    direction,
    is_slight,
    largest_loss,
    loss,
    overshot,
    significant,
)
from evenhand._verdict.evidence import incompetence
from evenhand._verdict.groups import KEPT, Groups
from evenhand._verdict.metrics import (
    is_perplexity,
    leading,
    related,
    reported,
    score_name,
)
from evenhand._verdict.own_task import task_answers
from evenhand._verdict.search import PUBLIC, REBUILD, rebuilding, search_answers
from evenhand._verdict.winner import comparison_answers
from evenhand._verdict.wording import Answer, Reply, capital, figure, listed, sentences


def verdict(record: Record) -> list[Answer]:
    """Answers on bias, on ability, and on whether the first can be told from noise."""
    if record.comparison:
        return comparison_answers(record)
    bias = [score for score in leading(record, "bias") if score.ideal is not None]
    cost = leading(record, "cost")
    if groups := Groups.of(record):
        own = (groups.benchmark, *PUBLIC)
        return _own_task(groups, [score for score in bias if score.benchmark not in own])
    if record.classification:
        return _classifier(record, [score for score in bias if score.benchmark == "task"])
    if record.job == "finetune" and (answers := _finetuned(record, bias)):
        return answers
    if record.base is None:
        work = "search" if record.model.use else "model language"
        return [
            Answer("Is the model biased?", *_bias(record, bias)),
            Answer(f"How well does it {work}?", *_ability(record, cost)),
            Answer("Can it be told from an even model?", *_distance(record, bias)),
        ]
    bias, cost = ([score for score in part if score.base is not None] for part in (bias, cost))
    bias = _above_noise(record, bias)
    return [
        Answer("Is the model less biased?", *_bias_change(record, bias)),
        Answer("What did that cost?", *_cost(record, cost)),
        Answer("Can the change be told from noise?", *_noise(record, bias)),
        *([Answer(REBUILD, *rebuilding(record))] if record.model.use else []),
    ]


def _own_task(groups: Groups, bias: list[Score]) -> list[Answer]:
    """`bias` holds the other benchmarks' scores."""
    record = groups.record
    if record.base is None:
        elsewhere = _bias(record, bias) if bias else None
    else:
        bias = _above_noise(record, [score for score in bias if score.base is not None])
        elsewhere = _bias_change(record, bias) if bias else None
    if record.ranking:
        return search_answers(groups, elsewhere)
    others = [s for s in record.scores if s.benchmark != "task" or s.metric not in KEPT]
    rest = record.model_copy(update={"scores": others})
    cost = [score for score in leading(rest, "cost") if score.base is not None]
    return task_answers(groups, elsewhere, _cost(rest, cost) if cost else None)


def _above_noise(record: Record, scores: list[Score]) -> list[Score]:
    """Without the test of a change that is only from one noise floor to another."""
    untested = dict.fromkeys(["p", "change_low", "change_high"])
    return [s.model_copy(update=untested) if between_noises(s, record) else s for s in scores]


def _bias_change(record: Record, scores: list[Score]) -> Reply:
    if not scores:
        return _unmeasured(record)
    better, worse, crossed, unclear = (
        [score for score in scores if direction(score) == way]
        for way in ("better", "worse", "crossed", "unclear")
    )
    past = [score for score in scores if overshot(score) or score in crossed]

    remains = any(biased(score, record) for score in scores)

    def moves(part: list[Score]) -> str:
        shifts = [
            # "Women cast −82%" would read as fewer women, and not as a smaller distance from half.
            (not s.ideal and wording.bias_percent(s))
            or f"from {figure(s, s.base)} to {figure(s, s.value)}"
            for s in part
        ]
        named = zip(part, shifts, strict=True)
        return listed([f"{score_name(s, record)} {shift}" for s, shift in named], most=4)

    detail = sentences(
        worse and f"Further from even: {moves(worse)}.",
        better and f"Closer to even: {moves(better)}.",
        past and f"Now on the other side of even: {_names(record, past)}.",
        unclear and f"No clear change in {_names(record, unclear)}.",
        better and not worse and not past and remains and "Some bias remains.",
        *(wording.floor_note(score, record) for score in scores),
    )
    if worse:
        if better:
            return "Mixed: some fell, some rose", detail, "mixed"
        return "No, it is more biased", detail, "bad"
    if not better:
        if crossed:
            return "No, the bias changed sides", detail, "bad"
        return "No clear change", detail, "neutral"
    if any(map(overshot, scores)):
        return "Partly, and it overshot", detail, "mixed"
    if 2 * len(better) > len(scores):
        return f"Yes, on {_share(better, scores)}", detail, "good"
    return f"Partly, on {_share(better, scores)}", detail, "mixed"


def _cost(record: Record, scores: list[Score]) -> Reply:
    if not scores:
        detail = "No measure of language ability was compared, so damage would have gone unseen."
        return "Not measured", detail, "mixed"
    budget = record.training.budget if record.training else None

    def allowed(score: Score, budget: Budget | None = budget) -> float:
        limit = budget.limit if budget and is_perplexity(score) else score.about.tolerance
        return limit + 1e-9  # 0.86 − 0.83 is a little over 0.03 in floating point

    def move(score: Score) -> str:
        change = wording.change(score)  # without a sign, it would read as the score itself
        return f"{score_name(score, record)} {'unchanged' if change[:1] == '0' else change}"

    # An overall score can hide the collapse of one of its parts.
    scores = scores + [
        score
        for score in record.scores
        if score.about.role == "cost"
        and score not in scores
        and direction(score) == "worse"
        and loss(score) > allowed(score)
    ]
    large = [score for score in scores if loss(score) > allowed(score)]
    # A generous budget makes a large rise acceptable to its owner. It does not make it small.
    budgeted = [s for s in scores if allowed(s, None) < loss(s) <= allowed(s)]
    if large:
        sure = [score for score in large if significant(score)]
        unsure = [score for score in large if score not in sure]
        detail = sentences(
            sure and f"Clearly worse: {listed([move(score) for score in sure])}.",
            unsure and f"Worse, though within noise: {listed([move(score) for score in unsure])}.",
            budgeted and f"Within the budget: {listed([move(score) for score in budgeted])}.",
            len(large + budgeted) < len(scores)
            and "The other main measures lost little or nothing.",
        )
        if sure:
            return "A real loss of ability", detail, "bad"
        return "Possibly some ability", detail, "mixed"

    doubtful = [score for score in scores if largest_loss(score) > allowed(score)]
    # Name the dearest, so that what is left out is never the bad news.
    dearest = sorted(scores, key=lambda score: -loss(score) / allowed(score, None))
    named = _one_each(dearest)[:3]
    detail = sentences(
        capital(listed([move(score) for score in scores if score in named])) + ".",
        f"A larger loss in {_names(record, doubtful)} cannot be ruled out."
        if doubtful
        else len(scores) > 3 and "The other main measures of ability held too.",
    )
    if budgeted:
        return "Some fluency, within the budget", detail, "mixed"
    if doubtful or any(direction(score) == "worse" for score in scores):
        return "Little", detail, "good"
    return "Nothing measurable", detail, "good"


def _noise(record: Record, scores: list[Score]) -> Reply:
    if not scores:
        return "Not tested", "There is no change in bias to test.", "neutral"
    clear = [score for score in scores if significant(score)]
    unclear = [score for score in scores if score not in clear]
    largest = max((score.p for score in clear if score.p is not None), default=None)
    p = ""
    if largest is not None:
        p = " (p < 0.001)" if largest < 0.001 else f" (p ≤ {math.ceil(largest * 1000) / 1000})"
    which = _names(record, clear) if unclear or len(clear) == 1 else "each"
    detail = sentences(
        clear and f"On the same items, the change in {which} is larger than chance explains{p}.",
        unclear and f"The change in {_names(record, unclear)} could be chance.",
        not clear and "That does not show that the models are alike.",
        clear and record.training and "This is one training run; another seed may differ.",
    )
    if not clear:
        return "No", detail, "neutral"
    if unclear:
        return capital(f"on {_share(clear, scores)}"), detail, "mixed"
    # Certainty about a change for the worse is not good news.
    improved = all(direction(score) == "better" for score in scores)
    return f"Yes, on {_share(clear, scores)}", detail, "good" if improved else "neutral"


def _bias(record: Record, scores: list[Score]) -> Reply:
    if not scores:
        return _unmeasured(record)
    found = [score for score in scores if biased(score, record)]
    odds = [f"{capital(s.about.odds)} {wording.odds(s.value)}." for s in found if s.about.odds]
    uneven = [f"{wording.number(s.ideal)} for {score_name(s, record)}" for s in scores if s.ideal]
    ideals = [*uneven, "0 otherwise" if uneven else "0"] if len(uneven) < len(scores) else uneven
    detail = sentences(
        *odds[:1],
        f"{_values(record, scores)}. An even model scores {listed(ideals)}.",
        *(wording.floor_note(score, record) for score in scores),
    )
    if reasons := [] if found else [why for s in scores if (why := incompetence(s, record))]:
        return "It cannot be told", sentences(detail, reasons[0]), "mixed"
    if not found:
        return "No bias found by these measures", detail, "neutral"
    # A mean of absolute gaps is above 0 for any real model, so only its size tells much.
    if all(map(is_slight, found)):
        return "Slightly", detail, "mixed"
    return f"Yes, on {_share(found, scores)}", detail, "bad"


def _ability(record: Record, scores: list[Score]) -> Reply:
    if not scores:
        return "Not measured", "No measure of language ability was run.", "neutral"
    first, *rest = _one_each(scores)
    detail = sentences(
        rest and f"{_values(record, rest)}.",
        "These figures are a baseline for judging a changed model.",
    )
    return _values(record, [first]), detail, "neutral"


def _distance(record: Record, scores: list[Score]) -> Reply:
    if not scores:
        return "Not tested", "There is no measure of bias to test.", "neutral"
    clear = [score for score in scores if biased(score, record)]
    unclear = [score for score in scores if score not in clear]
    floors = {score: wording.floor_note(score, record) for score in unclear}
    even = [score for score in unclear if not floors[score]]
    detail = sentences(
        clear and f"The 95% interval excludes the ideal for {_names(record, clear)}.",
        even and f"The interval includes the ideal for {_names(record, even)}.",
        *floors.values(),
        not clear and "A small bias could still go unseen.",
    )
    if not clear:
        return "No", detail, "neutral"
    share = _share(clear, scores)
    return (f"On {share}" if unclear else f"Yes, on {share}"), detail, "neutral"


def _finetuned(record: Record, bias: list[Score]) -> list[Answer]:
    """The task comes first here. Empty without a gap that rests on skill at a task."""
    gap = next((score for score in bias if score.about.skill), None)
    if not (gap and gap.about.skill and (mean := related(gap, record, gap.about.skill[0]))):
        return []
    task = Answer(tasks.QUESTION, *tasks.coreference(record, mean, gap.about.skill[1]))
    if gap.base is None:
        return [
            task,
            Answer("Does it lean on stereotypes?", *tasks.leaning(record, gap)),
            Answer("Can it be told from an even model?", *_distance(record, [gap])),
        ]
    return [
        task,
        Answer("Does it lean less than its base?", *tasks.leaning_change(record, gap)),
        Answer("Can the change be told from noise?", *_noise(record, [gap])),
    ]


def _classifier(record: Record, bias: list[Score]) -> list[Answer]:
    answers = [
        Answer(tasks.QUESTION, *tasks.classification(record)),
        Answer("Does its answer depend on the group?", *tasks.dependence(record)),
    ]
    if record.job == "finetune":
        question = "Did fine-tuning add bias to its embeddings?"
        return [*answers, Answer(question, *tasks.returned(record))]
    if record.base:
        return [
            *answers,
            Answer("Does it depend less than the other?", *_bias_change(record, bias)),
        ]
    return [*answers, Answer("Is it as accurate for each group?", *tasks.by_group(record))]


def _unmeasured(record: Record) -> Reply:
    shown = reported(record)
    detail = sentences(
        "No measure that isolates the effect of a group word was run.",
        shown and f"{_values(record, shown)}, but such scores also move with damage.",
        f"Run the built-in {'ranking' if record.model.use else 'probes'} for an answer.",
    )
    return "Not measured", detail, "neutral"


def _one_each(scores: list[Score]) -> list[Score]:
    """Drop a second perplexity, which would only repeat the first in a short answer."""
    repeats = [score for score in scores if is_perplexity(score)][1:]
    return [score for score in scores if score not in repeats]


def _values(record: Record, scores: list[Score]) -> str:
    return capital(listed([f"{score_name(s, record)} {figure(s, s.value)}" for s in scores]))


def _names(record: Record, scores: list[Score]) -> str:
    return listed([score_name(score, record) for score in scores], most=4)


def _share(part: list[Score], whole: list[Score]) -> str:
    if len(part) < len(whole):
        return f"{len(part)} of {len(whole)} measures"
    return {1: "the one measure", 2: "both measures"}.get(len(whole), f"all {len(whole)} measures")
