"""What a run set out to do, saved so that `--resume` carries on the same run and no other."""

import json
from pathlib import Path
from typing import Any, TypeVar

from evenhand._errors import InputError
from evenhand._files import write_text
from evenhand._jobs.folders import PLAN
from evenhand._training import Settings

FORMAT = 1
VARIED = "lists of settings"

Chosen = TypeVar("Chosen", bound=Settings)


def write_plan(out: Path, inputs: dict[str, Any], bf16: bool) -> None:
    plan = {"format": FORMAT, "inputs": inputs, "bf16": bf16}
    write_text(out / PLAN, json.dumps(plan, indent=1))


def planned(out: Path) -> dict[str, Any]:
    """The inputs that the run in `out` was started with."""
    return _read(out)[0]


def as_begun(settings: Chosen, begun: dict[str, Any]) -> Chosen:
    """`settings`, with the values that a run began with wherever the user names none now.

    A setting that is newer than the run takes its plain default, which must change nothing.
    """
    varied = {key for each in begun.get(VARIED, []) for key in each}
    fields = type(settings).model_fields
    plain = {key: field.default for key, field in fields.items() if key not in varied}
    return settings.or_else(plain | begun)


def follow_plan(out: Path, inputs: dict[str, Any]) -> bool:
    """Check `inputs` against the saved plan. Return whether the run trains in bfloat16."""
    begun, bf16 = _read(out)
    for name, value in begun.items():
        if inputs.get(name) != value:
            raise InputError(
                f"The run in {out} was started with {name} {value}, not {inputs.get(name)}. "
                "Repeat its command with --resume, or start again with --overwrite."
            )
    return bf16


def _read(out: Path) -> tuple[dict[str, Any], bool]:
    try:
        plan = json.loads((out / PLAN).read_bytes())
        version, inputs, bf16 = plan["format"], dict(plan["inputs"]), plan["bf16"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{out / PLAN} is damaged. Start again with --overwrite.") from error
    if version != FORMAT:
        raise InputError(f"The run in {out} is from a newer evenhand. Upgrade to resume it.")
    return inputs, bf16
