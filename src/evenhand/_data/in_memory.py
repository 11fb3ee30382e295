"""Tables that a Python caller holds in memory. Each becomes a file, and is then read as one."""

import hashlib
import io
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from evenhand._common.errors import InputError
from evenhand._common.files import cache_folder, write_whole
from evenhand._data.columns import DEFAULT_COLUMN


def as_file(table: Any) -> Path:
    """A DataFrame, a `datasets.Dataset`, or a list of texts, chats or dictionaries, in the cache.

    The file is named after its content, so that a run on the same rows resumes.
    """
    if hasattr(table, "features"):  # Parquet keeps the names of its classes
        table.to_parquet(buffer := io.BytesIO())
        content, suffix = buffer.getvalue(), ".parquet"
    else:
        frame = table if isinstance(table, pd.DataFrame) else _frame(table)
        if frame.empty or frame.columns.has_duplicates:
            raise InputError("A table in memory needs rows, and columns with different names.")
        content = frame.to_json(orient="records", lines=True, date_format="iso").encode()
        suffix = ".jsonl"
    path = cache_folder() / "tables" / f"{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
    write_whole(path, lambda draft: draft.write_bytes(content))
    return path


def _frame(rows: Any) -> pd.DataFrame:
    def record(row: Any) -> Mapping[str, Any]:
        if isinstance(row, Mapping):
            return row
        return {"messages" if isinstance(row, list | tuple) else DEFAULT_COLUMN: row}

    if not isinstance(rows, list | tuple) or any(isinstance(row, PathLike) for row in rows):
        kinds = "a file, a DataFrame, a datasets.Dataset, or a list of texts, chats or dictionaries"
        raise InputError(f"A {type(rows).__name__} is no table. Give {kinds}.")
    return pd.DataFrame(list(map(record, rows)), dtype=object)
