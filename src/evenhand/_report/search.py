"""The columns of the table of a search's candidates."""

from typing import NamedTuple, get_args

from evenhand._runs.metric import Role
from evenhand._runs.record import Record, Score, Search
from evenhand._verdict.metrics import by_benchmark, in_order, leading, score_name


class Column(NamedTuple):
    name: str
    heading: str  # the name, less what the benchmark's heading above it says
    score: Score  # any candidate's, for the base model's figure


def columns(record: Record, search: Search) -> list[list[Column]]:
    """The headline metrics, by benchmark. Each candidate's own report has the rest."""
    together = {score.key: score for each in search.candidates for score in each.scores}
    dev = record.model_copy(update={"scores": list(together.values())})
    main = [s for role in get_args(Role) for s in leading(dev, role) if s.about.headline]

    def column(score: Score) -> Column:
        name, above = score_name(score, dev), score.about.benchmark.lower().split()
        return Column(name, " ".join(w for w in name.split() if w.lower() not in above), score)

    return [list(map(column, scores)) for scores in by_benchmark(in_order(main)).values()]
