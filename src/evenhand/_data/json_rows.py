"""Reading the objects of a .json or .jsonl file, one at a time."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from evenhand._data.chats import read_turns
from evenhand._data.columns import DEFAULT_COLUMN, Cell, Columns, NumberedCells, Turn, fold, locate
from evenhand._data.lines import MAX_LINE, fault, open_text, place, read_lines, reading

# Objects become tuples of pairs so that a repeated key shows; numbers keep their spelling.
DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str)
BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")
# What a \u escape can spell, but no tokenizer takes.
NOT_TEXT = re.compile("[\0\ud800-\udfff]")
EXAMPLE = '{"text": "Hi."}'


def read_jsonl(
    path: Path, columns: Columns, optional: Sequence[str] = ()
) -> Iterator[NumberedCells]:
    return _cells(path, columns, optional, _values_by_line(path))


def read_json(
    path: Path, columns: Columns, optional: Sequence[str] = ()
) -> Iterator[NumberedCells]:
    return _cells(path, columns, optional, _values(path))


def _values_by_line(path: Path) -> Iterator[tuple[int, object]]:
    for line, text in enumerate(read_lines(path), 1):
        if text.strip():
            try:
                yield line, DECODER.decode(text)
            except (ValueError, RecursionError):
                yield line, None


def _values(path: Path) -> Iterator[tuple[int, object]]:
    """The items of an array, or objects one after another, which is what `datasets` calls .json.

    `json.load` would hold the whole file, so each item is decoded from a window that moves on.
    """
    with reading(path), open_text(path) as file:
        window, at, row, in_array = "", 0, 0, False
        while True:
            if len(window) - at < MAX_LINE and (more := file.read(MAX_LINE)):
                window, at = window[at:] + more, 0
            if at == len(window):
                break
            if (gap := BETWEEN_ROWS.match(window, at)) and gap[0]:
                at = gap.end()
            elif window[at] == ("]" if in_array else "["):
                at, in_array = at + 1, not in_array
            else:
                row += 1
                try:
                    value, at = DECODER.raw_decode(window, at)
                except (ValueError, RecursionError) as error:
                    cause = f"this is not valid JSON, or has over {MAX_LINE:,} characters"
                    remedy = f"Save an array of objects, such as [{EXAMPLE}]."
                    raise fault(
                        path, row, f"{cause}: {window[at : at + 40]!r}. {remedy}"
                    ) from error
                # An array of strings is a table with one column.
                yield row, ((DEFAULT_COLUMN, value),) if isinstance(value, str) else value
    if in_array:
        raise fault(path, row + 1, "the file ends before its array does. Copy or save it again.")


def _cells(
    path: Path, columns: Columns, optional: Sequence[str], values: Iterable[tuple[int, object]]
) -> Iterator[NumberedCells]:
    """Each row's cells in `columns`, and then in those of the `optional` keys that it has."""
    known, positions = None, []
    for number, pairs in values:
        if not isinstance(pairs, tuple):
            unit = place(path, number).split()[0]
            hint = " If the file is one array, give it the suffix .json." if unit == "line" else ""
            cause = f"each {unit} must be one JSON object, such as {EXAMPLE}."
            raise fault(path, number, cause + hint)
        if (keys := [key for key, _ in pairs]) != known:
            lists = [key for key, value in pairs if isinstance(value, list)]
            where = f"{path}, {place(path, number)},"
            positions = locate(where, keys, columns, lists)
            # The first row settles the default column, or each could supply a different one.
            known, columns = keys, [c or keys[at] for c, at in zip(columns, positions, strict=True)]
            positions += locate(where, keys, [key for key in optional if key in map(fold, keys)])
        yield number, [_cell(path, number, *pairs[at]) for at in positions]


def _cell(path: Path, number: int, key: str, value: object) -> Cell:
    cell: str | list[Turn]
    if isinstance(value, list | tuple):
        cell = read_turns(path, number, key, value)
    elif isinstance(value, bool):
        cell = json.dumps(value)
    else:
        # Anything else is null, or the NaN that Python writes for a missing value.
        cell = value.strip() if isinstance(value, str) else ""
    if NOT_TEXT.search(cell if isinstance(cell, str) else "".join(turn.content for turn in cell)):
        raise fault(path, number, f"'{key}' holds a \\u escape that is not a character. Remove it.")
    return cell
