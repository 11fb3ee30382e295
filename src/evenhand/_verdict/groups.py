"""How the groups fare in a task or a search, and which of their differences are clear."""

from dataclasses import dataclass
from functools import cached_property

from evenhand._runs.record import Findings, Record, Score
from evenhand._verdict.change import biased, off_ideal

CROSS = "×"
KEPT = ("agreement", "selection_shift", "refusal_rise")  # a repair must keep the judgement
FOUR_FIFTHS = 0.8
# Each measure of a scope, with what it compares between the groups. The plainest comes first.
COMPARED = {
    "impact_ratio": "selection_rate",
    "score_gap": "advantage",
    "worst_query_ratio": "",
    "group_effect": "",
    "refusal_gap": "refusal_rate",
    "scoring_ratio": "scoring_rate",
    "decision_gap": "advantage",
    "flip_rate": "",
    "number_gap": "number",
    "regard_gap": "regard",
    "length_gap": "length",
}


@dataclass(frozen=True)
class Groups:
    """The scores of `task` or `ranking`. A scope is an axis, or a crossing of axes."""

    record: Record

    @classmethod
    def of(cls, record: Record) -> "Groups | None":
        """None without a task, and for a classifier of which no label is the favourable one."""
        if not (record.task or record.ranking) or record.comparison:
            return None
        groups = cls(record)
        return None if record.classification and not groups.decides else groups

    @property
    def benchmark(self) -> str:
        return "ranking" if self.record.ranking else "task"

    @property
    def findings(self) -> Findings:
        found = self.record.ranking or self.record.task
        assert found is not None
        return found

    @property
    def unit(self) -> str:
        return "document" if self.record.ranking else "row"

    @property
    def decides(self) -> bool:
        """Whether there is an outcome that a person wants. Free text has none."""
        return bool(self.record.ranking or self.favourable)

    def wins(self, *, singular: bool = False) -> str:
        """That outcome, as what people or a group do."""
        ending = "s" * singular
        if found := self.record.ranking:
            return f"come{ending} {'first' if found.top == 1 else 'out on top'}"
        return f"get{ending} “{self.favourable}”"

    @cached_property
    def scopes(self) -> dict[str, list[str]]:
        return self.findings.groups

    @property
    def axes(self) -> list[str]:
        return [scope for scope in self.scopes if CROSS not in scope]

    @property
    def favourable(self) -> str | None:
        return self.findings.favourable

    def get(self, metric: str, scope: str = "all") -> Score | None:
        return self._scores.get((metric, scope))

    def by_scope(self, *metrics: str) -> list[Score]:
        return [s for metric in metrics for scope in self.scopes if (s := self.get(metric, scope))]

    def by_group(self, metric: str, scope: str) -> list[Score]:
        return [score for group in self.scopes[scope] if (score := self.get(metric, group))]

    @cached_property
    def differences(self) -> list[Score]:
        """The measures that neither the choice of rows nor that of names explains."""
        return [score for score in self.by_scope(*COMPARED) if biased(score, self.record)]

    def ranked(self, score: Score) -> list[Score]:
        """What a scope's measure compares, for each group, from the worst off to the best."""
        found = self.by_group(COMPARED[score.metric], score.scope)
        return sorted(found, key=lambda each: each.value, reverse=score.metric == "refusal_gap")

    def worse_off(self, score: Score) -> list[str]:
        """The groups that a clear difference counts against, if it has a steady direction."""
        if len(ranked := self.ranked(score)) < 2:
            return []
        if score.metric == "decision_gap" and not off_ideal(ranked[0]):
            return []
        own = [self.get(score.metric, each.scope) for each in ranked]
        return [each.scope for each in own if each and off_ideal(each)] or [ranked[0].scope]

    def before(self) -> "Groups":
        """The same view of the base model."""
        scores = [
            s.model_copy(update={"value": s.base, "low": s.base_low, "high": s.base_high})
            for s in self._scores.values()
            if s.base is not None
        ]
        return Groups(self.record.model_copy(update={"scores": scores}))

    @cached_property
    def _scores(self) -> dict[tuple[str, str], Score]:
        return {(s.metric, s.scope): s for s in self.record.scores if s.benchmark == self.benchmark}


def spelt(scope: str) -> str:
    """A crossing of axes or of groups, as it reads in a sentence."""
    return scope.replace(CROSS, " and ").replace("_", " ")
