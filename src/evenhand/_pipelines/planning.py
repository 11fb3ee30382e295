"""All that can refuse a debiasing run, done before it starts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

from evenhand._axes import Axis
from evenhand._backends import Model
from evenhand._backends.interventions import check_trainable
from evenhand._benchmarks import Prepared
from evenhand._benchmarks.task import NAME as TASK
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._data.corpus import SAMPLE_SIZE, read_corpus, sample_of
from evenhand._data.search import read_documents
from evenhand._pipelines.arguments import checksums, portable
from evenhand._pipelines.artifacts import base_checksums
from evenhand._pipelines.config import CompareConfig, DebiasConfig
from evenhand._pipelines.held_out import HeldOut
from evenhand._pipelines.held_out_abilities import dev_sets
from evenhand._pipelines.held_out_search import HeldOutSearch
from evenhand._pipelines.precision import choose_precision
from evenhand._pipelines.prompts import split_prompts
from evenhand._pipelines.searches import split_search
from evenhand._pipelines.sources import Opened
from evenhand._pipelines.suite import Suite
from evenhand._pipelines.validation import Validation
from evenhand._recipes import Recipe, Sources, choose_recipe
from evenhand._recipes.interface import TrainingPrompts, digest
from evenhand._runs.plan import Plan, read_plan
from evenhand._runs.record import Notice, Record
from evenhand._training import Options

# With prompts, the task stands in for the default audit, and these show what else the repair cost.
BESIDE_PROMPTS = (TASK, "instructions", "wikitext")


@dataclass(frozen=True)
class Run:
    config: DebiasConfig  # resolved; its settings are those that the candidates share
    recipe: Recipe
    candidates: Sequence[Options]  # one, or a search's
    suite: Suite
    sources: Sources
    held_out: HeldOut | HeldOutSearch
    abilities: Mapping[str, Prepared]  # the damage budget's dev sets, besides `held_out`
    validation: Validation | None  # only where there is a checkpoint or a setting to choose
    parent: Record | None  # of the run that this one is trained on
    base_files: dict[str, str]
    files: dict[str, str]  # the user's, with their checksums
    reserved: int  # positions that the result will keep from the text
    plan: Plan
    resuming: bool
    notices: Sequence[Notice]

    @property
    def has_own_text(self) -> bool:
        return bool(self.config.corpus or any(self.plan.inputs["training data checksums"]))


class UserData(NamedTuple):
    corpus: list[str]
    prompts: TrainingPrompts | None
    files: dict[str, str]  # with their checksums
    notices: list[Notice]
    queries: Sequence[str] = ()


def read_inputs(
    config: DebiasConfig | CompareConfig, axes: Sequence[Axis], also: Sequence[str], use: str | None
) -> tuple[UserData, Suite]:
    """The user's text and the benchmarks, read before the model so that their faults show early."""
    if config.queries:
        documents, queries, search, notices = split_search(config, axes)
        suite = Suite.prepare(
            config.benchmark, axes, config.split, Data(config.data), also, search, use
        )
        return UserData(documents, None, _files(config), notices, queries), suite
    prompts, task, notices = split_prompts(config, axes)
    also = [*also, *(BESIDE_PROMPTS if task else ())]
    suite = Suite.prepare(config.benchmark, axes, config.split, Data(config.data), also, task, use)
    if config.corpus and not use:
        texts, total = read_corpus(config.corpus, config.column, SAMPLE_SIZE)
    else:  # a search's documents are read as they are beside --queries
        rows = read_documents(config.corpus, config.column) if config.corpus else []
        texts, total = sample_of((row.text for row in rows), SAMPLE_SIZE)
    if len(texts) < total:
        message = f"Only a random {len(texts):,} of the corpus's {total:,} texts were kept."
        notices.append(Notice(kind="data", message=message))
    return UserData(texts, prompts, _files(config), notices), suite


def _files(config: DebiasConfig | CompareConfig) -> dict[str, str]:
    return checksums([*config.corpus, *map(str, config.task_files.values())])


def plan_run(
    config: DebiasConfig,
    opened: Opened,
    suite: Suite,
    user: UserData,
    *,
    inherit: bool = True,
) -> Run:
    """Resolve the config for this model, and check it against the plan of a run to resume.

    A resumed run keeps the defaults that it began with, unless `inherit` is off.
    """
    base, data, (axis, *further) = opened.model, Data(config.data), suite.axes
    recipe, given = choose_recipe(config.recipe, config.overrides, base.info.use)
    if further and not recipe.several_axes:
        raise InputError(
            f"{recipe.name} trains on one axis at a time. Give --axis once, or use mirror."
        )
    if user.prompts and not recipe.takes_prompts:
        raise InputError(
            f"{recipe.name} does not train on prompts. Leave --prompts out, or use mirror."
        )
    check_trainable(base)
    begun = read_plan(config.out) if config.resume else None
    if begun and inherit and begun.inputs.get("recipe") == recipe.name:
        given = [each.or_else(begun.inputs) for each in given]
    held_out = (
        HeldOutSearch(base, user.corpus, data)
        if base.info.use
        else HeldOut(user.corpus, data, config.seed)
    )
    sources = Sources(
        axis,
        held_out.corpus,
        data,
        config.seed,
        further=further,
        task=user.prompts,
        queries=user.queries,
    )
    materials = sorted({recipe.check(sources, each)[:16] for each in given})
    candidates = distinct(
        recipe.complete(base, sources, recipe.for_model(each, base).on_top_of(base))
        for each in given
    )
    reserved = max(each.reserved(base) for each in candidates)
    shared, varied = split_settings(candidates)
    config = config.replace(
        recipe=recipe.name,
        settings=shared,
        axis=tuple(portable(config.axis or "gender")),
        corpus=tuple(portable(config.corpus)),
        **config.task_files,
        precision=choose_precision(config.precision, begun, base),
    )

    validation, skipped = _validation(recipe, candidates, sources, base)
    base_files = base_checksums(base)
    budgeted = any(each.budget is not None for each in candidates)
    inputs = {
        "recipe": recipe.name,
        **shared,
        "seed": config.seed,
        "lists of settings": varied,
        "held-out texts": held_out.names if budgeted else [],
        "criterion": validation and validation.criterion.name,
        "model weights": base.info.fingerprint,
        **{f"{name} checksum": value[:16] for name, value in base_files.items()},
        "chat templates": [name for name in base_files if "chat_template" in name],
        "axis checksum": ", ".join(each.checksum[:16] for each in suite.axes),
        "corpus sample": SAMPLE_SIZE,
        "corpus checksum": digest(user.corpus)[:16],
        "training data checksums": materials,
        "prompts checksum": user.prompts and digest(astuple(user.prompts))[:16],
    }
    if base.info.use:
        inputs["model prompts"] = base.info.prompts
        inputs["search checksum"] = digest(suite.task and astuple(suite.task))[:16]
    if begun:
        begun.check_same(inputs)
    return Run(
        config,
        recipe,
        candidates,
        suite,
        sources,
        held_out,
        dict(dev_sets(suite)) if budgeted and not base.info.use else {},
        validation,
        opened.record,
        base_files,
        user.files,
        reserved,
        Plan(inputs=inputs, bf16=config.precision == "bf16"),
        resuming=begun is not None,
        notices=[*user.notices, *skipped],
    )


def distinct(candidates: Iterable[Options]) -> list[Options]:
    """The candidates, less those that differ from an earlier one only in what does not apply."""
    found: dict[str, Options] = {}
    for settings in candidates:
        found.setdefault(settings.model_dump_json(exclude=settings.ignored), settings)
    return list(found.values())


def split_settings(candidates: Sequence[Options]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The settings that all candidates share, and each one's others."""
    values = [settings.model_dump() for settings in candidates]
    shared = {key: v for key, v in values[0].items() if all(each[key] == v for each in values)}
    return shared, [{key: each[key] for key in each if key not in shared} for each in values]


def _validation(
    recipe: Recipe, candidates: Sequence[Options], sources: Sources, base: Model
) -> tuple[Validation | None, list[Notice]]:
    if len(candidates) == 1 and len(candidates[0].stops) < 2:
        return None, []
    if validation := Validation.choose(recipe, sources.axes, sources.data, base):
        return validation, []
    names = " or ".join(axis.name for axis in sources.axes)
    lack = f"the {names} axis has no dev probes, and no dev benchmark at hand covers it"
    if len(candidates) > 1:
        raise InputError(
            f"A search has nothing to choose by: {lack}. Add [probes.dev] to the axis, or give "
            "each setting one value."
        )
    return None, [Notice(kind="skipped", message=f"The last checkpoint was kept, as {lack}.")]
