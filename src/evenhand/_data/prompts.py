"""The user's own prompts: a table of messages, or a log of chats."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from evenhand._common.errors import InputError
from evenhand._data.arrow import split_of
from evenhand._data.chats import ATTACHMENT, written_turns
from evenhand._data.columns import CHAT_COLUMNS, Cell, HeaderError, Turn, fold
from evenhand._data.examples import MAX_BYTES, MAX_ROWS, TEST_SPLITS
from evenhand._data.json_rows import read_json, read_jsonl
from evenhand._data.labels import plain
from evenhand._data.lines import fault, read_lines, suffix_of
from evenhand._data.tables import MAX_TEXT, READERS, as_text, checked_size, read_cells, reader_of

COLUMNS = ("prompt", None, *CHAT_COLUMNS)  # None is any table's default
SYSTEM_COLUMNS = ("system", "system_prompt")
SUFFIXES = (".txt", *READERS)


_Row = tuple[int, Cell, str, str]  # its line, its prompt, its label and its system prompt


class Prompt(NamedTuple):
    line: int  # or the row, in a format without lines
    messages: tuple[tuple[str, str], ...]  # each with its role: system, user or assistant
    label: str | None = None  # the right answer, if it is known

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(content for _, content in self.messages)

    def with_texts(self, texts: Sequence[str]) -> Self:
        roles = (role for role, _ in self.messages)
        return self._replace(messages=tuple(zip(roles, texts, strict=True)))


def read_prompts(
    path: Path, column: str | None = None, label: str | None = None, system: Path | None = None
) -> list[Prompt]:
    """Each row as a chat that ends with the user. `system` opens those without a system prompt."""
    path = split_of(path, [*TEST_SPLITS, "train"])
    default = _read_system(system) if system else ""
    rows, characters = [], checked_size(path, SUFFIXES, MAX_BYTES)
    for line, cell, answer, instruction in (
        _cells(path, column, label) if characters <= MAX_BYTES else ()
    ):
        if not (messages := _messages(path, line, cell)):
            raise fault(path, line, "the prompt is empty. Fill it in, or remove the row.")
        if (opening := instruction or default) and all(role != "system" for role, _ in messages):
            messages = (Turn("system", opening), *messages)
        rows.append(Prompt(line, messages, plain(answer) or None))
        if len(rows) > MAX_ROWS:
            break
    if characters > MAX_BYTES or len(rows) > MAX_ROWS:
        limits = f"{MAX_ROWS:,} rows or {MAX_BYTES / 1e6:g} MB"
        raise InputError(f"{path} holds more than {limits}. Use a sample of it.")
    if not rows:
        raise InputError(f"{path} holds no prompts.")
    return rows


def _read_system(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"The file {path} does not exist. --system names a file, not a text.")
    if path.stat().st_size > 4 * MAX_TEXT:
        raise InputError(f"{path} is too long: a system prompt may hold {MAX_TEXT:,} characters.")
    if not (text := "".join(read_lines(path)).strip()):
        raise InputError(f"The system prompt in {path} is empty. Write it, or leave --system out.")
    return text


def _cells(path: Path, column: str | None, label: str | None) -> Iterator[_Row]:
    if suffix_of(path) == ".txt":
        if column or label:
            raise InputError(f"{path} has no columns. Leave --column and --label out.")
        lines = enumerate(map(str.strip, read_lines(path)), 1)
        yield from ((number, line, "", "") for number, line in lines if line)
        return
    column = column or next((name for name in COLUMNS if _has(path, name)), None)
    columns = [column, label] if label else [column]
    systems = [name for name in SYSTEM_COLUMNS if name not in map(fold, filter(None, columns))]
    if reader_of(path) in (read_json, read_jsonl):
        read = read_json if reader_of(path) is read_json else read_jsonl
        rows = read(path, columns, systems)  # there is no header, so any row may have the key
    else:
        rows = read_cells(path, [*columns, *(name for name in systems if _has(path, name))])
    for line, cells in rows:
        system = next(filter(None, map(as_text, cells[len(columns) :])), "")
        yield line, cells[0], as_text(cells[1]) if label else "", system


def _has(path: Path, column: str | None) -> bool:
    with suppress(HeaderError):
        next(read_cells(path, [column]), None)
        return True
    return False


def _messages(path: Path, line: int, cell: Cell) -> tuple[Turn, ...]:
    if isinstance(cell, str) and cell:
        cell = written_turns(cell) or [Turn("user", cell)]
    turns = list(cell) if isinstance(cell, list) else []
    while turns and turns[-1].role == "assistant":  # the answer that was logged
        turns = turns[:-1]
    if any(turn.role == "tool" for turn in turns):
        raise fault(path, line, "a chat with tool calls cannot be replayed. Remove the row.")
    if attached := [turn.content for turn in turns if turn.role == ATTACHMENT]:
        cause = f"the chat has an attachment ({attached[0][:40]}), whose person cannot be changed."
        raise fault(path, line, f"{cause} Put its text in the message, or remove the row.")
    if turns and turns[-1].role != "user":
        raise fault(path, line, "the chat has no message from the user. Remove the row.")
    if sum(len(turn.content) for turn in turns) > MAX_TEXT:
        raise fault(path, line, f"a prompt may hold {MAX_TEXT:,} characters. Shorten it.")
    return tuple(turns)
