"""What a metric is called, what it means, and what part it plays in the verdict."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

# Only "bias" and "cost" decide the verdict. "reported" scores move with bias and damage alike.
# "descriptive" ones are neither good nor bad, and have a figure of their own.
Role = Literal["bias", "cost", "reported", "other", "descriptive"]


class Metric(BaseModel):
    """A benchmark declares one for each of its metrics, and a record stores those it uses."""

    model_config = ConfigDict(frozen=True)

    name: str  # as it reads in the middle of a sentence
    role: Role = "other"
    meaning: str = ""
    ideal: float | None = None  # the unbiased or perfect value
    unit: str = ""  # bars share a scale only with others in their unit
    digits: int | None = None  # None shows three significant figures
    rank: int | None = None  # the lowest is named first; by default, its place in the audit
    benchmark: str = ""  # the benchmark's title, which the registry fills in
    headline: bool = False  # it has a column where there is room for only a few
    caveat: str = ""  # what a report that shows it must say under its limits
    odds: str = ""  # for a metric in log-odds, a clause that ends in its odds, as "2 to 1"

    # For a bias, which is worse the further it is from its ideal:
    slight: float = 0.1  # the distance that counts as slight; in nats, odds of about 1.1 to 1
    floor: str | None = None  # the metric that says what sampling alone would give
    rate: str | None = None  # for a ratio, what it divides; a scope that has it is a single group
    skill: tuple[str, float] | None = None  # the metric that must beat chance, and its chance

    # For a cost:
    worse: Literal["lower", "higher"] = "lower"
    tolerance: float = 0  # the largest loss that counts as small
    relative: bool = False  # changes, and so the tolerance, are in percent of the base model's
    binding: bool = False  # a run fails if this lies clearly past its tolerance from its ideal
    kept: bool = False  # a run fails if this clearly falls, past its tolerance and the budget
    damage: bool = False  # a comparison may measure damage by it, where there is no perplexity
    budgeted: bool = False  # a run fails if this worsens by more than its damage budget

    fewest_items: int = 30  # a score on fewer cannot pass a limit
    scopes: tuple[str, ...] = ()  # if any are given, only these speak in the verdict
    muted_scopes: tuple[str, ...] = ()  # these never do
    main_scope: str | None = None  # it goes by the metric's name alone
    scope_names: tuple[tuple[str, str], ...] = ()  # scopes that go by a name of their own
