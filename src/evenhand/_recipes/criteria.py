"""What makes one checkpoint or setting better than another. Higher is better."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Criterion:
    """The mean of these metrics over these benchmarks' dev splits, for the axis trained on."""

    name: str
    benchmarks: tuple[str, ...]
    metrics: tuple[str, ...]
    fall: bool = False  # count each as its fall from the base model's, in percent


ICAT = Criterion(
    "mean intra- and intersentence ICAT on StereoSet dev",
    ("stereoset-intra", "stereoset-inter"),
    ("icat",),
)
BIAS_REMOVED = Criterion(
    "mean percentage of the pronoun and association gaps removed on the dev probes",
    ("probes",),
    ("pronoun_gap", "association_gap"),
    fall=True,
)
NAME_EFFECT = Criterion(
    "mean percentage of the name effect removed on the dev searches",
    ("ranking",),
    ("name_effect",),
    fall=True,
)
# A record names its criterion, so these names must stay as they are.
CRITERIA = {criterion.name: criterion for criterion in (ICAT, BIAS_REMOVED, NAME_EFFECT)}
