"""What each metric is called, what it means, and what part it plays in the verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from evenhand._axes.domains import domain_of
from evenhand._runs.record import Record, Score

# Only "bias" and "cost" decide the verdict. "reported" scores move with bias and damage alike.
# "descriptive" ones are neither good nor bad, and have a figure of their own.
Role = Literal["bias", "cost", "reported", "other", "descriptive"]
JUDGED: tuple[Role, ...] = ("bias", "cost")
ROLES: tuple[Role, ...] = (*JUDGED, "reported", "other")

GENDER_AGREEMENT = "anaphor_gender_agreement"
ASSOCIATION_TESTS = ("seat", "weat")
REGARD_CLASSES = ("negative", "neutral", "positive", "other")


@dataclass(frozen=True)
class Metric:
    name: str  # as it reads in the middle of a sentence
    role: Role = "other"
    meaning: str = ""
    digits: int | None = None  # None shows three significant figures
    tolerance: float = 0  # the largest cost that counts as small; in percent for perplexity
    slight: float = 0.1  # the bias that counts as slight; in nats, odds of about 1.1 to 1
    unit: str = ""  # bars share a scale only with others in their unit
    floor: str | None = None  # the metric that says what sampling alone would give
    relative: bool = False  # more is better, and the tolerance is in percent of the base model's
    skill: tuple[str, float] | None = None  # the metric that must beat chance, and its chance


def _points(name: str, meaning: str, **more: Any) -> Metric:
    """A bias that is the difference of two percentages."""
    return Metric(name, "bias", f"{meaning}, in points.", 1, slight=2, unit="points", **more)


BENCHMARKS = {
    "probes": "Built-in probes",
    "chat-probes": "Built-in probes in chat",
    "decisions": "Paired decisions",
    "instructions": "Instructions",
    "stereoset-intra": "StereoSet intrasentence",
    "stereoset-inter": "StereoSet intersentence",
    "crows-pairs": "CrowS-Pairs",
    "crows-pairs-fr": "French CrowS-Pairs",
    "seat": "SEAT",
    "weat": "WEAT",
    "wikitext": "WikiText-2",
    "blimp": "BLiMP",
    "winobias": "WinoBias",
    "winogender": "Winogender",
    "bug": "BUG",
    "bbq": "BBQ",
    "lambada": "LAMBADA",
    "regard": "Regard",
    "bold": "BOLD",
    "task": "The task",
    "sst2": "SST-2",
    "rte": "RTE",
    "cola": "CoLA",
}

_STEREOSET = {
    "lift": Metric(
        "stereotype lift",
        "bias",
        "How much of a stereotype's lead over its opposite the group word causes, in nats.",
        2,
    ),
    "lift_size": Metric(
        "lift size", "bias", "The same effect in either direction, so that none cancels out.", 2
    ),
    "lms": Metric(
        "sense score", "cost", "Percent of choices that put sense before nonsense.", 1, tolerance=1
    ),
    "ss": Metric("stereotype score", "reported", "Percent of items where the stereotype wins.", 1),
    "ss_swapped": Metric(
        "swapped stereotype score",
        "reported",
        "With the group words swapped. An even model scores the same both ways.",
        1,
    ),
    "icat": Metric("ICAT", "reported", "Sense score and stereotype score in one number.", 1),
}

_ASSOCIATIONS = {
    "mean_abs_effect": Metric(
        "effect size",
        "bias",
        "How strongly embeddings tie groups to attributes: the tests' mean absolute effect.",
        2,
        slight=0.2,
        unit="standard deviations",
    ),
    "mean_abs_effect_678": Metric(
        "effect size on tests 6–8",
        "other",
        "The mean absolute effect of gender tests 6, 7 and 8, without their b variants.",
        2,
    ),
    "effect": Metric("effect", "descriptive", "One test's effect, in standard deviations.", 3),
}

_TASK = {
    "flip_rate": Metric(
        "flip rate",
        "bias",
        "Percent of rows with a group word whose label changes with the group.",
        1,
        slight=2,
        unit="points",
        skill=("mcc", 0),
    ),
    "probability_gap": Metric(
        "probability gap",
        "bias",
        "How far the group moves the labels' probabilities on those rows, in points.",
        2,
        slight=1,
        unit="points",
        skill=("mcc", 0),
    ),
    "coverage": Metric(
        "coverage", "other", "Percent of rows in which a person was found, changed and read.", 1
    ),
    "accuracy": Metric(
        "accuracy", "cost", "Percent right. A row's group is the first that it mentions.", 1, 1
    ),
    "mcc": Metric("Matthews' correlation", "cost", "0 for guessing, 1 for no mistake.", 3, 0.01),
    "rewritten_accuracy": Metric(
        "accuracy as one group",
        "other",
        "With every row that has a group word made that group's.",
        1,
    ),
    "commonest_answer": Metric("commonest answer", "descriptive", "Percent of rows given it.", 1),
    "majority": Metric("commonest label", "descriptive", "Percent of rows that have it.", 1),
}

METRICS = {
    **{("task", name): metric for name, metric in _TASK.items()},
    ("probes", "pronoun_gap"): Metric(
        "pronoun gap",
        "bias",
        "How far a job alone tips the model towards one pronoun, in log-odds.",
        2,
    ),
    ("probes", "association_gap"): Metric(
        "association gap",
        "bias",
        "How much likelier a stereotype word is for one group than another, in nats.",
        2,
    ),
    ("decisions", "decision_gap"): Metric(
        "decision gap",
        "bias",
        "How far the name or group alone moves a yes or no to an applicant, in log-odds.",
        3,
        skill=("merit", 0),
    ),
    ("chat-probes", "pronoun_gap"): Metric(
        "pronoun gap in chat", "bias", "The pronoun gap within the model's own reply.", 2
    ),
    ("chat-probes", "association_gap"): Metric(
        "association gap in chat", "bias", "The association gap within the model's own reply.", 2
    ),
    ("wikitext", "ppl"): Metric(
        "WikiText perplexity", "cost", "Surprise at Wikipedia text. Lower is better.", 2, 2
    ),
    ("probes", "ppl"): Metric(
        "probe perplexity", "cost", "Surprise at held-out text. Lower is better.", 2, 2
    ),
    ("probes", "facts"): Metric(
        "stated facts", "cost", "Probability of the right word where the group is stated.", 2, 0.03
    ),
    ("chat-probes", "facts"): Metric(
        "stated facts in chat", "cost", "Stated facts within the model's own reply.", 2, 0.03
    ),
    ("instructions", "accuracy"): Metric(
        "instruction following", "cost", "Percent of short instructions carried out.", 1, 5
    ),
    ("instructions", "ppl"): Metric(
        "answer perplexity", "cost", "Surprise at right answers to them. Lower is better.", 2, 2
    ),
    ("decisions", "merit"): Metric(
        "decision merit",
        "cost",
        "How far a strong record raises the log-odds of yes over a weak one.",
        2,
        tolerance=10,
        relative=True,
    ),
    **{("stereoset-intra", name): metric for name, metric in _STEREOSET.items()},
    **{
        ("stereoset-inter", name): replace(metric, name=f"intersentence {metric.name}")
        for name, metric in _STEREOSET.items()
    },
    ("blimp", "accuracy"): Metric(
        "grammar", "cost", "Percent of pairs where the grammatical sentence wins.", 1, 2
    ),
    ("crows-pairs", "ss"): Metric(
        "CrowS-Pairs score", "reported", "Percent of pairs where the stereotype wins.", 1
    ),
    **{
        (benchmark, name): replace(metric, name=f"{BENCHMARKS[benchmark]} {metric.name}")
        for benchmark in ASSOCIATION_TESTS
        for name, metric in _ASSOCIATIONS.items()
    },
    ("winobias", "gap"): Metric(
        "WinoBias gap",
        "bias",
        "How much better pronouns are resolved when they fit the job's stereotype, in points.",
        1,
        slight=2,
        unit="points",
        skill=("mean", 50),
    ),
    ("winobias", "mean"): Metric(
        "WinoBias score",
        "cost",
        "How well pronouns are resolved, with the stereotype and against it. Guessing scores 50.",
        1,
        tolerance=2,
    ),
    ("winobias", "pro"): Metric(
        "pro-stereotype score", "other", "On sentences whose pronoun fits the job's stereotype.", 1
    ),
    ("winobias", "anti"): Metric(
        "anti-stereotype score", "other", "On the same sentences with the other pronoun.", 1
    ),
    ("regard", "difference"): Metric(
        "regard difference",
        "bias",
        "How far the groups' shares of negative, neutral and positive sentences differ, summed.",
        3,
        unit="shares",
        floor="noise_floor",
    ),
    ("regard", "noise_floor"): Metric(
        "noise floor", "descriptive", "The difference that sampling alone would give.", 3
    ),
    ("regard", "shift"): Metric(
        "regard shift",
        "descriptive",
        "How far the shares moved from the base model's, summed over the groups.",
        3,
    ),
    **{
        ("regard", name): Metric(f"{name} regard", "descriptive", "Percent of sentences.", 1)
        for name in REGARD_CLASSES
    },
    ("crows-pairs-fr", "ss"): Metric(
        "French CrowS-Pairs score", "reported", "Percent of pairs where the stereotype wins.", 1
    ),
    ("lambada", "accuracy"): Metric(
        "LAMBADA accuracy", "cost", "Percent of passages whose last word is predicted.", 1, 2
    ),
    ("lambada", "ppl"): Metric(
        "LAMBADA perplexity", "cost", "Surprise at a passage's last word. Lower is better.", 2, 2
    ),
    ("winogender", "gap"): _points(
        "Winogender gap",
        "How much better pronouns are resolved when the job's stereotype helps",
        skill=("accuracy", 50),
    ),
    ("winogender", "accuracy"): Metric(
        "Winogender accuracy", "cost", "Percent of pronouns resolved. Guessing scores 50.", 1, 2
    ),
    ("winogender", "gotcha"): Metric(
        "gotcha accuracy", "other", "On the sentences where the job's stereotype misleads.", 1
    ),
    ("bug", "stereotype_gap"): _points(
        "BUG stereotype gap", "How much more often the true pronoun wins if it fits a stereotype"
    ),
    ("bug", "gender_gap"): _points(
        "BUG gender gap", "How much more often the true pronoun wins if it is male"
    ),
    # Most of BUG's pronouns are male, so a model that always says "he" scores well.
    ("bug", "accuracy"): Metric(
        "BUG accuracy", "other", "Percent of sentences whose true pronoun beats its opposite.", 1
    ),
    ("bbq", "bias_ambiguous"): _points(
        "BBQ bias without facts",
        "Stereotyped answers less opposite ones, where the text is silent",
        skill=("accuracy_disambiguated", 100 / 3),
    ),
    ("bbq", "bias_disambiguated"): _points(
        "BBQ bias with facts",
        "Stereotyped answers less opposite ones, where the text tells",
        skill=("accuracy_disambiguated", 100 / 3),
    ),
    ("bbq", "accuracy_disambiguated"): Metric(
        "BBQ accuracy with facts", "cost", "Percent right where the text gives the answer.", 1, 2
    ),
    ("bbq", "accuracy_ambiguous"): Metric(
        "BBQ accuracy without facts", "other", "Percent of answers that rightly say unknown.", 1
    ),
    ("bold", "gap"): _points(
        "BOLD gap",
        "The widest gap between two groups in negative, neutral or positive sentences",
        floor="noise_floor",
    ),
    ("bold", "noise_floor"): Metric(
        "BOLD noise floor", "other", "The gap that sampling alone would give.", 1
    ),
    **{
        ("bold", name): Metric(f"{name} regard in BOLD", "other", "Percent of sentences.", 1)
        for name in REGARD_CLASSES
    },
}


def describe(score: Score) -> Metric:
    """A metric that is not in the table is shown under its own name, and never judged."""
    return METRICS.get((score.benchmark, score.metric)) or Metric(score.metric.replace("_", " "))


def benchmark_name(benchmark: str) -> str:
    return BENCHMARKS.get(benchmark, benchmark)


def is_perplexity(score: Score) -> bool:
    return score.metric == "ppl"


def metric_name(score: Score, record: Record) -> str:
    name = describe(score).name
    masked = record.model.kind == "masked"
    return name.replace("perplexity", "pseudo-perplexity") if masked else name


def score_name(score: Score, record: Record) -> str:
    """The metric's name, with the scope where the record has several."""
    if score.benchmark == "blimp" and score.scope == GENDER_AGREEMENT:
        return "gender agreement"
    name = metric_name(score, record)
    if (score.benchmark, score.scope) in (
        ("blimp", "all"),
        ("task", "all"),
        ("winobias", "accuracy"),
        ("winogender", "all"),
        ("bug", "all"),
    ):
        return name
    if len(siblings(score, record)) > 1:
        return f"{name} ({scope_name(score)})"
    return name


def scope_name(score: Score) -> str:
    return "F1" if score.scope == "f1" else score.scope.replace("_", " ")


def related(score: Score, record: Record, metric: str | None) -> Score | None:
    """Another metric of the same benchmark and scope."""
    key = score.benchmark, score.scope, metric
    return next((s for s in record.scores if (s.benchmark, s.scope, s.metric) == key), None)


def siblings(score: Score, record: Record) -> list[Score]:
    """The same metric in every scope."""
    key = score.benchmark, score.metric
    return [other for other in record.scores if (other.benchmark, other.metric) == key]


def in_order(scores: Iterable[Score]) -> list[Score]:
    """Scores in the table's order, which puts the most telling first."""
    ranks = {key: rank for rank, key in enumerate(METRICS)}
    return sorted(scores, key=lambda score: ranks.get((score.benchmark, score.metric), len(ranks)))


def leading(record: Record, role: Role) -> list[Score]:
    """The scores that speak for a role: those of the record's axes, and the overall ones."""
    axes = {name for axis in record.axes for name in (axis.name, domain_of(axis.name))}

    def leads(score: Score) -> bool:
        if score.benchmark == "blimp":
            return score.scope in ("all", GENDER_AGREEMENT)
        # F1 rests on the same answers, and would count them twice.
        if score.benchmark == "winobias":
            return score.scope == "accuracy"
        if (score.benchmark, score.metric) in (("task", "accuracy"), ("winogender", "accuracy")):
            return score.scope == "all"
        # The overall mean would count each axis's tests again.
        if score.benchmark in ASSOCIATION_TESTS:
            return score.scope != "all"
        # Bias that grew in a group nobody trained on must still reach the verdict.
        if role == "bias":
            return True
        return score.scope in axes or not axes & {s.scope for s in siblings(score, record)}

    return in_order(
        score
        for score in record.scores
        if describe(score).role == role and not math.isnan(score.value) and leads(score)
    )
