"""Whether a job passed: the user's limits, and what every repair must meet."""

from collections.abc import Sequence

from evenhand._checks.limits import Limit, Limits, parse_limits
from evenhand._checks.repair import repair_checks
from evenhand._errors import ChecksFailed
from evenhand._record import Record

__all__ = ["Limit", "Limits", "checked", "parse_limits", "passed"]


def checked(record: Record, limits: Sequence[Limit] = ()) -> Record:
    """`record` with the outcome of every check. Without new `limits`, it keeps those it has."""
    kept = [check for check in record.checks if check.kind == "limit"]
    outcomes = [limit.check(record) for limit in limits] or kept
    return record.model_copy(update={"checks": [*repair_checks(record), *outcomes]})


def passed(record: Record) -> Record:
    if record.failures:
        raise ChecksFailed(record)
    return record
