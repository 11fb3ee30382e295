"""A comparison's tables, for the page and the terminal, and as CSV, Markdown and LaTeX."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from evenhand._common.files import inert, write_text
from evenhand._report.card import markdown_text
from evenhand._runs.record import TABLES, Entry, Score
from evenhand._verdict import wording
from evenhand._verdict.comparison import (
    FAIRNESS,
    JUDGEMENT,
    RANKING,
    Leaderboard,
    columns,
    damage_name,
    mean_removed,
    percent,
)
from evenhand._verdict.metrics import score_name

BASE = "base model"
MARKED = "differs from the base model after Holm's correction (p < 0.05)"
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": "$<$", ">": "$>$", "|": "$|$", "−": "$-$", "–": "--", "[": "{[}", "*": "{*}"}


class Cell(NamedTuple):
    text: str
    interval: str = ""
    marked: bool = False


class ResultsTable(NamedTuple):
    title: str
    heads: list[str]
    rows: list[tuple[str, list[Cell]]]
    note: str = ""  # for the files, which lack the warnings of the page and the terminal

    @property
    def shows_intervals(self) -> bool:
        """In the terminal and the files too, as few prompts make wide intervals."""
        return self.title in (FAIRNESS, JUDGEMENT, RANKING)

    @property
    def has_marks(self) -> bool:
        return any(cell.marked for _, cells in self.rows for cell in cells)


def tables(leaderboard: Leaderboard) -> list[ResultsTable]:
    record, methods = leaderboard.record, leaderboard.methods
    heads = ["Bias removed", wording.capital(damage_name(record))]
    heads += ["Seeds", "Steps", "Time", "Memory", "Trained parameters"]
    overview = [(each.name, _overview(each)) for each in methods]
    found = [ResultsTable("Overview", heads, overview, _note(leaderboard))]
    for title, scores in columns(record).items():
        rows = [(BASE, [_cell(score) for score in scores])]
        for entry in methods:
            own = {score.key: score for score in entry.scores}
            marks = [leaderboard.differs(score.key, entry) for score in scores]
            rows.append((entry.name, list(map(_cell, (own.get(s.key) for s in scores), marks))))
        found.append(
            ResultsTable(title, [wording.capital(score_name(s, record)) for s in scores], rows)
        )
    return found


def write_tables(folder: Path, leaderboard: Leaderboard) -> None:
    drawn = [_with_intervals(t) if t.shows_intervals else t for t in tables(leaderboard)]
    texts = _csv(leaderboard), "\n".join(map(_markdown, drawn)), "\n".join(map(_latex, drawn))
    for name, text in zip(TABLES, texts, strict=True):
        write_text(folder / name, text)


def _with_intervals(table: ResultsTable) -> ResultsTable:
    def joined(cell: Cell) -> Cell:
        return cell._replace(text=f"{cell.text} ({cell.interval})") if cell.interval else cell

    return table._replace(rows=[(name, list(map(joined, cells))) for name, cells in table.rows])


def _note(leaderboard: Leaderboard) -> str:
    names = {
        "No better than random damage to the weights": filter(
            leaderboard.flagged, leaderboard.methods
        ),
        "Failed, with one seed or more": (entry for entry in leaderboard.entries if entry.errors),
    }
    lists = {what: ", ".join(entry.name for entry in entries) for what, entries in names.items()}
    return " ".join(f"{what}: {listed}." for what, listed in lists.items() if listed)


def _cell(score: Score | None, marked: bool = False) -> Cell:
    if score is None:  # such as a ratio of 0 to 0
        return Cell("–")
    interval = wording.interval(score, score.low, score.high)
    return Cell(wording.figure(score, score.value), interval, marked)


def _overview(entry: Entry) -> list[Cell]:
    texts = [
        percent(mean_removed(entry)) if entry.removed else None,
        percent(entry.damage.value, signed=True) if entry.damage else None,
        str(len(entry.seeds)) if entry.seeds else None,
        None if entry.steps is None else f"{entry.steps:,}",
        None if entry.seconds is None else wording.duration(entry.seconds),
        None if entry.peak_memory is None else f"{entry.peak_memory / 2**30:.1f} GiB",
        None if entry.trained_parameters is None else f"{entry.trained_parameters:,}",
    ]
    return [Cell(text or "–") for text in texts]


def _csv(leaderboard: Leaderboard) -> str:
    """A line for every score of every entry, unrounded."""
    figures = {"benchmark", "scope", "split", "metric", "value", "low", "high", "n", "ideal"}
    figures |= {"base", "change_low", "change_high", "p"}
    costs = {"steps", "seconds", "peak_memory", "trained_parameters"}
    rows = [
        {"method": BASE, "kind": "base", **score.model_dump(include=figures)}
        for score in leaderboard.record.scores
    ]
    for entry in leaderboard.entries:
        about = {"seeds": len(entry.seeds), **entry.model_dump(include=costs)}
        about["errors"] = " ".join(entry.errors)
        found = [
            {
                **score.model_dump(include=figures),
                "p_holm": leaderboard.holm(score.key, entry),
                "removed": gain.value if (gain := entry.removed.get(score.key)) else None,
                "like_noise": leaderboard.like_noise(score.key, entry)
                if gain and leaderboard.noise and entry.kind != "noise"
                else None,
            }
            for score in entry.scores
        ]
        rows += [
            {"method": entry.name, "kind": entry.kind, **row, **about} for row in found or [{}]
        ]
    table = pd.DataFrame(rows, dtype=object).map(inert).convert_dtypes()
    return table.to_csv(index=False, lineterminator="\n")


def _markdown(table: ResultsTable) -> str:
    lines = [["Method", *map(markdown_text, table.heads)], ["---", *["---:"] * len(table.heads)]]
    lines += [
        [markdown_text(name), *(f"**{c.text}**" if c.marked else c.text for c in cells)]
        for name, cells in table.rows
    ]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    notes = [markdown_text(table.note), f"Bold: {MARKED}." if table.has_marks else ""]
    return f"## {table.title}\n\n{body}" + "".join(f"\n{note}\n" for note in notes if note)


def _latex(table: ResultsTable) -> str:
    def escaped(text: str) -> str:
        plain = " ".join(text.split())
        return re.sub(r"[\\~^<>|−–\[*&%$#_{}]", lambda m: _LATEX.get(m[0], f"\\{m[0]}"), plain)

    def line(cells: list[Cell]) -> str:
        texts = [rf"\textbf{{{escaped(c.text)}}}" if c.marked else escaped(c.text) for c in cells]
        return " & ".join(texts) + r" \\"

    caption = f"{table.title}. {table.note}" + (f" Bold: {MARKED}." if table.has_marks else "")
    lines = [
        r"\begin{table} % needs \usepackage{booktabs}",
        r"\centering",
        rf"\begin{{tabular}}{{l{'r' * len(table.heads)}}}",
        r"\toprule",
        line([Cell(head) for head in ("Method", *table.heads)]),
        r"\midrule",
        *(line([Cell(name), *cells]) for name, cells in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{escaped(caption)}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
