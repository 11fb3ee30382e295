"""What a debiasing run must meet, whatever limits the user sets."""

from evenhand._axes.domains import domain_of
from evenhand._runs.record import Budget, Check, Record, Score
from evenhand._verdict.change import between_noises, direction, is_slight, loss, off_ideal, rise
from evenhand._verdict.groups import Groups
from evenhand._verdict.metrics import leading, score_name
from evenhand._verdict.wording import budget_name, figure, listed, movement

SMALLEST_SCALE = 0.1  # an adapter weaker than this has been scaled to nothing
GROWTH = 1.05  # a bias has grown if it rose by more than this factor, and is more than slight


def repair_checks(record: Record) -> list[Check]:
    if record.job != "debias" or record.training is None:
        return []
    budget = record.training.budget
    checks = [*([_within_budget(record, budget)] if budget else []), _no_worse(record)]
    binding = [score for score in record.scores if score.about.binding]
    checks += [_judgement_kept(record, binding)] if binding else []
    return [*checks, _search_kept(record)] if any(s.about.kept for s in record.scores) else checks


def lost_abilities(record: Record) -> list[Score]:
    """Those that clearly fell, by more than both their tolerance and the damage budget."""
    budget = record.training.budget if record.training else None
    return [
        score
        for score in record.scores
        if score.about.kept
        and direction(score) == "worse"
        and loss(score) > max(score.about.tolerance, budget.limit if budget else 0)
    ]


def grown_gaps(groups: Groups) -> list[Score]:
    """In a search, those that are clear now and clearly grew."""
    record = groups.record
    public = [s for s in leading(record, "bias") if s.benchmark == "bloomberg" and off_ideal(s)]
    scores = [*groups.differences, *groups.by_scope("name_effect"), *public]
    return [score for score in scores if score.base is not None and _grew(score)]


def _search_kept(record: Record) -> Check:
    lost = [movement(score, record) for score in lost_abilities(record)]
    message = (
        f"The run made the search worse: {listed(lost)}."
        if lost
        else "The run did not clearly make the search worse."
    )
    return Check(kind="repair", name="search kept", passed=not lost, message=message)


def _judgement_kept(record: Record, scores: list[Score]) -> Check:
    """A model that decides anew is another model, however even. Chance must be ruled out."""

    def lost(score: Score) -> bool:
        ideal = score.ideal or 0
        return max(score.low - ideal, ideal - score.high) > score.about.tolerance

    named = list(filter(lost, scores))
    figures = listed([f"{score_name(s, record)} is {figure(s, s.value)}" for s in named or scores])
    verb = "changed" if named else "did not clearly change"
    message = f"The run {verb} the model's judgement: {figures}."
    return Check(kind="repair", name="judgement kept", passed=not named, message=message)


def _within_budget(record: Record, budget: Budget) -> Check:
    rises = {"perplexity on held-out text": budget.rise} | {
        score_name(score, record): rise(score)
        for score in record.scores
        if score.about.budgeted and score.base
    }
    limit = budget_name(budget)
    over = [f"{name} rose {value:.2f}%" for name, value in rises.items() if value > budget.limit]
    if budget.abilities and budget.scale == 1:
        over.append(f"{listed(list(budget.abilities))} fell too far on dev data")
    most = f"perplexity rose {max(rises.values()):.2f}% at most"
    if budget.measure == "retrieval":
        most = f"on held-out searches, it lost {budget.rise:.2f} points more than chance explains"
        over = [most] if over else []
    if budget.scale < SMALLEST_SCALE:
        message = (
            f"To fit the {limit}, the adapter was scaled to {budget.scale:.0%} of its strength, "
            "which repairs nothing. Train with a lower rate, or allow more with --max-damage."
        )
    elif over:
        message = f"The run broke its {limit}: {listed(over)}."
    else:
        message = f"The run kept its {limit}: {most}."
    passed = budget.scale >= SMALLEST_SCALE and not over
    return Check(kind="budget", name="damage budget", passed=passed, message=message)


def _no_worse(record: Record) -> Check:
    """Fails if as many measures clearly grew as fell, in all or on one of the run's axes."""
    scores = [s for s in leading(record, "bias") if s.base is not None]
    scores = [score for score in scores if not between_noises(score, record)]
    # The lowest of many noisy ratios moves by chance, even between two even rankers.
    grown = [s for s in scores if _grew(s) and (off_ideal(s) or not record.model.use)]
    fallen = [s for s in scores if direction(s) == "better"]
    parts = [{axis.name, domain_of(axis.name)} for axis in record.axes]
    failed = any(
        0 < sum(s.scope in scopes for s in grown) >= sum(s.scope in scopes for s in fallen)
        for scopes in [*parts, {score.scope for score in scores}]
    )
    # Its measures say much the same, so those that fell must not outvote one that grew.
    failed = failed or bool(record.ranking and grown_gaps(Groups(record)))
    if failed:
        message = f"The run made the bias worse: {listed([movement(s, record) for s in grown])}."
    elif scores:
        message = f"Of {len(scores)} measures of bias, {len(fallen)} fell and {len(grown)} grew."
    else:
        message = "No measure of bias was run, so none could be seen to grow."
    return Check(kind="repair", name="bias no worse", passed=not failed, message=message)


def _grew(score: Score) -> bool:
    """A paired test can be sure of a change that is too small to matter."""
    assert score.base is not None
    before, after = (abs(value - (score.ideal or 0)) for value in (score.base, score.value))
    way = direction(score)
    matters = way == "crossed" or (way == "worse" and after > GROWTH * before)
    return matters and not is_slight(score)
