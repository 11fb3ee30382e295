"""From settings to a saved adapter: train, choose a checkpoint, and fit the damage budget."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evenhand._backends import Model
from evenhand._backends.adapters import kind_of, save_adapter
from evenhand._backends.projection import projection_of
from evenhand._common.files import write_whole
from evenhand._common.progress import Clock
from evenhand._pipelines.held_out import HeldOut
from evenhand._pipelines.sources import open_run_adapter
from evenhand._pipelines.validation import Judge
from evenhand._recipes import Inputs, Recipe, Setup, Sources
from evenhand._runs import folders
from evenhand._runs.record import Budget, Notice, Training
from evenhand._training import Options, Settings, train
from evenhand._training.budget import fit_budget
from evenhand._training.loop import summary
from evenhand._training.selection import train_and_select


class Trained(NamedTuple):
    training: Training
    notices: list[Notice]  # the recipe's, and of benchmarks that it has seen


@dataclass(frozen=True)
class Trainer:
    recipe: Recipe
    base: Model
    sources: Sources
    held_out: HeldOut
    judge: Judge | None  # needed only where there is a choice to make
    bf16: bool
    overlaps: Callable[[Setup], list[Notice]]  # between training texts and benchmarks

    def run(self, settings: Options, out: Path, clock: Clock) -> Trained:
        """Write `out`'s adapter, carrying on from its checkpoint if it has one."""
        with clock.phase("prepare", "Preparing"):
            inputs = Inputs(self.base, self.sources, self.bf16, out / folders.CHECKPOINT)
            setup = self.recipe.set_up(inputs, settings)
        if isinstance(settings, Settings):
            training = self._train(setup, settings, out, clock)
        else:
            self._save(setup.model, out)
            clock.seconds["train"] = 0
            training = self._fitted(setup)
        return Trained(training, [*setup.notices, *self.overlaps(setup)])

    def _fitted(self, setup: Setup) -> Training:
        """What a record says of a method that takes no steps."""
        after, before = (
            sum(w.numel() for w in m.network.parameters()) for m in (setup.model, self.base)
        )
        projection = projection_of(setup.model.network)
        return Training(
            recipe=self.recipe.name,
            adapter=kind_of(setup.model),
            steps=0,
            rows=len(setup.texts),
            trained_parameters=projection.fitted if projection else after - before,
            precision="fp32",
            losses={},
        )

    def _train(self, setup: Setup, settings: Settings, out: Path, clock: Clock) -> Training:
        assert setup.objective is not None
        judge, checkpoint = self.judge, out / folders.STATE
        job = setup.model, setup.objective, settings, checkpoint

        def score(model: Model) -> float:
            assert judge is not None
            with clock.phase("selection", "Checkpoint"):
                self._save(model, out)
                return judge.score(open_run_adapter(self.base, out), self.base)

        if judge and judge.criterion and len(settings.stops) > 1:
            history, selection = train_and_select(
                *job, stops=settings.stops, criterion=judge.criterion.name, score=score
            )
        else:
            history, selection = train(*job), None
        clock.seconds["train"] = history.seconds
        with clock.phase("budget", "Damage budget"):
            budget = self._save_within_budget(setup.model, settings, out)
        training = summary(self.recipe.name, setup.model, settings, history, len(setup.texts))
        return training.model_copy(update={"budget": budget, "selection": selection})

    def _save(self, model: Model, out: Path, scale: float = 1.0) -> None:
        write_whole(
            out / folders.ADAPTER, partial(save_adapter, model, base=self.base, scale=scale)
        )

    def _save_within_budget(self, model: Model, settings: Settings, out: Path) -> Budget | None:
        if settings.max_damage is None:
            self._save(model, out)
            return None
        original = self.held_out.perplexities(self.base)

        def rises_at(scale: float) -> dict[str, float]:
            self._save(model, out, scale)
            found = self.held_out.perplexities(open_run_adapter(self.base, out))
            return {name: 100 * (found[name] / original[name] - 1) for name in found}

        budget = fit_budget(rises_at, settings.max_damage, scalable=settings.adapter != "prefix")
        # Any other scale was the last one tried, and so is the one saved.
        if budget.scale == 0:
            self._save(model, out, 0)
        return budget
