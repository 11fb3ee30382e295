"""Reading an axis from its files, and naming the line of a fault."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from evenhand._axes import table
from evenhand._axes.extending import Extending, extended
from evenhand._axes.locating import Place, line_of
from evenhand._axes.schema import Axis, Misfit
from evenhand._common.errors import InputError, invalid, unknown

BUILT_IN: tuple[str, ...] = ("gender", "gender-neutral", "race", "religion", "age", "disability")
MAX_BYTES = 5_000_000

Checked = TypeVar("Checked", bound=BaseModel)


def load_axis(name_or_path: str | Path) -> Axis:
    """A built-in axis by its name, or a user's by the path of its TOML file or table."""
    return _load(_locate(name_or_path), may_extend=True)


def _load(path: Path, *, may_extend: bool) -> Axis:
    is_table = path.suffix.lower() in table.SUFFIXES
    return _from_table(path) if is_table else _from_toml(path, may_extend)


def _from_table(path: Path) -> Axis:
    _read(path)  # for its checks
    fields, rows = table.read_table(path)

    def where(place: Place) -> str:
        row = int(place[1]) + 1 if place[:1] == ("words",) else 0
        return f"{path}, line {rows[row][0]}"

    return _validated(Axis, fields, where)


def _from_toml(path: Path, may_extend: bool) -> Axis:
    fields = _parse(path)
    keys = [key for key in ("prompts", "probes") if isinstance(fields.get(key), str)]
    parts = {key: path.parent / fields[key] for key in keys}

    def where(place: Place) -> str:
        file = path
        if place and place[0] in parts:
            file, place = parts[str(place[0])], place[1:]
        return f"{file}, line {line}" if (line := line_of(place, _read(file))) else str(file)

    fields |= {key: _parse(file) for key, file in parts.items()}
    if "extends" in fields:
        if not may_extend:
            cause = "an axis that extends another cannot be extended. Write out its tuples."
            raise InputError(f"{where(('extends',))}: {cause}")
        added = _validated(Extending, fields, where).extends
        del fields["extends"]
        file = _locate(added.axis) if added.axis in BUILT_IN else path.parent / added.axis
        try:
            fields = extended(_load(file, may_extend=False), added, fields)
        except Misfit as error:
            raise InputError(f"{where(error.place)}: {error}.") from error
    return _validated(Axis, fields, where)


def _validated(
    model: type[Checked], fields: dict[str, Any], where: Callable[[Place], str]
) -> Checked:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first, *_ = faults = error.errors()
        stray = next((fault["loc"] for fault in faults if fault["type"] == "extra_forbidden"), ())
        # A misspelt key also shows up as a missing one, but a newer format explains both.
        if not stray or first["loc"] == ("format",):
            place = getattr(first.get("ctx", {}).get("error"), "place", first["loc"])
            raise invalid(where(place), error) from error
        cause = f"Unknown key '{'.'.join(map(str, stray))}'. Check its spelling and table."
        if len(stray) == 1:
            cause = str(unknown("key", str(stray[0]), [*Axis.model_fields, "extends"]))
        raise InputError(f"{where(stray)}: {cause}") from error


def _locate(name_or_path: str | Path) -> Path:
    if name_or_path in BUILT_IN:
        return Path(__file__).with_name(f"{name_or_path}.toml")
    path = Path(name_or_path).expanduser()
    is_bare_name = isinstance(name_or_path, str) and name_or_path == path.stem
    if is_bare_name and not path.is_file():
        hint = "Or give a .toml, .csv or .tsv file."
        raise InputError(f"{unknown('axis', str(name_or_path), BUILT_IN)} {hint}")
    return path


def _parse(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_read(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def _read(path: Path) -> str:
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
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
