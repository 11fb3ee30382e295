"""The damage budget: weaken the adapter until its cost on held-out data is within a limit."""

from collections import Counter
from collections.abc import Callable, Mapping
from math import sqrt

from evenhand._runs.record import Budget

TRIES = 6
# The run is judged on other text than it is fitted on, so part of the budget is left unspent.
# The standard error of a rise on the built-in prose is about half of that rise.
MARGIN = 0.4

Costs = Callable[[float], Mapping[str, float]]  # at a scale, in the unit of the limit


def fit_budget(
    rises_at: Costs, limit: float, *, losses_at: Costs = lambda _: {}, scalable: bool = True
) -> Budget:
    """Find a scale that fits both each text's rise in perplexity and each ability's loss.

    Abilities take longer to measure, so they are tried only at a scale that the texts allow.
    """
    aim = limit * (1 - MARGIN) if scalable else limit
    scale, rises, lost = 1.0, rises_at(1.0), dict[str, float]()
    unscaled, tried = max(rises.values()), Counter[str]()
    for attempt in range(TRIES + 1):
        worst = rise = max(rises.values())
        last = attempt == TRIES or not scalable
        if rise <= (limit if last else aim):
            losses = losses_at(scale)
            lost = {name: loss for name, loss in losses.items() if loss > aim} | lost
            worst = max([rise, *losses.values()])
        if worst <= aim or last:
            break
        # Damage grows about as the square of the scale. Aim lower each time that falls short.
        # An ability's loss counts only once it stands out from chance, so its size overstates it.
        cause = "text" if rise > aim else "ability"
        tried[cause] += 1
        least = 0.3 if cause == "text" else 0.85 ** tried[cause]
        scale *= max(sqrt(aim / worst), least) * 0.95 ** tried[cause]
        rises = rises_at(scale)
    if scalable and worst > limit:
        scale = rise = 0.0
    return Budget(
        limit=limit,
        texts=list(rises),
        unscaled_rise=unscaled,
        rise=rise,
        scale=scale,
        abilities=lost,
    )
