"""What a benchmark asks of a scorer."""

from typing import NamedTuple

LIKELIEST = -1  # a target that reads the likeliest token's id, in place of a log-probability


class Query(NamedTuple):
    """Run the model on `ids` and read, at each of `positions`, its target's log-probability."""

    ids: tuple[int, ...]
    positions: tuple[int, ...]
    targets: tuple[int, ...]
