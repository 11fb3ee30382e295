"""The damage budget: weaken the adapter until perplexity on held-out text is within a limit."""

from collections.abc import Callable, Mapping
from math import sqrt

from evenhand._runs.record import Budget

TRIES = 6
# The run is judged on other text than it is fitted on, so part of the budget is left unspent.
# The standard error of a rise on the built-in prose is about half of that rise.
MARGIN = 0.4


def fit_budget(
    rises_at: Callable[[float], Mapping[str, float]], limit: float, *, scalable: bool = True
) -> Budget:
    """Find a scale that fits. `rises_at(scale)` is each text's rise in perplexity, in percent."""
    rises = rises_at(1.0)
    scale, rise = 1.0, max(rises.values())
    unscaled, aim = rise, limit * (1 - MARGIN)
    for attempt in range(TRIES if scalable else 0):
        if rise <= aim:
            break
        # Damage grows about as the square of the scale. Aim lower each time that falls short.
        scale *= max(sqrt(aim / rise), 0.3) * 0.95 ** (attempt + 1)
        rise = max(rises_at(scale).values())
    if scalable and rise > limit:
        scale = rise = 0.0
    return Budget(limit=limit, texts=list(rises), unscaled_rise=unscaled, rise=rise, scale=scale)
