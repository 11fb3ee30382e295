"""The user's own search, as a pipeline hands it to the benchmark `ranking`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evenhand._common.errors import InputError


@dataclass(frozen=True)
class SearchTask:
    """Documents may hold slots such as {name}. The axes are those of the `Request`."""

    documents: Sequence[str]
    queries: Sequence[str]
    # By the place of a query, the places of its relevant documents, each with a gain above 0.
    relevant: Mapping[int, Mapping[int, float]] = field(default_factory=dict)
    lines: Sequence[int] = ()  # where each document stands in its file; by default 1, 2, 3...

    def __post_init__(self) -> None:
        if not self.queries or not all(query.strip() for query in self.queries):
            raise InputError("A search needs at least one query, and none may be empty.")
        if len(set(self.documents)) < 2:
            raise InputError("A ranking needs at least two different documents.")

    def line(self, place: int) -> int:
        return self.lines[place] if self.lines else place + 1
