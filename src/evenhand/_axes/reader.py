"""Reading an axis from its TOML files."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evenhand._axes.schema import Axis
from evenhand._errors import InputError, invalid, unknown

BUILT_IN: tuple[str, ...] = ("gender",)
MAX_BYTES = 5_000_000


def load_axis(name_or_path: str | Path) -> Axis:
    """A built-in axis by its name, or a user's by the path of its file."""
    path = _locate(name_or_path)
    fields = _read(path)
    for key in ("prompts", "probes"):
        if isinstance(fields.get(key), str):
            fields[key] = _read(path.parent / fields[key])
    try:
        return Axis.model_validate(fields)
    except ValidationError as error:
        faults = error.errors()
        stray = next((fault["loc"] for fault in faults if fault["type"] == "extra_forbidden"), ())
        # A misspelt key also shows up as a missing one, but a newer format explains both.
        if not stray or faults[0]["loc"] == ("format",):
            raise invalid(str(path), error) from error
        if len(stray) == 1:
            raise InputError(
                f"{path}: {unknown('key', str(stray[0]), Axis.model_fields)}"
            ) from error
        raise InputError(
            f"{path}: Unknown key '{'.'.join(map(str, stray))}'. Check its spelling and table."
        ) from error


def _locate(name_or_path: str | Path) -> Path:
    if name_or_path in BUILT_IN:
        return Path(__file__).with_name(f"{name_or_path}.toml")
    path = Path(name_or_path).expanduser()
    is_bare_name = isinstance(name_or_path, str) and name_or_path == path.stem
    if is_bare_name and not path.is_file():
        raise InputError(f"{unknown('axis', str(name_or_path), BUILT_IN)} Or give a TOML file.")
    return path


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the axis file {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path} is too large: an axis file holds {MAX_BYTES // 10**6} MB at most."
        )
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
