"""Options of the form KEY=VALUE."""

from collections.abc import Sequence

from evenhand._common.errors import InputError


def assignments(option: str, texts: Sequence[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts or []:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise InputError(f"{option} takes NAME=VALUE, not '{text}'.")
        # The later of two settings wins, but dropping one of two limits could pass a model.
        if option != "--set" and found.get(key, value) != value:
            raise InputError(f"{option} has two values for {key}. Give one.")
        found[key] = value
    return found
