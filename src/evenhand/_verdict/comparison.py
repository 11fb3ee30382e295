"""Reading a comparison: the order of its methods, the front, the ties and the verdict."""

from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np

from evenhand._runs.record import Entry, Record, Score
from evenhand._verdict.change import ALPHA, loss, off_ideal
from evenhand._verdict.groups import KEPT
from evenhand._verdict.metrics import is_perplexity, leading, score_name, search_headlines
from evenhand._verdict.wording import Answer, capital, listed, movement, number, sentences

SMALL_DAMAGE = 2  # percent of perplexity, as in a run's verdict
FAIRNESS, JUDGEMENT = "Fairness on your prompts", "Judgement on your prompts"
RANKING, SEARCH = "Fairness of the ranking", "Quality of the search"
GAPS = ("decision_gap", "name_effect")


def task_scores(record: Record, *metrics: str) -> list[Score]:
    """Those of a task or a ranking that speak for an axis, a crossing or all, not for a group."""
    scores = [*leading(record, "bias"), *leading(record, "cost")]
    own = [score for score in scores if score.benchmark in ("task", "ranking")]
    return [score for name in metrics for score in own if score.metric == name]


def decision_gaps(record: Record) -> list[Score]:
    """One for each axis. Only a comparison on prompts with choices or on a ranking has any."""
    axes = [axis.name for axis in record.axes]
    return [score for score in task_scores(record, *GAPS) if score.scope in axes]


def columns(record: Record) -> dict[str, list[Score]]:
    """The base model's scores that head each table."""
    others = leading(record, "other")
    fairness = [*decision_gaps(record), *task_scores(record, "impact_ratio")]
    judgement = task_scores(record, *KEPT, "accuracy", "mcc")
    axes = [axis.name for axis in record.axes]
    bias = [s for s in leading(record, "bias") if s.benchmark != "task" or s.scope in axes]
    if record.ranking:  # its many measures of the same gaps would make a table too wide to read
        bias = [
            score for score in search_headlines(record) if score in bias and score.scope in axes
        ]
    tables = {
        RANKING if record.ranking else FAIRNESS: fairness,
        JUDGEMENT: judgement,
        "Bias": [score for score in bias if score not in fairness],
        SEARCH if record.model.use else "Ability": [
            s for s in leading(record, "cost") if s not in judgement
        ],
        "Reported, not chased": leading(record, "reported"),
        # One without a description is from a plugin that is no longer installed.
        "Other measures": [s for s in others if s.about.headline or not s.description],
    }
    return {title: scores for title, scores in tables.items() if scores}


def damage_score(record: Record) -> Score | None:
    """The perplexity that ranks first, or for a search the first measure of its quality."""
    return next((s for s in leading(record, "cost") if is_perplexity(s) or s.about.damage), None)


def damage_name(record: Record) -> str:
    """What `Entry.damage` is the rise of, in percent."""
    return "quality lost" if record.model.use else "perplexity"


def plotted(record: Record) -> list[Score]:
    """The bias that the base model clearly has. A share of any other would be a share of noise."""
    if gaps := decision_gaps(record):
        return list(filter(off_ideal, gaps))
    exact = (s for s in leading(record, "bias") if not s.about.floor and s.benchmark != "casting")
    return list(filter(off_ideal, exact))


def mean_removed(entry: Entry) -> float:
    """Decision gaps share a unit, so a large one counts for more than a small one."""
    sizes = {s.key: s.base for s in entry.scores if s.metric in GAPS and s.base}
    weights = [sizes.get(key, 1) for key in entry.removed]
    return fmean([gain.value for gain in entry.removed.values()], weights) if weights else 0


def percent(value: float, *, signed: bool = False) -> str:
    return number(value, 1 if signed and abs(value) < 100 else 0, signed=signed) + "%"


@dataclass(frozen=True)
class Leaderboard:
    record: Record

    @property
    def entries(self) -> list[Entry]:
        return self.record.comparison.entries if self.record.comparison else []

    @property
    def methods(self) -> list[Entry]:
        """Those with scores, the one that removes the most first."""
        found = [entry for entry in self.entries if entry.scores and entry.kind != "noise"]
        return sorted(found, key=lambda entry: -mean_removed(entry))

    @property
    def noise(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == "noise"]

    @property
    def errors(self) -> list[str]:
        return [error for entry in self.entries for error in entry.errors]

    def holm(self, key: str, one: Entry, other: Entry | None = None) -> float | None:
        """The corrected p-value between two methods, or between one and the base model."""
        comparison = self.record.comparison
        if not comparison or key not in comparison.holm or one.kind == "noise":
            return None
        places = [1 + comparison.tested.index(each.name) if each else 0 for each in (one, other)]
        return comparison.holm[key][places[0]][places[1]]

    def differs(self, key: str, one: Entry, other: Entry | None = None) -> bool:
        return (p := self.holm(key, one, other)) is not None and p < ALPHA

    def ties(self, key: str, entry: Entry) -> list[str]:
        others = [each for each in self.methods if each is not entry]
        found = [each.name for each in others if not self.differs(key, entry, each)]
        return found if self.differs(key, entry) else ["the base model", *found]

    def front(self, key: str) -> list[Entry]:
        """The methods that no other, nor the base model, beats on both counts. By damage."""
        places = {e.name: (e.damage.value, -e.removed[key].value) for e in self.methods if e.damage}
        rivals = [(0.0, 0.0), *places.values()]
        kept = {
            name: ours
            for name, ours in places.items()
            if not any(r != ours and r[0] <= ours[0] and r[1] <= ours[1] for r in rivals)
        }
        return sorted((e for e in self.methods if e.name in kept), key=lambda e: kept[e.name])

    def by_noise(self, key: str, damage: float) -> float:
        """The most that the line of noise removes at up to so much damage."""
        line = [(e.damage.value, e.removed[key].value) for e in self.noise if e.damage]
        damages, removed = zip(*sorted([(0, 0), *line]), strict=True)
        passed = [y for x, y in zip(damages, removed, strict=True) if x <= damage]
        return max([0, float(np.interp(damage, damages, removed)), *passed])

    def like_noise(self, key: str, entry: Entry) -> bool:
        """Whether the method's interval fails to clear the line."""
        if not (self.noise and entry.damage):
            return False
        return entry.removed[key].low <= self.by_noise(key, entry.damage.value)

    def flagged(self, entry: Entry) -> bool:
        return bool(entry.removed) and all(self.like_noise(key, entry) for key in entry.removed)

    def helps(self, entry: Entry) -> bool:
        clear = (gain.value > 0 and self.differs(key, entry) for key, gain in entry.removed.items())
        return any(clear) and mean_removed(entry) > 0 and not self.flagged(entry)

    def answers(self) -> list[Answer]:
        helping = list(filter(self.helps, self.methods))
        cheap = [e for e in helping if e.damage and e.damage.value <= SMALL_DAMAGE]
        none = (
            "No method removes bias by more than chance and random damage would."
            if plotted(self.record)
            else "The base model shows no clear bias on these benchmarks to rank by."
        )
        damage = damage_name(self.record)
        small = f"No method that removes bias keeps {damage} within +{SMALL_DAMAGE}%."
        if not damage_score(self.record):
            wanted = "ranking" if self.record.model.use else "wikitext or probes"
            small = f"No {damage} was measured. Add --benchmark {wanted}."
        return [
            self._best("Which removes the most bias?", helping, none),
            self._best(f"Which does so within +{SMALL_DAMAGE}% {damage}?", cheap, small),
            self.apart(),
        ]

    def _best(self, question: str, ranked: list[Entry], otherwise: str) -> Answer:
        if not ranked:
            return Answer(question, "None", otherwise, "mixed")
        best, *others = ranked
        damage = capital(damage_name(self.record))
        tied = [each.name for each in others if not self._told_apart(best, each)]
        costs = {score.key for score in leading(self.record, "cost") if not is_perplexity(score)}
        lost = [
            movement(score, self.record)
            for score in best.scores
            if score.key in costs and score.base is not None and loss(score) > score.about.tolerance
        ]
        detail = sentences(
            f"It removes {percent(mean_removed(best))} of the bias, on average over "
            f"{listed([score_name(score, self.record) for score in plotted(self.record)])}.",
            best.damage and f"{damage} changes by {percent(best.damage.value, signed=True)}.",
            lost and f"{capital(listed(lost))}.",
            tied and f"It cannot be told from {listed(tied)}.",
        )
        costly = lost or not best.damage or best.damage.value > SMALL_DAMAGE
        return Answer(question, best.name, detail, "mixed" if costly else "good")

    def _told_apart(self, one: Entry, other: Entry) -> bool:
        return any(self.differs(score.key, one, other) for score in leading(self.record, "bias"))

    def apart(self) -> Answer:
        question, pairs = "Can the methods be told apart?", list(combinations(self.methods, 2))
        if not pairs or not leading(self.record, "bias"):
            lack = "That takes two methods and a measure of bias."
            return Answer(question, "Not tested", lack, "neutral")
        tied = [f"{a.name} from {b.name}" for a, b in pairs if not self._told_apart(a, b)]
        detail = sentences(
            f"After Holm's correction, {len(pairs) - len(tied)} of {len(pairs)} "
            f"{'pair differs' if len(pairs) == 1 else 'pairs differ'} on a measure of bias.",
            tied and f"These tests cannot tell {listed(tied, most=4)}.",
            any(len(entry.seeds) < 2 for entry in self.methods)
            and "A method with one seed may do otherwise with another.",
        )
        headline = "Yes" if not tied else "No" if len(tied) == len(pairs) else "Some of them"
        return Answer(question, headline, detail, "mixed" if tied else "good")

    def warnings(self) -> list[str]:
        found = [f"Failed: {error}" for error in self.errors]
        if flagged := [entry.name for entry in self.methods if self.flagged(entry)]:
            found.append(
                "No better than random damage to the weights, on any measure: "
                f"{listed(flagged, most=len(flagged))}."
            )
        return found
