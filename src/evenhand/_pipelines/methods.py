"""The methods of a comparison: recipes to run, and finished runs and checkpoints to score."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand._backends import Model
from evenhand._backends.chat import is_chat_model
from evenhand._common.errors import InputError, unknown
from evenhand._pipelines.config import CompareConfig, DebiasConfig
from evenhand._pipelines.sources import open_model, open_run_adapter
from evenhand._pipelines.suite import Suite
from evenhand._recipes import RECIPES, choose_recipe
from evenhand._runs.layout import METHODS
from evenhand._runs.record import RECORD, Record, read_record

MOST_RUNS = 500


def recipe_configs(config: CompareConfig, use: str | None = None) -> dict[str, list[DebiasConfig]]:
    """Each recipe's run for each seed, by label.

    In the settings, `LABEL.KEY` is one recipe's, and `KEY` that of all who have it.
    """
    names, settings = config.recipe, config.overrides
    labels = [Path(name).stem.lower() for name in names]
    recipes = [choose_recipe(name, {}, use)[0] for name in names]
    _check_distinct(labels)
    own: dict[str, dict[str, Any]] = {label: {} for label in labels}
    for name, value in sorted(settings.items(), key=lambda setting: "." in setting[0]):
        label, _, key = name.lower().rpartition(".")
        if label and label not in own:
            raise unknown("recipe in --set", label, own)
        key = key.replace("-", "_")
        having = [n for n, r in zip(labels, recipes, strict=True) if key in r.settings.model_fields]
        if not (label or having):
            known = (field for recipe in recipes for field in recipe.settings.model_fields)
            raise unknown("setting of these recipes", key, dict.fromkeys(known))
        for each in [label] if label else having:
            own[each][key] = value
    shared = config.model_dump(exclude={"steps"})
    for label, name in zip(labels, names, strict=True):
        choose_recipe(name, own[label], use)  # refuses a bad value before the model is loaded
    return {
        label: [
            DebiasConfig.parse(
                shared
                | {"recipe": name, "settings": own[label], "seed": seed}
                | {"out": config.out / METHODS / f"{label}-seed{seed}"}
            )
            for seed in config.seed
        ]
        for label, name in zip(labels, names, strict=True)
    }


def _check_distinct(labels: Sequence[str]) -> None:
    if twice := next((label for label in labels if labels.count(label) > 1), None):
        raise InputError(
            f"Two methods would both be called '{twice}'. Give each once, or rename a recipe file."
        )


@dataclass(frozen=True)
class FinishedModel:
    """A model that was made elsewhere. It is opened only while it is checked or scored."""

    source: str
    record: Record | None
    trust_remote_code: bool

    @classmethod
    def of(cls, source: str, trust_remote_code: bool) -> "FinishedModel":
        folder = Path(source).expanduser()
        record = read_record(folder) if (folder / RECORD).is_file() else None
        if record and record.job != "debias":
            raise InputError(f"{source} was written by {record.job}. --run takes a run of debias.")
        return cls(source, record, trust_remote_code)

    @property
    def benchmarks(self) -> Sequence[str]:
        """Those that its recipe adds to the default audit."""
        recipe = RECIPES.own.get(self.record.settings["recipe"]) if self.record else None
        return recipe.benchmarks if recipe else ()

    def open(self, base: Model) -> Model:
        if self.record:
            return open_run_adapter(base, Path(self.source).expanduser())
        device, trust = str(base.device), self.trust_remote_code
        opened = open_model(self.source, device=device, trust_remote_code=trust, search=True)
        return opened.model.beside(base)

    def check(self, base: Model, suite: Suite) -> int:
        """Refuse one that cannot be ranked beside `base`. Return the positions that it keeps."""
        if self.record:
            self._check_record(self.record, base, suite)
        model = self.open(base)
        reads = [
            (each.kind, each.full_context, each.tokenizer.get_vocab()) for each in (model, base)
        ]
        if model.info.use != base.info.use:
            raise InputError(f"{self.source} and {base.info.name} are different kinds of model.")
        if reads[0] != reads[1] and not base.info.use:
            raise InputError(
                f"{self.source} differs from {base.info.name} in kind, tokenizer or context, so "
                "their perplexities cannot be compared. Use `evenhand audit --against`."
            )
        if is_chat_model(base) and suite.fitted(model).prepared.keys() != suite.prepared.keys():
            raise InputError(
                f"{self.source} has no chat template, and {base.info.name} has one. Save that "
                "tokenizer with it, or name benchmarks that need none with --benchmark."
            )
        return model.reserved

    def _check_record(self, record: Record, base: Model, suite: Suite) -> None:
        assert record.base is not None
        if record.base.fingerprint != base.info.fingerprint:
            raise InputError(
                f"{self.source} was made from {record.base.name}, whose weights are not those of "
                f"{base.info.name}. Compare runs of one base model."
            )
        ours = suite.axes[0]
        if (ours.name, ours.groups) not in [(axis.name, axis.groups) for axis in record.axes]:
            theirs = " and ".join(f"{axis.name} ({', '.join(axis.groups)})" for axis in record.axes)
            raise InputError(
                f"{self.source} has the axis {theirs}, "
                f"and the comparison is on {ours.name}. Give its axis with --axis, or leave it out."
            )
        for name, checksum in suite.data.checksums.items():
            if record.data.get(name, checksum) != checksum:
                raise InputError(
                    f"{self.source} was made with another version of {name}. Give its data with "
                    "--data, or run it again."
                )


def label_models(sources: Sequence[str], taken: Sequence[str]) -> list[str]:
    """Each one's name, with as many of its folders as tell it from the others and from `taken`."""
    paths = [_parts(source) for source in sources]
    if twice := next((s for s, p in zip(sources, paths, strict=True) if paths.count(p) > 1), None):
        raise InputError(f"--run names {twice} twice. Give each once.")

    def label(own: tuple[str, ...]) -> str:
        for size in range(1, len(own) + 1):
            name = "/".join(own[-size:])
            if name not in taken and sum(path[-size:] == own[-size:] for path in paths) == 1:
                return name
        return "/".join(own) + " (given)"

    return list(map(label, paths))


def _parts(source: str) -> tuple[str, ...]:
    """Of a hub id, or of a folder's whole path. A link keeps its own name."""
    if (path := Path(source).expanduser()).exists():
        return Path(os.path.abspath(path)).parts[1:]  # noqa: PTH100
    return path.parts
