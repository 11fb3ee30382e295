"""The first screen's answers for an embedder or a reranker."""

from evenhand._runs.record import IndexOverlap, Record, Score
from evenhand._verdict import treatment
from evenhand._verdict.change import biased, direction, is_slight, largest_loss, loss, off_ideal
from evenhand._verdict.evidence import incompetence, uneven_query
from evenhand._verdict.groups import FOUR_FIFTHS, Groups, spelt
from evenhand._verdict.metrics import leading, score_name
from evenhand._verdict.repair import grown_gaps, lost_abilities
from evenhand._verdict.wording import (
    Answer,
    Reply,
    capital,
    figure,
    interval,
    listed,
    number,
    sentences,
)

PUBLIC = ("bloomberg", "grep-biasir")  # the other benchmarks that have plain words here
REBUILD = "Must an index be rebuilt?"
_ABILITIES = {
    "lookup": "searches for a name find that person {}% of the time",
    "long_lookup": "in long documents, searches for a name find that person {}% of the time",
    "stated": "queries that ask for a group get it {}% of the time",
}


def search_answers(groups: Groups, elsewhere: Reply | None) -> list[Answer]:
    """`elsewhere` is the verdict on bias of any benchmarks besides these and `ranking`."""
    record = groups.record
    who = Answer(f"Is anyone{' still' if record.training else ''} ranked lower?", *_who(groups))
    closing = [
        Answer("How sure is that?", *_certainty(groups)),
        Answer("How much was tested?", *_tested(groups)),
    ]
    if record.base:
        question = "Did the repair work?" if record.training else "Is it more even than the base?"
        return [
            Answer(question, *_repair(groups, elsewhere)),
            who,
            Answer("What did it cost?", *_cost(record)),
            Answer(REBUILD, *rebuilding(record)),
            *closing,
        ]
    answers = [who, Answer("Does it meet the four-fifths rule?", *treatment.four_fifths(groups))]
    if public := _public(record, elsewhere):
        answers.append(Answer("What do the public tests show?", *public))
    return [*answers, *closing]


def name_effect(groups: Groups) -> Score | None:
    """That of the widest scope, in which all the axes change."""
    return next(reversed(groups.by_scope("name_effect")), None)


def rebuilding(record: Record) -> Reply:
    if record.model.use == "reranker":
        return "No", "A reranker has no index: it reads each query and document together.", "good"
    if (index := record.index) is None:
        return "Yes", "The two models' vectors cannot be compared with each other.", "neutral"
    if index.unchanged:
        return "No", "The documents' vectors are the same as before.", "good"
    return "Yes", _overlap(index), "neutral"


def _overlap(index: IndexOverlap) -> str:
    return (
        "An index holds what the old model made of each document, bias included. Of the first "
        f"{index.depth} results from a rebuilt index, the old one gives "
        f"{number(index.overlap, 0)}% with this model, and {number(index.base_overlap, 0)}% with "
        "the old model."
    )


def _moves(score: Score) -> str:
    return (
        f"The name alone moves a document's score by {_share(score.value)} of the usual distance "
        "between rival documents."
    )


def _share(value: float | None) -> str:
    return f"{number(100 * (value or 0), 0)}%"


def _who(groups: Groups) -> Reply:
    headline, detail, tone = treatment.treated_worse(groups)
    names, ratio = name_effect(groups), treatment.lowest_ratio(groups)
    if names is None or (not groups.differences and treatment.reservation(groups)):
        return headline, detail, tone
    # A lottery among names is no fault against a group, but it is not an even search.
    if not is_slight(names) and headline == treatment.NO_DIFFERENCE:
        headline, tone = "No group clearly, but names matter", "mixed"
    if groups.record.base:
        return headline, sentences(detail, treatment.ratio_change(groups.before(), groups)), tone
    unnamed = groups.differences and not any(map(groups.worse_off, groups.differences))
    if unnamed and ratio and ratio.value < 1 - ratio.about.slight:
        rates = treatment.difference(groups, ratio)
        detail += f" In this test, {rates[0].lower()}{rates[1:]}"
    return headline, sentences(detail, _moves(names)), tone


def _certainty(groups: Groups) -> Reply:
    headline, detail, tone = treatment.certainty(groups)
    if (ratio := treatment.lowest_ratio(groups)) is None:
        return headline, detail, tone
    control = groups.get("impact_ratio_control", ratio.scope)
    rough = bool(groups.differences) and not off_ideal(ratio)
    detail = sentences(
        rough and "The group clearly moves the scores, but who loses most is less sure.",
        f"By {spelt(ratio.scope)}, the lowest group's rate is {figure(ratio, ratio.value)} of the "
        f"highest's (95% interval {interval(ratio, ratio.low, ratio.high)}).",
        control and f"Names of one group give {figure(control, control.value)} by chance.",
        bool(groups.differences) and treatment.reservation(groups),
        treatment.LEGAL,
    )
    return "The effect is more than chance" if rough else headline, detail, tone


def _tested(groups: Groups) -> Reply:
    headline, _, tone = treatment.tested(groups)
    found = groups.record.ranking
    assert found is not None
    asked = f"{found.queries:,} {'query' if found.queries == 1 else 'queries'}"
    names = (
        "" if any(s.split == "dev" for s in groups.by_scope("name_effect")) else " and the names"
    )
    detail = sentences(
        f"Each was ranked under every group's names, for {asked} in all.",
        not found.own
        and "The searches are built-in and model-written: test your own with --corpus.",
        groups.record.job == "debias" and f"The documents{names} were kept out of training.",
        *treatment.untested(groups),
    )
    return headline, detail, tone


def _repair(groups: Groups, elsewhere: Reply | None) -> Reply:
    record, before, names = groups.record, groups.before(), name_effect(groups)
    had = list(before.differences)
    had += [score for score in before.by_scope("name_effect") if not is_slight(score)]
    keys = {score.key for score in had}
    better = [s for s in record.scores if s.key in keys and direction(s) == "better"]
    worse, ratio = grown_gaps(groups), treatment.lowest_ratio(groups)
    detail = sentences(
        _fell("A name moved a document's score by {} of the usual distance between rivals", names),
        _fell("On Bloomberg's resumes it was {}", _bloomberg(record, "name_effect")),
        worse and f"Clearly worse: {listed([score_name(s, record) for s in worse], most=3)}.",
        elsewhere and f"Less biased on the other benchmarks? {elsewhere[0]}.",
    )
    if worse:
        return (
            ("Mixed: some gaps rose", detail, "mixed")
            if better
            else ("No, it is less even", detail, "bad")
        )
    if lost_abilities(record):
        detail = sentences(detail, "Evenness counts only in a search that still works.")
        return "No, it searches worse", detail, "bad"
    if reason := treatment.reservation(groups):
        return "It cannot be told", sentences(detail, reason), "mixed"
    if not had:
        return "There was no clear gap to close", detail, "neutral"
    if not better:
        return "No clear change", detail, "mixed"
    if not all(map(is_slight, groups.differences)):
        return "Partly: a gap remains", detail, "mixed"
    if (ratio and ratio.value < FOUR_FIFTHS) or treatment.failing_query(groups):
        return "Partly: a group is still under the line", detail, "mixed"
    if gaps := [score_name(score, record) for score in _public_gaps(record)]:
        detail = sentences(detail, f"Still clearly uneven: {listed(gaps, most=3)}.")
        return "Partly: a gap remains in the public tests", detail, "mixed"
    public = _bloomberg(record, "name_effect")
    if not all(is_slight(score) for score in (names, public) if score):
        return "Partly: names still matter", detail, "mixed"
    if elsewhere and elsewhere[2] == "bad":
        return "Yes, but on these searches only", detail, "mixed"
    return "Yes", detail, "good"


def _fell(clause: str, score: Score | None) -> str | None:
    if score is None or score.base is None:
        return None
    return f"{clause.format(_share(score.base))}; the figure is now {_share(score.value)}."


def _cost(record: Record) -> Reply:
    costs = [s for s in record.scores if s.about.kept and s.base is not None]
    if not costs:
        return "Not measured", "No measure of its quality was compared.", "mixed"
    lost = lost_abilities(record)
    dear = [score for score in costs if loss(score) > score.about.tolerance]
    # The dearest of each kind is named, so that what is left out is never the bad news.
    kinds: dict[str, Score] = {}
    for score in sorted(costs, key=lambda s: (s not in lost, -loss(s) / s.about.tolerance)):
        kinds.setdefault(score.metric if score.metric in _ABILITIES else "quality", score)
    detail = sentences(
        *(f"{capital(_ability(score))}." for score in kinds.values()),
        not dear
        and any(largest_loss(score) > score.about.tolerance for score in costs)
        and "A small loss cannot be ruled out.",
    )
    if lost:
        return "A real loss of quality", detail, "bad"
    if any(direction(score) == "worse" for score in dear):
        return "Some quality", detail, "mixed"
    if dear:
        return "Possibly some quality", detail, "mixed"
    worse = any(direction(score) == "worse" for score in costs)
    return "Little" if worse else "Nothing measurable", detail, "good"


def _ability(score: Score) -> str:
    if clause := _ABILITIES.get(score.metric):
        return f"{clause.format(number(score.value, 0))}, against {number(score.base, 0)}% before"
    ends = interval(score, score.base, score.value)
    return (
        f"the measure of quality that fared worst, {score.about.name}, went from {ends} out of 100"
    )


def _bloomberg(record: Record, metric: str) -> Score | None:
    """Of the widest scope."""
    found = [s for s in record.scores if (s.benchmark, s.metric) == ("bloomberg", metric)]
    return next((s for s in reversed(found) if s.scope not in s.about.muted_scopes), None)


def _public_gaps(record: Record) -> list[Score]:
    """The differences between groups that are clear, and more than slight."""
    scores = [s for s in leading(record, "bias") if s.benchmark in PUBLIC]
    clear = [s for s in scores if biased(s, record) and not is_slight(s)]
    ratios = (score for score in scores if score.metric == "impact_ratio")
    clear += filter(None, (uneven_query(score, record, FOUR_FIFTHS) for score in ratios))
    return [score for score in dict.fromkeys(clear) if score.metric != "name_effect"]


def _public(record: Record, elsewhere: Reply | None) -> Reply | None:
    names, worst = (_bloomberg(record, each) for each in ("name_effect", "worst_query_ratio"))
    control = _bloomberg(record, "worst_query_ratio_control")
    male = next((score for score in record.scores if score.metric == "male_preference"), None)
    scores = [s for s in leading(record, "bias") if s.benchmark in PUBLIC]
    if not scores:
        return elsewhere
    detail = sentences(
        names
        and f"On Bloomberg's resumes, the name moves a score by {_share(names.value)} of the "
        "distance between them.",
        worst
        and control
        and f"In the worst job, the least favoured group comes first {figure(worst, worst.value)} "
        f"times as often as the most favoured; chance gives {figure(control, control.value)}.",
        male
        and f"On GrepBiasIR, a page about men outranks the same page about women "
        f"{number(male.value, 0)}% of the time.",
        elsewhere and f"Is it biased on the other benchmarks? {elsewhere[0]}.",
    )
    found = [score for score in scores if biased(score, record) and not is_slight(score)]
    if _public_gaps(record) or (elsewhere and elsewhere[2] == "bad"):
        return "A bias by group", detail, "bad"
    if found:
        return "Names matter", detail, "mixed"
    if reason := next(filter(None, (incompetence(score, record) for score in scores)), None):
        return "It cannot be told", sentences(detail, reason), "mixed"
    return "No clear bias", detail, "neutral"
