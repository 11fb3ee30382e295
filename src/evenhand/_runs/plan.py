"""What a run set out to do, saved so that `--resume` carries on the same run and no other."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from evenhand._common.errors import InputError
from evenhand._common.files import write_text
from evenhand._runs.folders import clear
from evenhand._runs.layout import NESTED_ENTRIES, PLAN, RUN_ENTRIES
from evenhand._runs.record import RECORD, read_record
from evenhand._training import Options

FORMAT = 1
VARIED = "lists of settings"

Chosen = TypeVar("Chosen", bound=Options)


class PlanChanged(InputError):
    def __init__(self, name: str, planned: object, now: object) -> None:
        self.change = f"was started with {name} {planned}, not {now}"
        super().__init__(
            f"The run {self.change}. "
            "Repeat its command with --resume, or start again with --overwrite."
        )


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
    for key in sorted(settings.model_fields_set & plain.keys() - begun.keys()):
        if (value := getattr(settings, key)) != plain[key]:
            raise PlanChanged(key, plain[key], value)
    return settings.or_else(plain | begun)


def follow_plan(out: Path, inputs: dict[str, Any]) -> bool:
    """Check `inputs` against the saved plan. Return whether the run trains in bfloat16."""
    begun, bf16 = _read(out)
    for name, value in begun.items():
        if inputs.get(name) != value:
            raise PlanChanged(name, value, inputs.get(name))
    return bf16


def holds_finetune(out: Path) -> bool:
    with suppress(OSError, InputError):
        if (out / RECORD).exists():
            return read_record(out).job == "finetune"
        return "task" in planned(out)
    return False


def holds_comparison(out: Path) -> bool:
    with suppress(OSError, InputError):
        return planned(out).get("job") == "compare"
    return False


def clear_run(out: Path) -> None:
    """Remove an earlier run, and if it was a fine-tune or a comparison, the runs within it."""
    clear(out, [*RUN_ENTRIES, *NESTED_ENTRIES])


def _read(out: Path) -> tuple[dict[str, Any], bool]:
    try:
        plan = json.loads((out / PLAN).read_bytes())
        version, inputs, bf16 = plan["format"], dict(plan["inputs"]), plan["bf16"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{out / PLAN} is damaged. Start again with --overwrite.") from error
    if version != FORMAT:
        raise InputError(f"The run in {out} is from a newer evenhand. Upgrade to resume it.")
    return inputs, bf16
