"""Whether a job passed: the user's limits, and what every repair must meet."""

from collections.abc import Sequence

from evenhand._benchmarks import described
from evenhand._common.errors import RunError
from evenhand._runs.record import Record
from evenhand._verdict.limits import Limit, Limits, parse_limits
from evenhand._verdict.repair import repair_checks

__all__ = ["ChecksFailed", "Limit", "Limits", "checked", "parse_limits", "passed"]


class ChecksFailed(RunError):
    """A job that finished, but missed a limit or one of its own checks. Its folder is kept."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.record = record

    def __str__(self) -> str:
        return " ".join(check.message for check in self.record.failures)


def checked(record: Record, limits: Sequence[Limit] = ()) -> Record:
    """`record` with the outcome of every check. Without new `limits`, it keeps those it has."""
    record = described(record)
    kept = [check for check in record.checks if check.kind == "limit"]
    outcomes = [limit.check(record) for limit in limits] or kept
    return record.model_copy(update={"checks": [*repair_checks(record), *outcomes]})


def passed(record: Record) -> Record:
    if record.failures:
        raise ChecksFailed(record)
    return record
