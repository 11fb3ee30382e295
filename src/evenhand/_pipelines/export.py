"""Writing a run's result for plain transformers or peft."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from evenhand._backends import Model, four_bit, lazy
from evenhand._backends.hardware import CPU
from evenhand._backends.hub import ADAPTER_CONFIG
from evenhand._backends.interventions import WHY_NO_EXPORT
from evenhand._backends.loading import with_adapter
from evenhand._backends.own_files import CARD, Source, read_settings
from evenhand._backends.portable import licence_of, restore_files
from evenhand._backends.prefix_attention import prefix_of
from evenhand._backends.saving import PEFT_WEIGHTS, save_model
from evenhand._backends.search_files import declare_reranker, restore_modules
from evenhand._backends.search_model import SearchModel
from evenhand._backends.verifying import (
    rounding_error,
    verify_adapter,
    verify_merged,
    verify_prefix,
)
from evenhand._common.errors import InputError, RunError, unknown
from evenhand._common.files import remove, write_text
from evenhand._pipelines.config import Name
from evenhand._pipelines.lineage import file_sources, origin_of, run_of
from evenhand._pipelines.sources import (
    open_model,
    open_run_classifier,
    record_of,
    refuse_unfinished,
    trained_classifier,
)
from evenhand._report import model_card
from evenhand._report.card import Format
from evenhand._runs import folders, layout
from evenhand._runs.record import ModelInfo, Record, read_record
from evenhand._verdict.checks import checked

FORMATS = ("merged", "peft")
DTYPES = ("auto", "float32")
ROUNDING = 0.2  # of the repair's effect: the most that a 16-bit export may differ by


def export(
    run: Name,
    *,
    out: Name,
    format: str = "merged",
    dtype: str = "auto",
    force: bool = False,
    overwrite: bool = False,
    trust_remote_code: bool = False,
) -> Path:
    """Write `merged` weights or a `peft` adapter to `out`, with the tokenizer and a model card.

    A prefix goes only to `peft`, and a full fine-tune only to `merged`.
    The files are loaded back and compared with the trained model before they are kept.
    Merged weights have the base's dtype, unless `dtype` is "float32" or the repair needs that.
    A run that failed a check raises `RunError`. `force` exports it, with a card that says so.
    """
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if dtype not in DTYPES:
        raise unknown("dtype", dtype, DTYPES)
    run, out = Path(run).expanduser(), Path(out).expanduser()
    if (record := record_of(run)) is None:
        refuse_unfinished(run)
        raise InputError(f"{run} is not a run. Name the folder that `evenhand debias` wrote.")
    folders.check_apart(out, [run, run / layout.ADAPTER])
    record = _with_inherited_failures(run, record)
    if record.failures and not force:
        reasons = " ".join(check.message for check in record.failures)
        raise RunError(
            f"The run in {run} failed its checks, so it was not exported. {reasons} "
            "Add --force to export it all the same, with a card that says so."
        )
    classifier = trained_classifier(record)
    if classifier and format == "peft":
        raise InputError("A classifier is kept as a whole model. Export it with --format merged.")
    kind = "full" if classifier else record.training.adapter if record.training else "lora"
    if kind in WHY_NO_EXPORT:
        why = WHY_NO_EXPORT[kind].format(run=str(run))
        raise InputError(f"This run cannot be exported: its {kind} {why}")
    if (kind, format) == ("prefix", "merged"):
        raise InputError("A prefix does not merge into the weights. Export it with --format peft.")
    if (kind, format) == ("full", "peft"):
        raise InputError("A full fine-tune is not a peft adapter. Export it with --format merged.")
    with folders.claim(out, overwrite=overwrite):
        if classifier:
            model = base = host = _open_classifier(run, trust_remote_code)
        else:
            opened = open_model(run, device="cpu", trust_remote_code=trust_remote_code, search=True)
            assert opened.base is not None
            model, base = opened.model, opened.base
            host = _host(model, base, kind, format)
        origin = ModelInfo(**record.settings["origin"]) if classifier else host.info
        sources = file_sources(host)
        needed = [run / layout.ORIGINAL, base.info.name, origin.name]
        folders.check_apart(out, [*needed, *(each.folder for each in sources)])
        with folders.drafted(out) as draft:
            rounding = None
            if format == "peft":
                _copy_adapter(run / layout.ADAPTER, draft, host.info)
                _complete(model, draft, sources, format, trust_remote_code)
                (verify_prefix if kind == "prefix" else verify_adapter)(draft, host, model)
            else:
                if base.info.quantised:  # the rounded weights are those that the adapter fits
                    model = with_adapter(four_bit.unpacked(base), (run / layout.ADAPTER).resolve())
                elif dtype == "auto" and lazy.half_dtype(base.network):
                    rounding = _write_rounded(model, base, draft, sources, trust_remote_code)
                if rounding is None:
                    save_model(model, draft)
                    _complete(model, draft, sources, format, trust_remote_code)
                    verify_merged(draft, model, code=trust_remote_code)
            shape: Format = "peft" if format == "peft" else "merged"
            card = model_card(record, shape, origin, licence_of(sources), rounding)
            write_text(draft / CARD, card)
    return out


def _write_rounded(
    model: Model, base: Model, draft: Path, sources: Sequence[Source], code: bool
) -> float | None:
    """Write it in the base's 16 bits, and say what that changes. None if the repair suffers."""
    save_model(model, draft, like=base)
    _complete(model, draft, sources, "merged", code)
    if (error := rounding_error(draft, model, base)) <= ROUNDING:
        return error
    for path in list(draft.iterdir()):
        remove(path)
    return None


def _complete(
    model: Model, draft: Path, sources: Sequence[Source], format: str, code: bool
) -> None:
    restore_files(model, draft, sources, code=code)
    if isinstance(model, SearchModel):
        restore_modules(draft, sources, model.info.prompts)
        if (model.use, format) == ("reranker", "peft"):
            declare_reranker(draft, model.modules[0])


def _with_inherited_failures(run: Path, record: Record) -> Record:
    """A run's own checks see neither the harm in the run beneath it nor its search's test."""
    record = record if record.checks else checked(record)  # those that its scores allow
    run, others, seen = run.resolve(), [], set()
    below = record
    while run not in seen:
        seen.add(run)
        search = record_of(run.parent) if run.match(layout.CANDIDATES) else None
        if (
            search
            and (found := search.search)
            and found.candidates[found.chosen].folder == run.name
        ):
            others.append(("In the search that chose this adapter", search))
        if (origin := origin_of(run, below)) and (parent := run_of(origin.name)):
            run, below = parent, read_record(parent)
            others.append(("In a run that it was trained on", below))
    # A limit is about the end result, so one that this run was held to is settled.
    settled = {check.name for check in record.checks if check.kind == "limit"}
    inherited = [
        check.model_copy(update={"message": f"{where}: {check.message}"})
        for where, other in others
        for check in (other if other.checks else checked(other)).failures
        if check.name not in settled
    ]
    return record.model_copy(update={"checks": [*record.checks, *inherited]})


def _open_classifier(run: Path, trust_remote_code: bool) -> Model:
    model = open_run_classifier(run, CPU, trust_remote_code)
    if prefix_of(model.network) is not None:
        raise InputError(
            "This classifier carries a prefix, which does not merge into the weights. In "
            f'Python it works as it is: pipeline("text-classification", **evenhand.load('
            f"{str(run)!r})._asdict()). For a model that loads without evenhand, train with "
            "--adapter lora where you trained the prefix."
        )
    # The run's limit on a row is no limit of the model's. The base's files bring their own.
    model.tokenizer.model_max_length = model.context
    return model


def _copy_adapter(adapter: Path, draft: Path, host: ModelInfo) -> None:
    """It names its base only by a hub id. A folder's name could be taken for another model's."""
    shutil.copyfile(adapter / PEFT_WEIGHTS, draft / PEFT_WEIGHTS)
    name = host.name if host.revision else None
    place = {"base_model_name_or_path": name, "revision": host.revision}
    config = read_settings(adapter / ADAPTER_CONFIG) | place
    write_text(draft / ADAPTER_CONFIG, json.dumps(config, indent=2))


def _host(model: Model, base: Model, kind: str, format: str) -> Model:
    """The model that an export builds on. Refuses a stack of adapters that would not load."""
    host = model.beneath if kind == "prefix" else base
    if host is None or prefix_of(host.network) is not None or (kind == "prefix" and host.adapted):
        raise InputError(
            "This run stacks a prefix and a LoRA, and neither format holds both. Load it with "
            "evenhand.load, or train on a model that was exported with --format merged."
        )
    if format == "peft" and host.adapted:
        raise InputError(
            "This run was trained on top of another adapter, which plain peft would not "
            "load. Export it with --format merged."
        )
    return host
