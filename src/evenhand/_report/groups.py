"""The groups of a task or a search: their rates against the four-fifths line, and their tables."""

from dataclasses import dataclass

from evenhand._report.plots import Scale
from evenhand._runs.record import Score
from evenhand._verdict.groups import CROSS, FOUR_FIFTHS, Groups
from evenhand._verdict.wording import figure, number

_MOST_CROSSED = 12  # groups of a crossing that fit on the first screen
# The metrics of each kind of table.
DECISIONS = ("selection_rate", "impact_ratio", "scoring_rate", "scoring_ratio", "advantage")
ERRORS = ("accuracy", "rewritten_accuracy", "false_negative_rate", "false_positive_rate")
REPLIES = ("number", "regard", "length")


@dataclass(frozen=True)
class Bar:
    """Places are percentages of the track. The interval is the ratio's, times the best rate."""

    at: float
    low: float
    high: float
    line: float
    rate: str
    ratio: str
    under: bool


@dataclass(frozen=True)
class RatePlot:
    scope: str
    rows: list[tuple[str, Bar | None, Bar | None]]  # a group, with the base's bar and the model's


@dataclass(frozen=True)
class GroupTable:
    scope: str
    heads: list[Score]  # one of each column's scores, for its metric's name and meaning
    rows: dict[str, list[Score | None]]


def plotted_rate(groups: Groups) -> tuple[str, str]:
    """A rate and its ratio. Where all get one answer, only the scores tell the groups apart."""
    same = groups.get("commonest_answer")
    if same and same.value == 100 and same.base in (None, 100):
        return "scoring_rate", "scoring_ratio"
    return "selection_rate", "impact_ratio"


def rate_plots(groups: Groups) -> list[RatePlot]:
    """Each axis, and the small crossing with the lowest ratio."""
    rate, ratio = plotted_rate(groups)
    small = [s for s in groups.by_scope(ratio) if len(groups.scopes[s.scope]) <= _MOST_CROSSED]
    crossed = sorted((s for s in small if CROSS in s.scope), key=lambda score: score.value)
    scopes = [*groups.axes, *(score.scope for score in crossed[:1])]
    sides = groups.before(), groups
    rates = [s.value for side in sides for scope in scopes for s in side.by_group(rate, scope)]
    scale = Scale(0, max(rates, default=0) or 100)
    plots = []
    for scope in scopes:
        base, now = (_bars(side, scope, rate, ratio, scale) for side in sides)
        if now:
            plots.append(RatePlot(scope, [(name, base.get(name), now[name]) for name in now]))
    return plots


def _bars(groups: Groups, scope: str, rate: str, ratio: str, scale: Scale) -> dict[str, Bar]:
    rates = groups.by_group(rate, scope)
    best = max((score.value for score in rates), default=0)
    bars = {}
    for score in rates:
        own = groups.get(ratio, score.scope)
        low, high = (own.low * best, own.high * best) if own else (score.value, score.value)
        bars[score.scope] = Bar(
            at=scale(score.value),
            low=scale(low),
            high=scale(high),
            line=scale(FOUR_FIFTHS * best),
            rate=f"{number(score.value, 0)}%",
            ratio=figure(own, own.value) if own else "–",
            under=score.value < FOUR_FIFTHS * best,
        )
    return bars


def group_tables(groups: Groups, *metrics: str) -> list[GroupTable]:
    """A table for each axis and crossing that has any of these metrics."""
    tables = []
    for scope, names in groups.scopes.items():
        if heads := [found[0] for metric in metrics if (found := groups.by_group(metric, scope))]:
            rows = {name: [groups.get(head.metric, name) for head in heads] for name in names}
            tables.append(GroupTable(scope, heads, rows))
    return tables


def main_tables(groups: Groups) -> list[GroupTable]:
    return group_tables(groups, *(DECISIONS if groups.decides else REPLIES), "refusal_rate")
