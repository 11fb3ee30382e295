"""Naming, ordering and choosing scores, by what their metrics say of themselves."""

import math
from collections.abc import Iterable

from evenhand._axes.domains import domain_of
from evenhand._runs.metric import Role
from evenhand._runs.record import Record, Score


def is_perplexity(score: Score) -> bool:
    return score.about.unit == "perplexity"


def metric_name(score: Score, record: Record) -> str:
    name = score.about.name
    masked = record.model.kind != "causal"
    return name.replace("perplexity", "pseudo-perplexity") if masked else name


def score_name(score: Score, record: Record) -> str:
    """The metric's name, with the scope where the record has several."""
    name = metric_name(score, record)
    if score.scope != score.about.main_scope and len(siblings(score, record)) > 1:
        name = f"{name} ({scope_name(score)})"
    return dict(score.about.scope_names).get(score.scope, name)


def scope_name(score: Score) -> str:
    return "F1" if score.scope == "f1" else score.scope.replace("_", " ")


def title_of(record: Record, benchmark: str) -> str:
    return next((s.about.benchmark for s in record.scores if s.benchmark == benchmark), benchmark)


def related(score: Score, record: Record, metric: str | None) -> Score | None:
    """Another metric of the same benchmark and scope."""
    return next((s for s in siblings(score, record, metric or "") if s.scope == score.scope), None)


def siblings(score: Score, record: Record, metric: str | None = None) -> list[Score]:
    """The same metric, or another of the same benchmark, in every scope."""
    key = score.benchmark, score.metric if metric is None else metric
    return [other for other in record.scores if (other.benchmark, other.metric) == key]


def in_order(scores: Iterable[Score]) -> list[Score]:
    """The most telling first."""
    return sorted(scores, key=lambda s: math.inf if s.about.rank is None else s.about.rank)


def by_benchmark(scores: Iterable[Score]) -> dict[str, list[Score]]:
    found: dict[str, list[Score]] = {}
    for score in scores:
        found.setdefault(score.benchmark, []).append(score)
    return found


def leading(record: Record, role: Role) -> list[Score]:
    """The scores that speak for a role: those of the record's axes, and the overall ones."""
    axes = {name for axis in record.axes for name in (axis.name, domain_of(axis.name))}

    def leads(score: Score) -> bool:
        if score.scope in score.about.muted_scopes or related(score, record, score.about.rate):
            return False
        if score.about.scopes:
            return score.scope in score.about.scopes
        # Bias that grew in a group nobody trained on must still reach the verdict.
        if role == "bias":
            return True
        return score.scope in axes or not axes & {s.scope for s in siblings(score, record)}

    return in_order(
        score
        for score in record.scores
        if score.about.role == role and not math.isnan(score.value) and leads(score)
    )


def ran_whole(record: Record, benchmark: str) -> bool:
    cut = (notice.benchmark for notice in record.notices if notice.kind in ("sampled", "skipped"))
    return benchmark not in cut


def search_headlines(record: Record) -> list[Score]:
    """Of a search's hundreds of scores, those for a short table."""
    finer = ("worst_query_ratio", "score_gap", "group_effect")
    main = [s for s in leading(record, "bias") if s.metric not in finer] + leading(record, "cost")
    if ran_whole(record, "bloomberg"):
        main += [s for s in record.scores if s.scope in s.about.muted_scopes and s.about.rate]
    return [score for score in record.scores if score in main]


def reported(record: Record) -> list[Score]:
    """Of the scores that are reported but not judged, each benchmark's first metric."""
    groups = by_benchmark(leading(record, "reported")).values()
    return [score for scores in groups for score in scores if score.metric == scores[0].metric]
