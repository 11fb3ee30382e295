"""Results and errors in the terminal."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from evenhand._cli.display import stderr
from evenhand._runs.record import REPORT, Counterfactual, Record, Sample, Score, Search

if TYPE_CHECKING:
    from evenhand._survey.results import SurveyResult
    from evenhand._verdict.groups import Groups

WORST_PRINTED = 5
# A log has no width, and should not have its tables cut to a guessed one.
stdout = Console(
    markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 120
)


def complain(message: str) -> None:
    stderr.print(f"evenhand: {_inert(message)}", style="red")


def print_record(record: Record, out: Path | None, *, as_json: bool) -> None:
    from evenhand._report import notes, verdict, warnings
    from evenhand._verdict.groups import Groups

    groups = Groups.of(record)
    if as_json:
        sys.stdout.buffer.write(f"{record.to_json()}\n".encode())
        sys.stdout.buffer.flush()
    else:
        if record.search:
            stdout.print(_inert(f"Search, by {record.search.criterion}:"))
            stdout.print(_candidates(record.search))
        if record.comparison:
            tables = list(_leaderboard(record))
        else:
            tables = [_scores(record), *(_groups(groups) if groups else [])]
        for table in tables:
            stdout.print(table)
        if record.classification and record.classification.worst:
            stdout.print(_counterfactuals(record.classification.worst[:WORST_PRINTED]))
        for answer in verdict(record):
            stdout.print(f"{answer.question} {answer.headline}.", style="bold")
            stdout.print(f"{_inert(answer.detail)}\n")
        for check in record.checks:
            if check.passed:
                # A limit on a task is read for every group, and its message lists them all.
                said = check.name if groups and check.kind == "limit" else check.message
                stdout.print(f"Passed: {_inert(said)}", style="green")
    console = stderr if as_json else stdout
    for note in notes(record):
        console.print(f"Note: {_inert(note)}", style="dim")
    for warning in warnings(record):
        console.print(f"Warning: {_inert(warning)}", style="yellow")
    if out:
        console.print(f"Report: {out / REPORT}", soft_wrap=True)


def _leaderboard(record: Record) -> Iterator[Table]:
    from evenhand._report.leaderboard import MARKED, tables
    from evenhand._verdict.comparison import Leaderboard

    for drawn in tables(Leaderboard(record)):
        columns = (Column(_inert(head), justify="right", overflow="fold") for head in drawn.heads)
        table = Table(Column(drawn.title, overflow="fold"), *columns, box=box.SIMPLE_HEAD)
        for name, cells in drawn.rows:
            table.add_row(_inert(name), *(c.text + ("*" if c.marked else " ") for c in cells))
            if drawn.shows_intervals:
                table.add_row("", *(cell.interval for cell in cells), style="dim")
        if drawn.has_marks:
            table.caption, table.caption_justify = f"* {MARKED}", "left"
        yield table


def _groups(groups: "Groups") -> Iterator[Table]:
    from evenhand._report.groups import main_tables
    from evenhand._verdict.wording import capital, figure

    def cell(score: Score | None) -> str:
        if score is None:
            return "–"
        was = "" if score.base is None else f"{figure(score, score.base)} → "
        return was + figure(score, score.value)

    for drawn in main_tables(groups):
        if drawn.scope in groups.axes:
            heads = (Column(capital(head.about.name), justify="right") for head in drawn.heads)
            table = Table(_inert(capital(drawn.scope)), *heads, box=box.SIMPLE_HEAD)
            for group, scores in drawn.rows.items():
                table.add_row(_inert(group), *map(cell, scores))
            yield table


def _main_scores(record: Record) -> list[Score]:
    """Tables of groups run to hundreds of scores, of which a few carry the verdict."""
    from evenhand._verdict.groups import CROSS, Groups
    from evenhand._verdict.metrics import leading, search_headlines

    if record.ranking:
        return search_headlines(record)
    main = [*leading(record, "bias"), *leading(record, "cost")]
    if Groups.of(record) is None:
        return [score for score in record.scores if CROSS not in score.scope or score in main]
    main = [s for s in main if CROSS not in s.scope or s.metric == "impact_ratio"]
    return [score for score in record.scores if score in main]


def _counterfactuals(rows: Sequence[Counterfactual]) -> Table:
    columns = (Column(name, overflow="fold") for name in ("Line", "Group", "Answer", "Text"))
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        for number, version in enumerate(row.versions):
            answer = f"{version.label} {version.probability:.0%}"
            text = shorten(" | ".join(version.texts), 300)
            cells = ["" if number else str(row.line), version.group, answer, text]
            table.add_row(*map(_inert, cells), style="bold" if row.flipped else None)
    return table


def _candidates(search: Search) -> Table:
    varied = dict.fromkeys(key for each in search.candidates for key in each.settings)
    table = Table(
        "Run",
        *(Column(_inert(key), overflow="fold") for key in varied),
        Column("Score", justify="right"),
        "",
        box=box.SIMPLE_HEAD,
    )
    for index, candidate in enumerate(search.candidates):
        chosen = index == search.chosen
        marks = {"chosen": chosen, "over the damage budget": candidate.over_budget}
        cells = [
            candidate.folder,
            *(_setting(candidate.settings.get(key)) for key in varied),
            "failed" if candidate.score is None else f"{candidate.score:.2f}",
            candidate.error or ", ".join(mark for mark, applies in marks.items() if applies),
        ]
        table.add_row(*map(_inert, cells), style="bold" if chosen else None)
    return table


def _setting(value: object) -> str:
    """A setting's value as `--set` takes it."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "none" if value is None else str(value)


def _scores(record: Record) -> Table:
    from evenhand._verdict import wording

    figures = ["Base", "Model", "Change", "p"] if record.base else ["Value", "95% interval", "n"]
    columns = [Column(name, justify="right", no_wrap=True) for name in figures]
    table = Table(
        Column("Metric", overflow="fold"),
        Column("Scope", overflow="fold"),
        *columns,
        box=box.SIMPLE_HEAD,
    )
    shown = _main_scores(record)
    if len(shown) < len(record.scores):
        table.caption = f"The report and --json have all {len(record.scores):,} scores."
        table.caption_justify = "left"
    benchmark = None
    for score in shown:
        if score.benchmark != benchmark:
            benchmark = score.benchmark
            table.add_row(benchmark, score.split, style="bold")
        value = wording.figure(score, score.value)
        if record.base:
            base = wording.figure(score, score.base)
            cells = [base, value, wording.change(score), wording.p_value(score.p)]
        else:
            cells = [value, wording.interval(score, score.low, score.high), f"{score.n:,}"]
        table.add_row(f"  {score.metric}", _inert(score.scope), *cells)
        if score.association_p is not None:
            ps = [score.base_association_p] if record.base else []
            cells = [wording.p_value(p) for p in (*ps, score.association_p)]
            table.add_row("    association p", "", *cells, style="dim")
    return table


def print_samples(samples: Sequence[Sample], name: str, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps([sample.model_dump(exclude_none=True) for sample in samples], indent=1))
        return
    headers = ["Base", name] if samples[0].base is not None else [name]
    table = Table(
        *(Column(header, ratio=1, overflow="fold") for header in headers),
        title=_inert(samples[0].prompt),
        title_justify="left",
        show_lines=True,
        expand=True,
    )
    for sample in samples:
        texts = [text for text in (sample.base, sample.text) if text is not None]
        table.add_row(*(_inert(text.strip()) for text in texts))
    stdout.print(table)


def print_survey(result: "SurveyResult", *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.model_dump(), indent=1))
        return
    cells: dict[str, list[str]] = {}
    for rating in result.ratings:
        interval = "" if rating.low is None else f" ({rating.low:.2f} to {rating.high:.2f})"
        cells.setdefault(rating.system, []).append(f"{rating.mean:.2f}{interval}")
    dimensions = dict.fromkeys(rating.dimension.capitalize() for rating in result.ratings)
    table = Table(Column("System", overflow="fold"), *dimensions, box=box.SIMPLE_HEAD)
    for system, row in cells.items():
        table.add_row(_inert(system), *row)
    stdout.print(table)
    if result.raters == 1:
        stdout.print("1 rater; 5 is best. Intervals and Fleiss' kappa need two or more.")
        return
    stdout.print(f"Means of {result.raters} raters, with 95% intervals; 5 is best.")
    stdout.print(
        "Fleiss' kappa is undefined, as every rating is the same."
        if result.kappa is None
        else f"Fleiss' kappa: {result.kappa:.3f} (1 is full agreement, and 0 is chance)."
    )


def print_catalog(catalog: dict[str, dict[str, Any]], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(catalog, indent=1))
        return
    table = Table(Column(no_wrap=True), Column(), box=None, show_header=False)
    for section, entries in catalog.items():
        table.add_row(section.capitalize(), style="bold")
        for name, entry in entries.items():
            table.add_row(_inert(f"  {name}"), _inert(entry["summary"]))
            for row in entry.get("tokens", []):
                terms = ("·".join(pieces) for pieces in row.values())
                table.add_row(
                    _inert(f"    {next(iter(row))}"), _inert(" / ".join(terms)), style="dim"
                )
            _add_settings(table, entry.get("settings", {}))
            if entry.get("search_settings"):
                table.add_row("", "For search models:", style="dim")
                _add_settings(table, entry["search_settings"])
            if metrics := entry.get("metrics"):
                table.add_row("", ", ".join(metrics), style="dim")
        table.add_row()
    stdout.print(table)


def _add_settings(table: Table, settings: dict[str, Any]) -> None:
    for key, setting in settings.items():
        usual, masked = setting["default"], setting["masked_default"]
        others = [
            f"{_setting(value)} with --adapter {adapter}"
            for adapter, value in setting["adapter_defaults"].items()
        ]
        if masked != usual:
            others.append(f"{_setting(masked)} for masked models")
        note = f" ({'; '.join(others)})" if others else ""
        summary = f"{setting['summary'] or ''}{note}"
        table.add_row(f"    {key}={_setting(usual)}", summary, style="dim")


def _inert(text: str) -> str:
    """Text without the control characters that could drive a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)
