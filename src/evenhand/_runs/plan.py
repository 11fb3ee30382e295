"""What a run set out to do, saved so that `--resume` carries on the same run and no other."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from evenhand._common.errors import InputError
from evenhand._common.files import write_text
from evenhand._runs.folders import clear
from evenhand._runs.layout import NESTED_ENTRIES, PLAN, RUN_ENTRIES
from evenhand._runs.record import read_versioned

FORMAT = 1
# By recipe, the settings in which version 0.1.0 had no choice, and which its plans do not state.
IMPLIED: dict[str, dict[str, Any]] = {
    "alignment": {"dropout": False, "facts": 0},
    **{
        baseline: {"checkpoints": 1}
        for baseline in ("adept", "auto-debias", "cda", "context-debias", "dropout")
    },
}


class PlanChanged(InputError):
    def __init__(self, name: str, planned: object, now: object) -> None:
        self.change = f"was started with {name} {planned}, not {now}"
        super().__init__(
            f"The run {self.change}. "
            "Repeat its command with --resume, or start again with --overwrite."
        )


class Plan(BaseModel):
    format: int = FORMAT
    inputs: dict[str, Any]  # each named as a message would name it
    bf16: bool = False
    early_loading: bool = False  # see `ModelInfo`

    @property
    def job(self) -> str:
        return self.inputs.get("job", "finetune" if "task" in self.inputs else "debias")

    def check_same(self, inputs: Mapping[str, Any]) -> None:
        # A run that began without prompts has no entry for them.
        for name, value in ({"prompts checksum": None} | self.inputs).items():
            if inputs.get(name) != value:
                raise PlanChanged(name, value, inputs.get(name))


def read_plan(out: Path, job: str = "debias") -> Plan | None:
    """That of the job to resume in `out`, if one was begun."""
    if not (out / PLAN).is_file():
        return None
    try:
        plan = read_versioned(out / PLAN, Plan, FORMAT)
    except InputError as error:
        raise InputError(f"{error} Or start again with --overwrite.") from error
    if plan.job != job:
        raise InputError(f"{out} holds a {plan.job} run. Choose another --out.")
    if "early_loading" not in plan.model_fields_set:
        plan.early_loading = True
    inputs = plan.inputs
    of_language = inputs.get("recipe") == "mirror" and "model prompts" not in inputs
    varied = inputs.get("lists of settings", [{}])[0]
    implied = {"optimiser": "adamw"} if of_language else IMPLIED.get(inputs.get("recipe", ""), {})
    if "agreement" in inputs and job == "finetune":
        implied = {"retrofit": 0}
    # They come first, so that a message names the setting and not what follows from it.
    plan.inputs = {name: value for name, value in implied.items() if name not in varied} | inputs
    return plan


def began_early(out: Path, job: str, resume: bool) -> bool:
    return bool(resume and (plan := read_plan(out, job)) and plan.early_loading)


def begin(out: Path, plan: Plan) -> None:
    """Remove an earlier run, with any runs within it, and write the new one's plan."""
    clear(out, [*RUN_ENTRIES, *NESTED_ENTRIES])
    write_text(out / PLAN, plan.model_dump_json(indent=1))
