"""From settings to a saved adapter: train, choose a checkpoint, and fit the damage budget."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from evenhand._backends import Model
from evenhand._backends.adapters import kind_of, save_adapter
from evenhand._backends.projection import Projection
from evenhand._benchmarks.ranking import NAME as RANKING
from evenhand._common.files import write_whole
from evenhand._common.progress import Clock
from evenhand._pipelines.held_out_abilities import losses_from
from evenhand._pipelines.overlap import association_notices, overlap_notices, trained_on
from evenhand._pipelines.planning import Run
from evenhand._pipelines.sources import open_run_adapter
from evenhand._pipelines.suite import Results
from evenhand._recipes import Inputs, Setup
from evenhand._runs import layout
from evenhand._runs.record import Budget, Notice, Search, Training
from evenhand._training import Options, Settings, train
from evenhand._training.budget import fit_budget
from evenhand._training.loop import summary
from evenhand._training.selection import train_and_select


class Trained(NamedTuple):
    training: Training
    notices: list[Notice]  # the recipe's, and of benchmarks that it has seen
    search: Search | None = None


def train_adapter(run: Run, settings: Options, before: Results, out: Path, clock: Clock) -> Trained:
    """Write `out`'s adapter for the model of `before`, carrying on from any checkpoint."""
    base = before.model
    with clock.phase("prepare", "Preparing"):
        inputs = Inputs(base, run.sources, run.plan.bf16, out / layout.CHECKPOINT)
        setup = run.recipe.set_up(inputs, settings)
    if isinstance(settings, Settings):
        training = _train(run, setup, settings, base, out, clock)
    else:
        _save(setup.model, base, out)
        clock.seconds["train"] = 0
        training = _fitted(run.recipe.name, setup, base)
    return Trained(training, [*setup.notices, *_overlaps(run, setup, before)])


def _train(
    run: Run, setup: Setup, settings: Settings, base: Model, out: Path, clock: Clock
) -> Training:
    assert setup.objective is not None
    job, validation = (setup.model, setup.objective, settings, out / layout.STATE), run.validation
    if validation and len(settings.stops) > 1:

        def score(model: Model) -> float:
            with clock.phase("selection", "Checkpoint"):
                _save(model, base, out)
                return validation.score(open_run_adapter(base, out), base)

        history, selection = train_and_select(
            *job, stops=settings.stops, criterion=validation.criterion.name, score=score
        )
    else:
        history, selection = train(*job), None
    clock.seconds["train"] = history.seconds
    if setup.finish:
        with clock.phase("train"):
            setup.finish(setup.model)
    with clock.phase("budget", "Damage budget"):
        budget = _save_within_budget(run, setup.model, settings, base, out)
    training = summary(run.recipe.name, setup.model, settings, history, len(setup.texts))
    return training.model_copy(update={"budget": budget, "selection": selection})


def _fitted(recipe: str, setup: Setup, base: Model) -> Training:
    """What a record says of a method that takes no steps."""
    after, before = (sum(w.numel() for w in m.network.parameters()) for m in (setup.model, base))
    projections = [each for each in setup.model.network.modules() if isinstance(each, Projection)]
    return Training(
        recipe=recipe,
        adapter=kind_of(setup.model),
        steps=0,
        rows=len(setup.texts),
        trained_parameters=sum(each.fitted for each in projections) or after - before,
        precision="fp32",
        losses={},
    )


def _save(model: Model, base: Model, out: Path, scale: float = 1.0) -> None:
    write_whole(out / layout.ADAPTER, partial(save_adapter, model, base=base, scale=scale))


def _save_within_budget(
    run: Run, model: Model, settings: Settings, base: Model, out: Path
) -> Budget | None:
    if settings.max_damage is None:
        _save(model, base, out)
        return None
    rises, losses = run.held_out.rises_from(base), losses_from(base, run.abilities)
    opened: dict[float, Model] = {}

    def rises_at(scale: float) -> dict[str, float]:
        opened.clear()  # first, as a full fine-tune is a whole model
        _save(model, base, out, scale)
        opened[scale] = open_run_adapter(base, out)
        return rises(opened[scale])

    budget = fit_budget(
        rises_at,
        settings.max_damage,
        losses_at=lambda scale: losses(opened[scale]),
        scalable=settings.adapter != "prefix",
    )
    opened.clear()
    # Any other scale was the last one tried, and so is the one saved.
    if budget.scale == 0:
        _save(model, base, out, 0)
    return budget.model_copy(update={"measure": run.held_out.measure, "sets": list(run.abilities)})


def _overlaps(run: Run, setup: Setup, before: Results) -> list[Notice]:
    found = trained_on(run.parent)
    if run.has_own_text:
        # The user's documents were split, and share their queries and their stock phrases.
        items = {k: v for k, v in before.items.items() if not (k == RANKING and run.config.queries)}
        found += overlap_notices(run.suite, Results(before.model, items), setup.texts)
        found += association_notices(run.suite, setup.texts, setup.words)
        if run.validation and len(run.candidates) > 1:
            dev = run.validation.suite
            found += overlap_notices(dev, dev.score(before.model), setup.texts)
    return found
