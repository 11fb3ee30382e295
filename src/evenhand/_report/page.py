"""Putting `report.html` together."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand._files import write_text
from evenhand._record import REPORT, Record, Score, read_record
from evenhand._report import caveats, items, metrics, plots, wording
from evenhand._report.answers import verdict
from evenhand._report.change import significant


def write_report(folder: Path, record: Record | None = None) -> Path:
    """Draw one self-contained page from the record and the folder's item tables."""
    path = folder / REPORT
    write_text(path, _render(folder, record or read_record(folder)))
    return path


def _render(folder: Path, record: Record) -> str:
    environment = Environment(
        loader=PackageLoader("evenhand._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"capital": wording.capital, "setting": _setting}
    environment.globals |= {
        "record": record,
        "wording": wording,
        "metrics": metrics,
        "significant": significant,
        "base_label": "Before" if record.training else "Base",
        "model_label": "After" if record.training else "Model",
    }
    word_map = record.word_map
    return environment.get_template("report.html").render(
        title=_title(record),
        answers=verdict(record),
        warnings=caveats.warnings(record),
        notes=caveats.notes(record),
        limits=caveats.limits(record),
        why_not_chased=caveats.WHY_NOT_CHASED,
        overview={role: plots.overview(record, role) for role in metrics.JUDGED},
        plots={role: plots.score_plots(record, role) for role in metrics.ROLES},
        tables=_by_benchmark(record.scores),
        timings={phase: wording.duration(seconds) for phase, seconds in record.timings.items()},
        word_plots=items.word_plots(folder, record),
        worst=items.worst_items(folder, record),
        curves=plots.curves(record.training.losses) if record.training else [],
        map_panels=plots.map_panels(word_map) if word_map else [],
        map_groups=plots.map_groups(word_map) if word_map else [],
    )


def _title(record: Record) -> str:
    name = wording.short_name(record.model)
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
