"""Putting `report.html` together."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from evenhand._common.files import write_text
from evenhand._common.templates import templates
from evenhand._report import associations, curves, items, leaderboard, plots, regard, search, terms
from evenhand._report.comparison import Standings, damage_score
from evenhand._report.frontier import frontiers
from evenhand._runs.record import REPORT, ModelInfo, Record, Score
from evenhand._verdict import answers, caveats, metrics, wording
from evenhand._verdict.answers import Answer
from evenhand._verdict.change import significant


def write_report(folder: Path, record: Record) -> Path:
    """Draw one self-contained page from the record and the folder's item tables."""
    path = folder / REPORT
    if record.comparison:
        leaderboard.write_tables(folder, Standings(record))
    write_text(path, _render(folder, record))
    return path


def verdict(record: Record) -> list[Answer]:
    return Standings(record).answers() if record.comparison else answers.verdict(record)


def warnings(record: Record) -> list[str]:
    return (Standings(record).warnings() if record.comparison else []) + caveats.warnings(record)


def _render(folder: Path, record: Record) -> str:
    environment = templates("evenhand._report")
    environment.filters |= {"capital": wording.capital, "setting": _setting}
    environment.filters["unit"] = lambda score: metrics.describe(score).unit
    finetuned = record.job == "finetune"
    # A fine-tune's base was trained too, so it is no "before".
    debiased = record.training is not None and not finetuned
    environment.globals |= {
        "record": record,
        "wording": wording,
        "metrics": metrics,
        "significant": significant,
        "finetuned": finetuned,
        "base_label": "Before" if debiased else "Base",
        "model_label": "After" if debiased else "Model",
        "title": _title(record),
        "answers": verdict(record),
        "warnings": warnings(record),
        "notes": caveats.notes(record),
        "limits": caveats.limits(record),
        "why_not_chased": caveats.WHY_NOT_CHASED,
        "timings": {phase: wording.duration(seconds) for phase, seconds in record.timings.items()},
    }
    if record.comparison:
        standings = Standings(record)
        made = [entry for entry in standings.methods if entry.kind == "recipe"]
        return environment.get_template("comparison.html").render(
            standings=standings,
            frontiers=frontiers(standings),
            damage=damage_score(record),
            tables=leaderboard.tables(standings),
            marked=leaderboard.MARKED,
            links={entry.name: f"./{quote(entry.runs[0])}/{REPORT}" for entry in made},
        )
    word_map, training = record.word_map, record.training
    return environment.get_template("report.html").render(
        overview={role: plots.overview(record, role) for role in metrics.JUDGED},
        plots={role: plots.score_plots(record, role) for role in metrics.ROLES},
        tables=_by_benchmark(record.scores),
        word_plots=items.word_plots(folder, record),
        worst=items.worst_items(folder, record),
        analyses=terms.analyses(folder, record),
        associations=associations.tables(folder, record),
        regard=regard.regard(folder, record),
        search=search.table(record, record.search) if record.search else None,
        curves=curves.curves(training) if training else [],
        checkpoints=curves.checkpoints(training.selection, training.steps)
        if training and training.selection
        else None,
        map_panels=plots.map_panels(word_map) if word_map else [],
        map_groups=plots.map_groups(word_map) if word_map else [],
    )


def _title(record: Record) -> str:
    name = wording.short_name(record.model)
    if record.comparison:
        return f"Debiasing methods on {name}, compared"
    if record.job == "finetune":
        task = metrics.benchmark_name(record.training.recipe if record.training else "a task")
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


def _by_benchmark(scores: list[Score]) -> dict[str, list[Score]]:
    tables: dict[str, list[Score]] = {score.benchmark: [] for score in scores}
    for score in metrics.in_order(scores):
        tables[score.benchmark].append(score)
    return tables


def _setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
