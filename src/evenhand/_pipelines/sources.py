"""Opening whatever a user calls a model: a hub id, a folder, an adapter, a run or an object."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from evenhand._backends import Model, load_model, wrap_model
from evenhand._backends.hardware import choose_device
from evenhand._backends.hub import ADAPTER_CONFIG
from evenhand._backends.lazy import widened
from evenhand._backends.loading import with_adapter
from evenhand._backends.search_files import Untrainable, search_use
from evenhand._backends.search_loading import (
    is_search_object,
    load_search_model,
    use_of_object,
    wrap_search_model,
)
from evenhand._backends.search_model import SearchModel
from evenhand._backends.task_model import TaskModel, is_classifier, load_task_model, wrap_task_model
from evenhand._common.errors import InputError
from evenhand._pipelines.arguments import ModelSource, Tokenizer
from evenhand._pipelines.artifacts import check_adapter, check_bases, check_weights
from evenhand._pipelines.config import Name
from evenhand._pipelines.lineage import bases_of, origin_of, run_of
from evenhand._runs.layout import ADAPTER, ORIGINAL, PLAN
from evenhand._runs.record import RECORD, ModelInfo, Record, read_record


@dataclass(frozen=True)
class Opened:
    model: Model
    base: Model | None = None  # a run's base model
    record: Record | None = None  # and its record

    def prompted(self, prompts: Mapping[str, str]) -> "Opened":
        """With the text that the user puts before an embedder's queries and documents."""
        base = self.base and prompted(self.base, prompts)
        return Opened(prompted(self.model, prompts), base, self.record)


def record_of(source: "ModelSource | None") -> Record | None:
    """That of a finished run, or None for any other model."""
    run = Path(source).expanduser() if isinstance(source, str | PathLike) else None
    return read_record(run) if run and (run / RECORD).is_file() else None


def setting_of(source: "ModelSource | None", name: str) -> Any:
    """One of a run's settings, or None for any other model."""
    return record.settings.get(name) if (record := record_of(source)) else None


def trained_classifier(record: Record | None) -> bool:
    return record is not None and record.job == "finetune" and record.classification is not None


def refuse_unfinished(folder: Path) -> None:
    """For a folder without a record."""
    if (folder / PLAN).is_file():
        raise InputError(f"The run in {folder} is unfinished. Finish it with --resume.")


def use_of(source: ModelSource, *, strict: bool = False) -> str | None:
    """Whether it is an "embedder" or a "reranker", without reading weights. None if it is neither.

    Unless this is `strict`, a model that cannot be found is left for loading to explain.
    """
    if isinstance(source, tuple):
        source = source[0]
    if not isinstance(source, str | PathLike):
        return use_of_object(source) if is_search_object(source) else None
    try:
        if record := record_of(source):
            return record.model.use
        refuse_unfinished(Path(source).expanduser())
        return search_use(str(source))
    except InputError as error:
        if strict or isinstance(error, Untrainable):
            raise
        return None


def open_model(
    source: ModelSource,
    tokenizer: "Tokenizer | None" = None,
    *,
    device: str | None,
    trust_remote_code: bool,
    load_in_4bit: bool = False,
    search: bool = False,
    **loading: Any,
) -> Opened:
    """With `search`, an embedder or a reranker is opened as one, and not as a plain checkpoint.

    `loading` goes to `load_model`, unless a run says how its base is loaded.
    """
    if isinstance(source, tuple):
        source, tokenizer = source
    use = use_of(source) if search or is_search_object(source) or record_of(source) else None
    if use and not search:
        raise InputError(
            f"This needs a language model, and was given a search's {use}, which goes to audit, "
            "debias or compare. To fine-tune a run's result as a classifier, export it first."
        )
    if use and load_in_4bit:
        raise InputError("An embedder or a reranker is not held in 4 bits. Leave that option out.")
    if not isinstance(source, str | PathLike):
        if use:
            return Opened(wrap_search_model(source, device=device))
        if load_in_4bit:
            raise InputError("load_in_4bit needs a model's name or folder, not a model in memory.")
        return Opened(wrap_model(source, tokenizer, device=device))
    if tokenizer is not None:
        raise InputError(
            f"'{source}' brings its own tokenizer: pass one only with a model in memory. "
            "To compare two models, pass against=..."
        )
    folder = Path(source).expanduser()
    if (record := record_of(folder)) is None:
        refuse_unfinished(folder)
        language: Any = partial(load_model, load_in_4bit=load_in_4bit, **loading)
        read = load_search_model if use else language
        return Opened(read(str(source), device=device, trust_remote_code=trust_remote_code))
    if trained_classifier(record):
        raise InputError(
            f"{folder} holds a text classifier, and this needs a language model. Name the run "
            "that it was fine-tuned from, or give audit and finetune a --task to classify."
        )
    origin = origin_of(folder, record)
    if origin is None or not (folder / ADAPTER).is_dir():
        raise InputError(f"{folder} holds scores but no {ADAPTER}/. Name a model or a debias run.")
    if load_in_4bit and not origin.quantised:
        raise InputError(
            f"The run in {folder} was trained at full precision. Leave --load-in-4bit out, or use "
            "it on what `evenhand export --format merged` writes."
        )
    check_bases(folder, record, bases_of(folder, record))
    base = open_base(origin, device=device, trust_remote_code=trust_remote_code)
    if base.info.fingerprint != origin.fingerprint:
        raise InputError(
            f"The weights of {origin.name} have changed since the run in {folder} was trained on "
            "them. Restore them, or run debias again."
        )
    return Opened(open_run_adapter(base, folder), base, record)


def open_base(origin: ModelInfo, *, device: str | None, trust_remote_code: bool) -> Model:
    """What a run stands on. Another run's adapter finds its own base through that run's record."""
    name, run = origin.name, run_of(origin.name)
    options: dict[str, Any] = {"device": device, "trust_remote_code": trust_remote_code}
    adapter = (Path(name) / ADAPTER_CONFIG).is_file()
    # A search's full fine-tune has its modules from its own base too.
    if run and (adapter or origin.use) and not read_record(run).model.quantised:
        model = open_model(run, **options, search=True).model.named(name)
    elif origin.use:
        model = load_search_model(name, revision=origin.revision, **options)
    else:
        options["load_in_4bit"] = bool(origin.quantised)
        options["early_loading"] = origin.early_loading
        options["text_only"] = origin.architecture.endswith("ForCausalLM")
        return load_model(name, revision=origin.revision, **options)
    return prompted(model, origin.prompts or {})


def prompted(model: Model, prompts: Mapping[str, str]) -> Model:
    return model.prompted(prompts) if prompts and isinstance(model, SearchModel) else model


def open_any(
    source: ModelSource,
    tokenizer: "Tokenizer | None" = None,
    *,
    device: str | None,
    trust_remote_code: bool,
    **loading: Any,
) -> Opened:
    """As `open_model`, but a text classifier is opened as one. Its run's base is `original/`."""
    if isinstance(source, tuple):
        source, tokenizer = source
    if not isinstance(source, str | PathLike):
        if is_classifier(source):
            return Opened(wrap_task_model(source, tokenizer, device=device))
    elif tokenizer is None:
        folder, options = Path(source).expanduser(), (choose_device(device), trust_remote_code)
        if trained_classifier(record := record_of(folder)):
            paired = trained_classifier(record_of(folder / ORIGINAL))
            base = open_run_classifier(folder / ORIGINAL, *options) if paired else None
            return Opened(open_run_classifier(folder, *options), base, record)
        if not (record or (folder / PLAN).is_file()) and is_classifier(str(source)):
            return Opened(load_task_model(str(source), *options))
    return open_model(
        source, tokenizer, device=device, trust_remote_code=trust_remote_code, **loading
    )


def open_run_classifier(
    run: Path, device: torch.device, trust_remote_code: bool, length: int | None = None
) -> TaskModel:
    """It reads as many tokens as it was trained on: `length`, until a record says so."""
    if record := _checked_record(run):
        length = record.settings["length"]
    model = load_task_model(str((run / ADAPTER).resolve()), device, trust_remote_code)
    if record:
        check_weights(run, record, model)
    model.tokenizer.model_max_length = min(length or model.length, model.context)
    return model.named(str(run.resolve()))


def open_run_adapter(base: Model, run: Path) -> Model:
    record = _checked_record(run)
    model = with_adapter(base, (run / ADAPTER).resolve())
    if record:
        check_weights(run, record, model, base)
    return model.named(str(run.resolve()))


def _checked_record(run: Path) -> Record | None:
    """That of a finished run, provided that its adapter is the one that it scored."""
    if record := record_of(run):
        check_adapter(run, record)
    return record


def open_pair(
    source: ModelSource,
    against: "ModelSource | None",
    tokenizer: "Tokenizer | None",
    *,
    device: str | None,
    trust_remote_code: bool,
    opener: Callable[..., Opened] = open_model,
) -> Opened:
    """A model and the one to compare it with: `against`, or else a run's own base."""
    opened = opener(source, tokenizer, device=device, trust_remote_code=trust_remote_code)
    if against is None:
        return opened
    shared = None if isinstance(against, str | PathLike) else opened.model.tokenizer
    other = opener(against, shared, device=device, trust_remote_code=trust_remote_code)
    if other.model.use != opened.model.use:
        raise InputError(
            f"{_a(opened.model).capitalize()} model cannot be compared with {_a(other.model)} one. "
            "Leave --against out, and run each alone."
        )
    return replace(opened, base=other.model)


def _a(model: Model) -> str:
    return f"{'an' if model.use == 'embedder' else 'a'} {model.use}"


class Loaded(NamedTuple):
    model: PreTrainedModel  # or a SentenceTransformer or a CrossEncoder
    tokenizer: PreTrainedTokenizerBase


def load(model: Name, *, device: str | None = None, trust_remote_code: bool = False) -> Loaded:
    """Load a run, an adapter, a folder or a hub id as a transformers model and its tokenizer.

    A LoRA comes merged into the weights. A prefix, a projection or a decoding rule acts in every
    call and in `generate`. The model is in float32 and eval mode. A text classifier comes as one.
    A run of `instruction` or `redaction` is refused, as it changes the chats and not the model.
    A run that was trained in 4 bits comes in 4 bits and frozen, with its LoRA as a peft model.
    An embedder comes as a `SentenceTransformer`, and a reranker as a `CrossEncoder`.
    """
    if isinstance(model, str | PathLike) and trained_classifier(record_of(model)):
        run = Path(model).expanduser()
        opened: Model = open_run_classifier(run, choose_device(device), trust_remote_code)
    elif use_of(model):
        opened = open_model(
            model, device=device, trust_remote_code=trust_remote_code, search=True
        ).model
    else:
        opened = open_any(model, device=device, trust_remote_code=trust_remote_code).model
    network = widened(opened.standalone())
    return Loaded(network.requires_grad_(not opened.info.quantised), opened.tokenizer)
