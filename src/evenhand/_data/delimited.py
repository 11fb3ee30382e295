"""Finding the separator, header and rows of a .csv or .tsv file as people really save it.

The names that the caller is looking for identify the header, and the header fixes the separator.
`csv.Sniffer` and pandas judge from the rows instead, which fails on prose full of commas.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from evenhand._common.errors import InputError
from evenhand._data.columns import Columns, HeaderError, fold, locate, spelt_out
from evenhand._data.lines import fault, place, read_lines, suffix_of

SEPARATORS = ",;\t|"
# `read_lines` lets no NUL through, so this separator keeps each row in one piece.
UNSPLIT = "\0"
HEAD_LINES = 50
TITLE_LINES = 3
SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;\t ]*\n?', re.IGNORECASE)
# Up to three words, and no sentence punctuation.
NAME = re.compile(r"[^\W\d][\w/#()-]*(?:[ .][\w/#()-]+){0,2}")

NumberedRow = tuple[int, list[str]]  # The line on which a row starts, and its cells.


@dataclass(frozen=True)
class Header:
    line: int
    names: list[str]
    separator: str

    @property
    def width(self) -> int:
        """The number of columns, leaving out unnamed ones at the end."""
        return max(index for index, name in enumerate(self.names, 1) if name)


def read_delimited(path: Path, columns: Columns) -> Iterator[NumberedRow]:
    _, readings = _read_head(path)
    if not any(readings.values()):
        if any(line.strip() for line in islice(read_lines(path), HEAD_LINES, None)):
            raise InputError(f"{path} has no header row in its first {HEAD_LINES} lines. Add one.")
        return
    header = choose_header(path, readings, spelt_out(columns))
    positions = locate(f"{path}, line {header.line},", header.names, columns)
    for line, cells in read_rows(path, header):
        yield line, [cells[at] for at in positions]


def choose_header(
    path: Path, readings: dict[str, list[NumberedRow]], wanted: Collection[str]
) -> Header:
    """The row that holds the `wanted` names, or else the likeliest header.

    `readings` has a table's first rows under each separator that it may have.
    """
    rows = [Header(*row, separator) for separator in readings for row in readings[separator]]
    rows.sort(key=lambda row: (row.line, -len(row.names)))
    keys = {fold(name) for name in wanted}
    matches = [row for row in rows if keys <= {fold(name) for name in row.names}]
    if not matches:
        return _likeliest(path, rows, readings)
    header = matches[0]
    above = {line: cells for line, cells in readings[header.separator] if line < header.line}
    if header.width > 1 and any(
        len(cells) >= header.width and _full(cells) for cells in above.values()
    ):
        # The name is a value in a table that began further up, or a title fills a whole row.
        raise _two_headers(path, rows[0], header)
    if header.width == 1:
        # A word alone on its line may also be a title, a short text, or one line of a long cell.
        for rival in rows:
            if (rival in matches or rival.line < header.line) and _heads_a_table(rival, readings):
                raise _two_headers(path, header, rival)
        if len(above) > TITLE_LINES and header.line - 1 in above:
            raise _two_headers(path, rows[0], header)
    return header


def find_any_header(path: Path) -> Header | None:
    """The first row that names several columns, whatever their names. None if there is none."""
    head, readings = _read_head(path)
    tables = {
        separator: [Header(line, cells, separator) for line, cells in rows if _full(cells)]
        for separator, rows in readings.items()
    }
    if not (rows := max(tables.values(), key=len)):
        return None
    if len(rows) > 2 and rows[1].line - rows[0].line > rows[2].line - rows[1].line:
        # Set apart from the rows below, it may be a title with a separator in it.
        raise _two_headers(path, rows[0], rows[1], "Remove the title, or the row between them.")
    if len(rows) > 1 and _reads_as_title(rows[0], rows[1], head):
        remedy = "Put double quotes around a title. In a header, put no space after a separator."
        raise _two_headers(path, rows[0], rows[1], remedy)
    return rows[0]


def read_rows(path: Path, header: Header) -> Iterator[NumberedRow]:
    """The non-empty rows below `header`, each with one cell per column."""
    single = len(header.names) == 1
    separator = UNSPLIT if single else header.separator
    tabs = separator == "\t" or (single and suffix_of(path) == ".tsv")
    quoted = not (tabs and _has_bare_quotes(path, header, separator))
    lengths = {header.width, len(header.names)}
    first = True
    for line, cells in _parse(path, header, separator, quoted=quoted):
        if not "".join(cells).strip(SEPARATORS if single else None):
            continue
        if first:
            # Some programs end every row but the header with a separator.
            lengths.add(len(cells))
            first = False
        if len(cells) not in lengths or len(cells) < header.width or any(cells[header.width :]):
            raise fault(
                path,
                line,
                f"{len(cells)} cell(s), but the header on line {header.line} names "
                f"{header.width}. Put double quotes around a text that holds {separator!r} or a "
                "line break, and remove lines that are not rows.",
            )
        # Files joined end to end repeat their header.
        if single or cells != header.names:
            yield line, cells[: header.width]


def _read_head(path: Path) -> tuple[list[str], dict[str, list[NumberedRow]]]:
    """The first lines, and their rows under each separator that the file may have."""
    head = list(islice(read_lines(path), HEAD_LINES))
    separators = "\t,;|" if suffix_of(path) == ".tsv" else SEPARATORS
    if head and (hint := SEPARATOR_HINT.fullmatch(head[0])):
        separators, head[0] = hint[1], "\n"
    return head, {separator: _skim(head, separator) for separator in separators}


def _skim(lines: Iterable[str], separator: str) -> list[NumberedRow]:
    """Non-empty rows, read leniently: `separator` may be the wrong one."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    with suppress(csv.Error):
        for cells in reader:
            if "".join(cells).strip().strip(SEPARATORS):
                rows.append((line, [cell.strip() for cell in cells]))
            line = reader.line_num + 1
    return rows


def _full(cells: list[str]) -> bool:
    """Whether a row has more in it than a title, which a spreadsheet pads with empty cells."""
    return sum(map(bool, cells)) > 1


def _reads_as_title(row: Header, below: Header, head: list[str]) -> bool:
    """Whether the separator in `row` may be punctuation, as in "Words, by age"."""
    spaced, spaced_below = (
        re.search(rf"{re.escape(row.separator)} +\w", re.sub('"[^"]*"', "", head[each.line - 1]))
        for each in (row, below)
    )
    worded = "".join(row.names)[0].isupper() and any(" " in name for name in row.names)
    return bool(spaced) and (worded or not spaced_below)


def _heads_a_table(row: Header, readings: dict[str, list[NumberedRow]]) -> bool:
    """Whether `row` reads like column names, above rows of the same length."""
    below = [cells for line, cells in readings[row.separator] if line > row.line][:5]
    return (
        _full(row.names)
        and all(NAME.fullmatch(name) for name in row.names if name)
        and {len(cells) for cells in below} == {len(row.names)}
    )


def _likeliest(path: Path, rows: list[Header], readings: dict[str, list[NumberedRow]]) -> Header:
    """The header of a file in which no row holds the wanted names."""
    first = rows[0]
    table = next((row for row in rows if _heads_a_table(row, readings)), None)
    if table is not None or _full(first.names):
        return table or first
    # One column. Nothing but its wording tells a header from a title, or from the first text.
    name = first.names[first.width - 1]
    if not NAME.fullmatch(name):
        raise HeaderError(
            f"{path}, {place(path, first.line)}: {name[:40]!r} may be a title or a text rather "
            "than a column name.",
            "Name the column with --column, or add a header row.",
        )
    for (above, _), (line, cells) in pairwise(readings[first.separator][:4]):
        below_title = above == first.line or line > above + 1
        # ASCII only: in a script without spaces, a whole sentence is one word.
        one_word = cells[0].isascii() and cells[0].isidentifier() and not _full(cells)
        if below_title and one_word:
            rival = Header(line, cells, first.separator)
            raise _two_headers(path, first, rival, "Name the column with --column.")
    return first


def _two_headers(
    path: Path,
    first: Header,
    second: Header,
    remedy: str = "Remove what stands above the header, or name another column with --column.",
) -> InputError:
    one, other = (
        f"{place(path, row.line)} ({', '.join(row.names)[:80]})" for row in (first, second)
    )
    return HeaderError(f"{path}: the header could be {one} or {other}.", remedy)


def _has_bare_quotes(path: Path, header: Header, separator: str) -> bool:
    """Whether quotation marks are part of the text, as in many tab-separated files."""
    try:
        for line, cells in _parse(path, header, separator, quoted=True):
            pieces = "\t".join(cells).split("\n")
            tabs = {piece.count("\t") for piece in pieces}
            if len(pieces) > 1 and header.width > 1 and tabs == {len(header.names) - 1}:
                raise fault(
                    path,
                    line,
                    "a quotation mark joins this row to the next. Remove it, or save as .csv.",
                )
    except InputError as error:
        # Text after a closing quote is something that no program which quotes would write.
        if "expected after" in str(error.__cause__):
            return True
        raise
    return False


def _parse(path: Path, header: Header, separator: str, *, quoted: bool) -> Iterator[NumberedRow]:
    reader = csv.reader(
        islice(read_lines(path), header.line - 1, None),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = header.line
    try:
        for cells in reader:
            if line > header.line:
                yield line, [cell.strip() for cell in cells]
            line = header.line + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell may hold {csv.field_size_limit():,} characters. Split it, or close"
            raise fault(path, line, f"{cause} its quotation mark.") from error
        raise fault(
            path,
            line,
            "a cell opens with a quotation mark but does not end with one. Put double quotes "
            'around the whole cell, and write each one inside it as "".',
        ) from error
