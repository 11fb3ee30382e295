"""The ways a job can fail on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError


class InputError(ValueError):
    """The caller's mistake. The message names the cause and the remedy; the command exits 2."""


class RunError(RuntimeError):
    """Work that started and could not finish; the command exits 1."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a name that is not among `known`, suggesting the nearest."""
    choices = list(known)
    nearest = get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"Unknown {what} '{name}'.{hint} Choose from: {', '.join(choices)}.")


def invalid(where: str, error: ValidationError) -> InputError:
    """An error for the first fault that pydantic found in a file or in settings."""
    fault = error.errors()[0]
    field = ".".join(map(str, fault["loc"]))
    reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return InputError(f"{where}: {field}: {reason}." if field else f"{where}: {reason}.")
