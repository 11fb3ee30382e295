"""The commands that end in a record of scores. Each imports its job late."""

import os
from pathlib import Path
from typing import Any

from typer import Exit

import evenhand
from evenhand._cli import options
from evenhand._cli.flags import flags_of, keywords
from evenhand._pipelines.config import AuditConfig, CompareConfig, DebiasConfig, FinetuneConfig


@flags_of(DebiasConfig)
def debias(model: options.Model, json: options.Json = False, **flags: Any) -> None:
    """Audit a model, train an adapter, audit again and write the report."""
    _run("debias", model, json, keywords(DebiasConfig, flags))


@flags_of(AuditConfig)
def audit(
    model: options.Model, against: options.Against = None, json: options.Json = False, **flags: Any
) -> None:
    """Score a model, or compare two item by item."""
    _run("audit", model, json, keywords(AuditConfig, flags) | {"against": against})


@flags_of(CompareConfig)
def compare(model: options.Model, json: options.Json = False, **flags: Any) -> None:
    """Run several methods on one model, and rank them by bias removed against damage."""
    _run("compare", model, json, keywords(CompareConfig, flags))


@flags_of(FinetuneConfig)
def finetune(model: options.Model, json: options.Json = False, **flags: Any) -> None:
    """Teach a model a task, but not its bias. A run is compared with its base, taught alike."""
    _run("finetune", model, json, keywords(FinetuneConfig, flags))


def _run(job: str, model: str, json: bool, given: dict[str, Any]) -> None:
    """Print the record, even of a job that failed its checks."""
    from evenhand._cli.display import showing_progress
    from evenhand._cli.printing import complain, print_record

    # accelerate's --mixed_precision. Its "no" is also what it says when nothing was chosen.
    if given.get("precision") == "auto" and os.environ.get("ACCELERATE_MIXED_PRECISION") == "bf16":
        given["precision"] = "bf16"
    advice = "Repeat the command with --resume to carry on."
    with showing_progress(
        f"Stopped. {'The scores so far are cached.' if job == 'audit' else advice}"
    ):
        try:
            record = getattr(evenhand, job)(model, **given)
        except evenhand.ChecksFailed as failure:
            record = failure.record
    print_record(record, Path(given["out"]) if "out" in given else None, as_json=json)
    for check in record.failures:
        complain(check.message)
    entries = record.comparison.entries if record.comparison else []
    if record.failures or any(entry.errors for entry in entries):
        raise Exit(1)
