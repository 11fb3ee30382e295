"""`--fail-above` and `--fail-below`. A limit passes only on evidence."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from evenhand._benchmarks import BENCHMARKS
from evenhand._common.errors import InputError, unknown
from evenhand._runs.record import Check, Record, Score
from evenhand._verdict.change import loss, rise
from evenhand._verdict.evidence import doubt, uneven_query
from evenhand._verdict.metrics import ran_whole

RANKING, BLOOMBERG = "ranking", "bloomberg"
NAMED = 4  # scores that a check's message spells out

Side = Literal["above", "below"]
Limits = Mapping[str, float | str]  # by `[benchmark.]metric[.scope]`


@dataclass(frozen=True)
class Limit:
    """It applies to every score that matches."""

    side: Side
    name: str
    benchmark: str | None
    metric: str
    scope: str | None
    value: float

    def __str__(self) -> str:
        return f"--fail-{self.side} {self.name}={self.value:g}"

    def check(self, record: Record) -> Check:
        scores = [
            score
            for score in record.scores
            if score.metric == self.metric
            and self.benchmark in (None, score.benchmark)
            and self.scope in (None, score.scope)
        ]
        # Beside a search's own scores, Bloomberg's test may be a sample, or lack its data.
        beside = self.benchmark is None and any(s.benchmark == RANKING for s in scores)
        partial = beside and not ran_whole(record, BLOOMBERG)
        unsure = [score for score in scores if partial and self._misses_by_chance(score)]
        readings = [found for s in scores if s not in unsure and (found := self._read(s))]
        missed = [text for within, text in readings if not within]
        # Opposite biases for two queries must not cancel out.
        ratios = [s for s in scores if s.metric == "impact_ratio" and self.side == "below"]
        worst = filter(None, (uneven_query(score, record, self.value) for score in ratios))
        missed = missed or [found[1] for score in worst if (found := self._read(score))]
        gaps = list(dict.fromkeys(self._gaps(record, scores, beside)))
        if missed:
            way = "over" if self.side == "above" else "under"
            message = _brief([f"{text}, {way} the limit of {self.value:g}." for text in missed])
        elif gaps:
            message = f"{self} could not be checked. {_brief(gaps)}"
        else:
            message = f"{self} holds. {_brief([f'{text}.' for _, text in readings])}"
            message += _left_out(record, self.metric, len(unsure)) if partial else ""
        return Check(kind="limit", name=str(self), passed=not (missed or gaps), message=message)

    def _misses_by_chance(self, score: Score) -> bool:
        """Bloomberg's sample has so few names that even a fair model's groups lie far apart."""
        if score.benchmark != BLOOMBERG or score.metric == "name_effect":
            return False
        values = score.value, score.low, score.high
        found = (self._read(score.model_copy(update={"value": value})) for value in values)
        within, *ends = (each is None or each[0] for each in found)
        return not within and any(ends)

    def _read(self, score: Score) -> tuple[bool, str] | None:
        """Whether the score is within the limit, and its figures. None if that cannot be said."""
        text = f"{score.benchmark} {score.metric} ({score.scope}) is {score.value:.4g}"
        if self.side == "below":
            return score.value >= self.value, text
        if score.ideal == 0 and score.value >= 0:
            return score.value <= self.value, text
        if score.ideal is not None:
            distance, unit = abs(score.value - score.ideal), " from its ideal"
        elif score.base is None:
            return None
        elif score.about.role == "cost" and not score.about.relative:
            distance, unit = loss(score), " worse than the base"
        elif score.base <= 0:
            return None
        elif score.about.role == "cost":
            distance, unit = loss(score), "% worse than the base"
        else:
            distance, unit = rise(score), "% above the base"
        return distance <= self.value, f"{text}: {distance:.3g}{unit}"

    def _gaps(self, record: Record, scores: Sequence[Score], beside: bool) -> Iterator[str]:
        """Why the scores, even within the limit, do not show that the model is."""
        for notice in record.notices:
            name = notice.benchmark
            if notice.kind != "skipped" or name is None or self.benchmark not in (None, name):
                continue
            # A part of a benchmark that is missing does not matter to a limit on another part.
            elsewhere = self.scope and name != "task" and any(s.benchmark == name for s in scores)
            elsewhere = elsewhere or (beside and name == BLOOMBERG)
            if self.metric in BENCHMARKS[name].metrics and not elsewhere:
                yield notice.message
        if not scores:
            yield "No such score was measured."
        elif record.ranking and self.benchmark is None and not beside:
            # A public test must not stand in for a search on which the model ranks nothing.
            about = BENCHMARKS[RANKING].metrics.get(self.metric)
            if about and about.role == "bias" and self.scope in (None, *record.ranking.groups):
                yield f"{self.metric} is undefined for {RANKING}, or was not measured."
        # A ratio of 0 to 0 is left out, and so is an axis on which no row could be changed.
        measured = {(s.benchmark, s.scope) for s in scores if s.about.role == "bias"}
        for asked in record.scores if self.scope is None else ():
            meant = asked.metric == "coverage" and asked.benchmark in dict(measured)
            if meant and (asked.benchmark, asked.scope) not in measured:
                yield f"{self.metric} is undefined for {asked.scope}, or was not measured."
        for score in scores:
            if self._read(score) is None:
                yield f"{score.key} has no ideal, and no base model's score to compare it with."
            elif reason := doubt(score, record):
                yield reason


def _left_out(record: Record, metric: str, unsure: int) -> str:
    """What a limit that holds has not shown about Bloomberg's test."""
    if unsure:
        return (
            f" In Bloomberg's sample, {unsure} score(s) miss it by no more than chance explains. "
            f"--benchmark {BLOOMBERG} holds the whole test to it."
        )
    ran = any(score.benchmark == BLOOMBERG for score in record.scores)
    due = metric in BENCHMARKS[BLOOMBERG].metrics
    return " Bloomberg's test was skipped, so it is not covered." if due and not ran else ""


def _brief(sentences: Sequence[str]) -> str:
    """A limit can cover dozens of groups, and the record has all their scores."""
    more = len(sentences) - NAMED
    return " ".join([*sentences[:NAMED], *([f"So it is for {more} more."] if more > 0 else [])])


def parse_limits(
    above: Limits | None, below: Limits | None, benchmarks: Sequence[str], added: Sequence[str] = ()
) -> list[Limit]:
    """Refuse a limit on what will not run: `benchmarks`, or else the default audit and `added`."""
    for chosen in benchmarks:
        if chosen not in BENCHMARKS:
            raise unknown("benchmark", chosen, BENCHMARKS)
    running = benchmarks or [*(name for name, b in BENCHMARKS.own.items() if b.default), *added]
    sides: dict[Side, Limits | None] = {"above": above, "below": below}
    for side, given in sides.items():
        if not isinstance(given or {}, Mapping):
            raise InputError(f"fail_{side} takes a dictionary, such as {{'flip_rate': 1}}.")
    return [
        _parse(side, name, value, running)
        for side, given in sides.items()
        for name, value in (given or {}).items()
    ]


def _parse(side: Side, name: str, given: float | str, running: Sequence[str]) -> Limit:
    option = f"--fail-{side}"
    first, _, rest = name.partition(".")
    benchmark, rest = (first, rest) if first in BENCHMARKS else (None, name)
    metric, _, scope = rest.partition(".")
    meant = [benchmark] if benchmark else list(dict.fromkeys([*BENCHMARKS.own, *running]))
    if not (having := [each for each in meant if metric in BENCHMARKS[each].metrics]):
        known = dict.fromkeys(other for each in meant for other in BENCHMARKS[each].metrics)
        raise unknown(f"{option} metric", metric, known)
    if not set(having) & set(running):
        raise InputError(f"{option} {name} needs --benchmark {' or '.join(having)}.")
    try:
        value = float(given)
    except (TypeError, ValueError):
        value = math.nan
    if math.isnan(value) or (side == "above" and value < 0):
        least = " of 0 or more" if side == "above" else ""
        raise InputError(f"{option} {name} needs a number{least}, not '{given}'.")
    return Limit(side, name, benchmark, metric, scope or None, value)
