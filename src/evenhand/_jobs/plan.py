"""What a run set out to do, saved so that `--resume` carries on the same run and no other."""

import json
from pathlib import Path
from typing import Any

from evenhand._errors import InputError
from evenhand._files import write_text
from evenhand._jobs.folders import PLAN

FORMAT = 1


def write_plan(out: Path, inputs: dict[str, Any], bf16: bool) -> None:
    plan = {"format": FORMAT, "inputs": inputs, "bf16": bf16}
    write_text(out / PLAN, json.dumps(plan, indent=1))


def planned(out: Path) -> dict[str, Any]:
    """The inputs that the run in `out` was started with."""
    return _read(out)[0]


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
