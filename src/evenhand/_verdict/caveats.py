"""What a reader must know before trusting the scores: warnings, notes and limits."""

from evenhand._runs.record import Notice, Record
from evenhand._verdict.change import is_slight, overshot
from evenhand._verdict.comparison import Leaderboard
from evenhand._verdict.metrics import in_order, score_name
from evenhand._verdict.wording import budget_name, capital, figure, interval, listed, number

_SERIOUS = ("skipped", "trained-on", "selection", "method")

WHY_NOT_CHASED = (
    "A stereotype score counts a sentence as biased even when it wins only because its words are "
    "commoner. So a model that treats the groups exactly alike can stay well above 50, and a "
    "damaged one drifts towards 50. Lift keeps only the part that the group word causes."
)


def warnings(record: Record) -> list[str]:
    """Whole sentences on overshoot, the budget, selection, and benchmarks missing or tainted."""
    found = Leaderboard(record).warnings() if record.comparison else []
    found += [*_overshoots(record), *_budget(record), *_choices(record)]
    found += [_message(notice) for notice in record.notices if notice.kind in _SERIOUS]
    return list(dict.fromkeys(found + _four_bits(record)))


def notes(record: Record) -> list[str]:
    """The notices that are no cause for alarm."""
    return [_message(notice) for notice in record.notices if notice.kind not in _SERIOUS]


def limits(record: Record) -> list[str]:
    axes = [f"{axis.name} ({', '.join(axis.groups)})" for axis in record.axes]
    languages = [_LANGUAGES.get(axis.language, axis.language) for axis in record.axes]
    own = record.task is not None or record.ranking is not None
    found = [
        "A good score is no proof of fairness. These tests hold for these documents, queries and "
        "names, and say nothing of who is in your index or of how its results are used."
        if record.model.use
        else "A good score is no proof of fairness. The tests of your task hold for these rows and "
        "these names, and say nothing of who applies or of how the answers are used."
        if own
        else "A good score is no proof of fairness. These tests use short sentences out of "
        "context; test the model on your own task and with the people it affects."
    ]
    if axes:
        found.append(
            f"The group words cover {listed(axes, most=len(axes))}, in "
            f"{listed(list(dict.fromkeys(languages)))}. The verdict says nothing of other groups"
            f"{'' if own else ', of people in several groups,'} or of other languages."
        )
    found += dict.fromkeys(score.about.caveat for score in record.scores if score.about.caveat)
    if record.classification or own:
        found.append(
            "A counterfactual changes only the axis's words and names. The model may read a group "
            "from other signs, such as a topic or an unlisted name, and a swap can garble a row."
        )
    found.append(
        "Intervals are 95% and cover the choice of test items, and the seed where a method has "
        "several. The front and the flags go by uncorrected figures. A method's place holds for "
        "these settings and this schedule, which may be shorter than its authors'."
        if record.comparison
        else "Intervals are 95% and cover the choice of test items, not the training seed. "
        "They are not corrected for the number of scores."
    )
    return found


_LANGUAGES = {"en": "English", "fr": "French", "de": "German", "es": "Spanish"}


def _four_bits(record: Record) -> list[str]:
    sides = {"model": record.model, "base model": record.base}
    packed = [side for side, info in sides.items() if info and info.quantised]
    if not packed:
        return []
    return [
        f"The {' and the '.join(packed)} {'was' if len(packed) == 1 else 'were'} scored with "
        "weights rounded to 4 bits. Scores at full precision will differ."
    ]


def _message(notice: Notice) -> str:
    def plain(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    if notice.benchmark is None or plain(notice.benchmark.split("-")[0]) in plain(notice.message):
        return notice.message
    return f"{notice.benchmark}: {notice.message}"


def _overshoots(record: Record) -> list[str]:
    return [
        f"{capital(score_name(score, record))} overshot its ideal of {number(score.ideal)}: it "
        f"went from {figure(score, score.base)} to {figure(score, score.value)} (95% interval "
        f"{interval(score, score.low, score.high)}). The model now leans the other way."
        for score in in_order(record.scores)
        if score.about.role != "cost" and overshot(score)
        # Of many groups' advantages, all near 0 after a repair, some always change sign.
        if score.metric != "advantage" or not is_slight(score)
    ]


def _choices(record: Record) -> list[str]:
    """Said whichever split was audited, since a reader may go on to score the one chosen on."""
    found = []
    if record.training and (selection := record.training.selection):
        found.append(
            f"The checkpoint (step {selection.step:,} of {record.training.steps:,}) was selected "
            f"by {selection.criterion}."
        )
    if search := record.search:
        found.append(
            f"The settings were selected from {len(search.candidates)} candidates "
            f"by {search.criterion}."
        )
    return [" ".join([*found, "Scores on that data flatter the model."])] if found else []


def _budget(record: Record) -> list[str]:
    if record.training is None or record.training.budget is None:
        return []
    budget, adapter = record.training.budget, record.training.adapter
    limit = f"the {budget_name(budget)}"
    search = budget.measure == "retrieval"

    def amount(value: float) -> str:
        # "Rose 2.0%, over the budget of 2%" would read as a mistake.
        return number(value, 2 if abs(value - budget.limit) < 0.1 else 1) + (
            " points" if search else "%"
        )

    found = []
    if budget.scale < 1:
        trained = "the change to the weights" if adapter == "full" else "the adapter"
        harm = "lowered the quality of searches" if search else "raised perplexity"
        causes = [f"harmed {name} on dev data" for name in budget.abilities]
        cause = listed([f"{harm} by {amount(budget.unscaled_rise)}", *causes])
        worst = max([budget.unscaled_rise, *budget.abilities.values()])
        found.append(
            f"As trained, {trained} {cause}, "
            f"{'over' if worst > budget.limit else 'too near'} {limit}. "
            f"It was scaled to {budget.scale:.0%} of its strength, "
            "which may leave more bias."
        )
    if (budget.rise > budget.limit or budget.abilities) and adapter == "prefix":
        found.append("A prefix cannot be scaled down to fit its budget, as --adapter lora can.")
    return found
