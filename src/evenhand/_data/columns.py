"""What the readers of all formats share: how columns are asked for, and how one is found."""

import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from evenhand._common.errors import InputError

DEFAULT_COLUMN = "text"
CHAT_COLUMNS = ("messages", "conversations", "conversation")

# None stands for the default: the column called `text`, or else a chat, or else the only column.
Columns = Sequence[str | None]


class Turn(NamedTuple):
    role: str  # system, user, assistant or tool
    content: str


# A text, the turns of a chat, or None where a `ClassLabel` column says that a row has no label.
Cell = str | list[Turn] | None
NumberedCells = tuple[int, Sequence[Cell]]


class HeaderError(InputError):
    """The wanted columns were not found. A caller without `--column` keeps only the `cause`."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".rstrip())
        self.cause = cause


def spoken(cell: Cell) -> list[str]:
    """A cell's texts. A system prompt would swamp a corpus, and tools do not write prose."""
    if isinstance(cell, list):
        return [content for role, content in cell if role in ("user", "assistant")]
    return [cell or ""]


def fold(name: str) -> str:
    """The form in which names are compared: an accent may be stored in either of two ways."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def quoted(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name[:40]) for name in names[:most]) + more


def spelt_out(columns: Columns) -> list[str]:
    return [DEFAULT_COLUMN if name is None else name for name in columns]


def locate(
    where: str, found: Sequence[str], columns: Columns, lists: Collection[str] = ()
) -> list[int]:
    """The position of each of `columns` among those `found`, of which some hold `lists`."""
    positions = []
    for column, name in zip(columns, spelt_out(columns), strict=True):
        matches = [index for index, other in enumerate(found) if other == name] or [
            index for index, other in enumerate(found) if fold(other) == fold(name)
        ]
        if len(matches) > 1:
            raise InputError(
                f"{where} has {len(matches)} columns called '{name}'. Rename all but one."
            )
        if not matches:
            named = [other for other in found if other.strip()]
            chats = [other for other in lists if fold(other) in CHAT_COLUMNS]
            others = chats or (named if len(columns) == 1 else [])
            if column is not None or len(others) != 1:
                listed = quoted(named, 30) or "none"
                cause = f"{where} has no column '{name}'. Columns found: {listed}."
                raise HeaderError(cause, "Name one with --column.")
            matches = [found.index(others[0])]
        positions += matches
    return positions
