"""Taking out of a text what tells of the machine that wrote it, before it is published."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from evenhand._runs.record import Record

# The folders of an absolute path, which may have spaces within their names. URLs do not match.
FOLDERS = re.compile(
    r"""(?<![^\s'"`(\[=])(?:~?/|[A-Za-z]:[\\/]|\\\\)(?=\S)(?:[^\s\\/]+(?: [^\s\\/:]+){0,2}[\\/])*"""
)
_RELATIVE_FOLDERS = re.compile(r"""(?<![^\s'"`(\[=])(?:[\w.~-]+[\\/])+(?=[\w.-]+\.[a-z]{2,7}\b)""")
_ADDRESS = re.compile(r"\b[A-Za-z][\w+]{1,15}://\S*[^\s.,;:)'\"]")
# Why a benchmark was skipped is told in the words of whatever failed, such as a proxy.
_WHY_SKIPPED = re.compile(r"(\bSkipped [\w.-]+?\.) .*", re.DOTALL)


def public(text: str, record: Record) -> str:
    """One of the record's messages, without addresses and with paths cut to their last part."""
    text = _ADDRESS.sub("(address left out)", _WHY_SKIPPED.sub(r"\1", text))
    # The folders that the record names are found whatever characters they hold.
    for folder in sorted(set(_folders(record)), key=len, reverse=True):
        text = re.sub(rf"(?<![\w.-]){re.escape(folder)}[\\/]", "", text)
    text = re.sub(rf"{re.escape(str(Path.home()))}(?![\w-])", "~", text)
    return _RELATIVE_FOLDERS.sub("", FOLDERS.sub("", text))


def _folders(record: Record) -> Iterator[str]:
    models = [each.name for each in (record.model, record.base) if each]
    for text in _texts([models, list(record.data), record.settings]):
        for path in PurePosixPath(text), PureWindowsPath(text):
            if path.is_absolute() and path.parent.name:
                yield str(path.parent)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
