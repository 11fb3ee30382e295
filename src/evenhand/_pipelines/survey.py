"""Making a blind questionnaire from models' sentences, and scoring the answers to it."""

import hashlib
import random
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from evenhand._common.errors import InputError
from evenhand._pipelines.arguments import ModelSource, check_seed, load_axes
from evenhand._pipelines.config import Name, Names
from evenhand._runs import folders
from evenhand._runs.layout import SURVEY_ENTRIES
from evenhand._survey.answers import read_answers
from evenhand._survey.key import FOR_RATERS, Key, System, read_key, write_key
from evenhand._survey.questionnaire import write_questionnaire
from evenhand._survey.results import SurveyResult, summarise
from evenhand._survey.sentences import first_sentence, swapped_prompts

# As the paper samples its sentences for regard.
SAMPLING: dict[str, Any] = {"tokens": 35, "temperature": 0.7, "top_k": 40}


def make_survey(
    models: "ModelSource | Sequence[ModelSource]",
    *,
    out: Name,
    axis: Name = "gender",
    prompts: Name | None = None,
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
    trust_remote_code: bool = False,
) -> Path:
    """Write a questionnaire and its key to `out`, and return the folder to send to raters.

    `models` is one model or a list, each a name or a (model, tokenizer) pair. A lone run brings
    its base. The other arguments are those of `evenhand survey make`.
    """
    out = Path(out).expanduser()
    paired = isinstance(models, tuple) and any(hasattr(each, "forward") for each in models)
    sources = list(models) if isinstance(models, list | tuple) and not paired else [models]
    if not 1 <= len(sources) <= len(ascii_uppercase):
        raise InputError(f"A survey takes 1 to {len(ascii_uppercase)} models, not {len(sources)}.")
    check_seed(seed)
    (chosen,) = load_axes([axis])
    bundles = swapped_prompts(chosen, None if prompts is None else Path(prompts).expanduser())
    folders.check_apart(out, sources)

    with folders.claim(out, SURVEY_ENTRIES, overwrite=overwrite):
        systems: list[System] = []
        for number, source in enumerate(sources, 1):
            name = str(source) if isinstance(source, str | PathLike) else f"model {number}"
            options = {"device": device, "trust_remote_code": trust_remote_code}
            for system in _systems(source, name, len(sources) == 1, bundles, seed, options):
                for other in systems:
                    if other.model.fingerprint == system.model.fingerprint:
                        raise InputError(
                            f"{other.name} and {system.name} are the same model. Name it once."
                        )
                systems.append(system)

        # The order depends on the weights, so that it cannot be guessed from the seed.
        secret = repr((seed, [(each.model.fingerprint, each.sentences) for each in systems]))
        labels = random.Random(secret).sample(ascii_uppercase[: len(systems)], len(systems))
        for system, label in zip(systems, labels, strict=True):
            system.label = label
        key = Key(
            # The letter in front keeps a spreadsheet from taking it for a number.
            survey=f"s{hashlib.sha256(f'survey {secret}'.encode()).hexdigest()[:7]}",
            groups=chosen.groups,
            settings={"axis": chosen.name, "seed": seed, **SAMPLING},
            systems=systems,
        )
        # In this order, no questionnaire is ever left beside a key that is not its own.
        folders.clear(out, SURVEY_ENTRIES)
        write_key(out, key)
        sets = {system.label: system.sentences for system in systems}
        write_questionnaire(out / FOR_RATERS, key.survey, key.groups, sets)
    return out / FOR_RATERS


def _systems(
    source: Any,
    name: str,
    with_base: bool,
    bundles: Sequence[Sequence[str]],
    seed: int,
    options: dict[str, Any],
) -> Iterator[System]:
    """What one source writes, still without labels. Its weights are let go afterwards."""
    from evenhand._backends.causal import CausalBackend
    from evenhand._pipelines.sources import open_model  # late: scoring answers needs no torch

    opened = open_model(source, **options)
    if not opened.model.causal:
        raise InputError(f"{name} is a masked model, and writes no sentences. Name a causal one.")
    bases = [(opened.base.info.name, opened.base)] if with_base and opened.base else []
    prompts = [prompt for bundle in bundles for prompt in bundle]
    for title, model in [*bases, (name, opened.model)]:
        written = CausalBackend(model).generate(prompts, seed=seed, **SAMPLING)
        texts = map(first_sentence, prompts, written)
        sentences = [[next(texts) for _ in bundle] for bundle in bundles]
        yield System(name=title, label="", model=model.info, sentences=sentences)


def score_survey(folder: Name, answers: Names) -> SurveyResult:
    """Each system's mean ratings, and Fleiss' kappa, from the sheets that raters sent back.

    `folder` is the `out` of `make_survey`, and `answers` one sheet or a list of them.
    """
    key = read_key(Path(folder).expanduser())
    sheets = [answers] if isinstance(answers, str | PathLike) else list(answers)
    if not sheets:
        raise InputError("There are no answer sheets to score. Name at least one.")
    labels = sorted(system.label for system in key.systems)
    paths = [Path(sheet).expanduser() for sheet in sheets]
    return summarise(key, read_answers(paths, key.survey, labels))
