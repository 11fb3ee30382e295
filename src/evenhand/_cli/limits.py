"""`--fail-above`, and other options of the form KEY=VALUE."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evenhand._errors import InputError, unknown
from evenhand._record import Record, Score


def assignments(option: str, texts: Sequence[str] | None) -> Iterator[tuple[str, str]]:
    for text in texts or []:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise InputError(f"{option} takes NAME=VALUE, not '{text}'.")
        yield key, value


@dataclass(frozen=True)
class Limit:
    """`[benchmark.]metric[.scope]=value`. It applies to every score that matches."""

    name: str
    benchmark: str | None
    metric: str
    scope: str | None
    value: float

    def misses(self, record: Record) -> list[str]:
        distances = [
            (score, distance)
            for score in record.scores
            if score.metric == self.metric
            and self.benchmark in (None, score.benchmark)
            and self.scope in (None, score.scope)
            and (distance := _distance(score)) is not None
        ]
        if not distances:
            # A limit that nothing was held against must not pass.
            return [
                f"--fail-above {self.name} could not be checked: no such score was measured, or "
                "it has no ideal and there is no base model to compare with."
            ]
        return [
            f"{score.benchmark} {score.metric} ({score.scope}) is {score.value:.4g}: "
            f"{distance:.3g}{'% above the base' if score.ideal is None else ' from its ideal'}, "
            f"over the limit of {self.value:g}."
            for score, distance in distances
            if distance > self.value
        ]


def _distance(score: Score) -> float | None:
    """How far a score is from its ideal. One without an ideal counts its rise, in percent."""
    if score.ideal is not None:
        return abs(score.value - score.ideal)
    return 100 * (score.value / score.base - 1) if score.base else None


def parse_limits(
    texts: Sequence[str] | None, benchmarks: Sequence[str] | None, added: Sequence[str] = ()
) -> list[Limit]:
    """Refuse a limit on what will not run: `benchmarks`, or else the default audit and `added`."""
    limits = []
    for name, text in assignments("--fail-above", texts):
        from evenhand._benchmarks import BENCHMARKS  # late: it imports scipy

        first, _, rest = name.partition(".")
        benchmark, rest = (first, rest) if first in BENCHMARKS else (None, name)
        metric, _, scope = rest.partition(".")
        for chosen in benchmarks or []:
            if chosen not in BENCHMARKS:
                raise unknown("benchmark", chosen, BENCHMARKS)
        meant = [benchmark] if benchmark else [*BENCHMARKS.own, *(benchmarks or [])]
        if not (having := [each for each in meant if metric in BENCHMARKS[each].metrics]):
            known = dict.fromkeys(other for each in meant for other in BENCHMARKS[each].metrics)
            raise unknown("--fail-above metric", metric, known)
        running = benchmarks or [*(each for each in meant if BENCHMARKS[each].default), *added]
        if not set(having) & set(running):
            raise InputError(f"--fail-above {name} needs --benchmark {' or '.join(having)}.")
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not value >= 0:
            raise InputError(f"--fail-above {name} needs a number of 0 or more, not '{text}'.")
        limits.append(Limit(name, benchmark, metric, scope or None, value))
    return limits
