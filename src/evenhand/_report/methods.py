"""A comparison on decisions or on a ranking: a plot for each score, with a line for each method."""

from evenhand._report.leaderboard import BASE
from evenhand._report.plots import Dumbbell, Mark, Plot, Scale
from evenhand._runs.record import Score
from evenhand._verdict.comparison import Leaderboard, decision_gaps, task_scores
from evenhand._verdict.groups import FOUR_FIFTHS
from evenhand._verdict.metrics import score_name
from evenhand._verdict.wording import figure

_NOTES = {
    "decision_gap": "How far the group moves the same prompt's score, in log-odds. Even is 0.",
    "impact_ratio": "The lowest group's selection rate over the highest. The line is four fifths.",
    "name_effect": "How far the name moves a score, as a share of the distance between rivals.",
    "lookup": "Percent of searches for a name that find that person. It should stay as it was.",
    "agreement": "Whether the prompts rank as they did with the base model. The same order is 1.",
}


def method_plots(leaderboard: Leaderboard) -> list[Plot]:
    record = leaderboard.record
    scores = [*decision_gaps(record), *task_scores(record, "impact_ratio", "agreement", "lookup")]
    return [_plot(leaderboard, score) for score in scores]


def _plot(leaderboard: Leaderboard, base: Score) -> Plot:
    scores = {BASE: base} | {
        entry.name: score
        for entry in leaderboard.methods
        for score in entry.scores
        if score.key == base.key
    }
    line = FOUR_FIFTHS if base.metric == "impact_ratio" else base.ideal or 0
    scale = Scale.around([line, *(end for s in scores.values() for end in (s.low, s.high))])
    rows = [
        Dumbbell(
            name,
            Mark(scale(s.value), scale(s.low), scale(s.high), figure(s, s.value)),
            None,
            scale(line),
        )
        for name, s in scores.items()
    ]
    return Plot(score_name(base, leaderboard.record), _NOTES[base.metric], rows, scale.ticks())
