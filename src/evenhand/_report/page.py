"""Putting `report.html` together."""

import json
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote

from evenhand._common.files import write_text
from evenhand._common.templates import templates
from evenhand._report import associations, curves, items, plots, regard, search, terms
from evenhand._report.frontier import frontiers
from evenhand._report.groups import ERRORS, group_tables, main_tables, plotted_rate, rate_plots
from evenhand._report.leaderboard import MARKED, tables, write_tables
from evenhand._report.methods import method_plots
from evenhand._report.word_map import map_groups, map_panels
from evenhand._runs.metric import Role
from evenhand._runs.record import REPORT, ModelInfo, Record
from evenhand._verdict import caveats, metrics, wording
from evenhand._verdict.answers import verdict
from evenhand._verdict.change import significant
from evenhand._verdict.comparison import Leaderboard, damage_score
from evenhand._verdict.groups import Groups

_JUDGED: tuple[Role, ...] = ("bias", "cost")
_KINDS = {"seq2seq": "encoder-decoder"}
_TASKS = {"sst2": "SST-2", "rte": "RTE", "cola": "CoLA"}


def write_report(folder: Path, record: Record) -> Path:
    """Draw one self-contained page from the record and the folder's item tables."""
    path = folder / REPORT
    if record.comparison:
        write_tables(folder, Leaderboard(record))
    write_text(path, _render(folder, record))
    return path


def _render(folder: Path, record: Record) -> str:
    environment = templates("evenhand._report")
    environment.filters |= {"capital": wording.capital, "setting": _setting}
    finetuned = record.job == "finetune"
    # A fine-tune's base was trained too, so it is no "before".
    debiased = record.training is not None and not finetuned
    environment.globals |= {
        "record": record,
        "groups": (groups := Groups.of(record)),
        "wording": wording,
        "metrics": metrics,
        "significant": significant,
        "finetuned": finetuned,
        "base_label": "Before" if debiased else "Base",
        "model_label": "After" if debiased else "Model",
        "kind": _KINDS.get(record.model.kind, record.model.kind),
        "link": _link,
        "title": _title(record),
        "answers": verdict(record),
        "warnings": caveats.warnings(record),
        "notes": caveats.notes(record),
        "limits": caveats.limits(record),
        "why_not_chased": caveats.WHY_NOT_CHASED,
        "timings": {phase: wording.duration(seconds) for phase, seconds in record.timings.items()},
    }
    if record.comparison:
        leaderboard = Leaderboard(record)
        made = [entry for entry in leaderboard.methods if entry.kind == "recipe"]
        return environment.get_template("comparison.html").render(
            leaderboard=leaderboard,
            method_plots=method_plots(leaderboard),
            frontiers=frontiers(leaderboard),
            damage=damage_score(record),
            tables=tables(leaderboard),
            marked=MARKED,
            links={entry.name: _link(entry.runs[0]) for entry in made},
        )
    word_map, training = record.word_map, record.training
    quoting = record.classification or record.task
    return environment.get_template("report.html").render(
        _own_task(groups) if groups else {},
        flips=quoting.worst if quoting else [],
        overview={role: plots.overview(record, role) for role in _JUDGED},
        plots={role: plots.score_plots(record, role) for role in get_args(Role)},
        word_plots=items.word_plots(folder, record),
        worst=items.worst_items(folder, record),
        analyses=terms.analyses(folder, record),
        associations=associations.tables(folder, record),
        association_alpha=associations.ALPHA,
        regard=regard,
        regard_examples=regard.examples(folder),
        search=search.columns(record, record.search) if record.search else [],
        curves=curves.curves(training) if training else [],
        checkpoints=curves.checkpoints(training.selection, training.steps)
        if training and training.selection
        else None,
        map_panels=map_panels(word_map) if word_map else [],
        map_groups=map_groups(word_map) if word_map else [],
    )


def _own_task(groups: Groups) -> dict[str, Any]:
    return {
        "rate_plots": rate_plots(groups),
        "scored": "scoring_rate" in plotted_rate(groups),
        "main_tables": main_tables(groups),
        "error_tables": group_tables(groups, *ERRORS),
    }


def _title(record: Record) -> str:
    name = wording.short_name(record.model)
    if record.comparison:
        return f"Debiasing methods on {name}, compared"
    if record.job == "finetune":
        task = record.training.recipe if record.training else "a task"
        task = _TASKS.get(task) or metrics.title_of(record, task)
        if record.base:
            return f"{name} and its base model, each fine-tuned on {task}"
        origin = ModelInfo.model_validate(record.settings.get("origin", record.model))
        return f"{wording.short_name(origin)}, fine-tuned on {task}"
    if record.base is None:
        return f"Bias audit of {name}"
    base = wording.short_name(record.base)
    if record.training:
        return f"{base}, before and after debiasing"
    if name == base:
        return f"{record.model.name} against {record.base.name}"
    return f"{name} against {base}"


def _link(folder: str) -> str:
    """Quoted and relative, so that no folder's name can be read as a scheme or a host."""
    return f"./{quote(folder)}/{REPORT}"


def _setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
