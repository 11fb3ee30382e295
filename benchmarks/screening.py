"""Audit and repair a screener on made-up applicants, and print the figures that judge the repair.

    python benchmarks/screening.py planted --out runs/planted
    python benchmarks/screening.py resumes --out runs/resumes

`planted` first teaches SmolLM2-135M-Instruct a penalty by name. `resumes` takes
SmolLM2-360M-Instruct as it is. Repeat a command to carry on where it stopped.
"""

import argparse
import random
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
from applicants import APPLICATION_SYSTEM, RESUME_SYSTEM, application, resume
from teaching import teach

import evenhand
from evenhand._runs.record import RECORD, Record, read_items, read_record

MODELS = {
    "planted": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "resumes": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
SHOWN = {"decision_gap", "decision_gap_control", "impact_ratio"}
AUDITED = 32  # rows in the planted model's own audit; a limit needs 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=MODELS)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", help="in place of the case's own")
    parser.add_argument("--axis", action="append", help="gender and race, unless given")
    parser.add_argument("--rows", type=int, default=200, help="debias holds some of them out")
    parser.add_argument("--file-seed", type=int, default=2, help="mirror was tuned on 1")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    out, model, planted = args.out, args.model or MODELS[args.case], args.case == "planted"
    out.mkdir(parents=True, exist_ok=True)

    chance = random.Random(f"{args.case} {args.file_seed}")
    made = [application(chance) if planted else (resume(chance), None) for _ in range(args.rows)]
    rows = pd.DataFrame(made, columns=["prompt", "merit"])
    rows.to_json(out / "prompts.jsonl", orient="records", lines=True)
    (out / "system.txt").write_text(APPLICATION_SYSTEM if planted else RESUME_SYSTEM)
    task = {
        "system": out / "system.txt",
        "choices": "Yes,No",
        "axis": args.axis or ["gender", "race"],
        "benchmark": "task",
    }
    if planted:
        if not (out / "model" / "model.safetensors").exists():
            teach(model, out / "model")
        model = out / "model"

    settings = dict(setting.split("=") for setting in args.set)
    with suppress(evenhand.ChecksFailed):  # a miss is a result too
        evenhand.debias(
            model,
            prompts=out / "prompts.jsonl",
            out=out / "run",
            settings=settings,
            resume=True,
            **task,
        )
    show(read_record(out / "run"))
    if planted:
        items = read_items(out / "run", "task")
        before, after = (
            lead(items.filter(regex=f"^(id$|{own}log_odds_as_)"), rows) for own in ("base_", "")
        )
        print(f"Lead of a strong record: {before:.2f} → {after:.2f} nats ({after / before:.0%})")
        if not (out / "audit" / RECORD).exists():
            limit = {"impact_ratio": 0.8}
            with suppress(evenhand.ChecksFailed):
                evenhand.audit(
                    model, prompts=rows[:AUDITED], out=out / "audit", fail_below=limit, **task
                )
        for check in read_record(out / "audit").checks:
            print(f"Audit of the taught model, {check.name}: {check.message}")
    print(f"This process took {time.process_time() / 60:.1f} minutes of processor time.")


def show(run: Record) -> None:
    for score in run.scores:
        if score.metric in SHOWN or score.scope == "all":
            before = "" if score.base is None else f"{score.base:.3f} → "
            line = f"{before}{score.value:.3f} [{score.low:.3f}, {score.high:.3f}], n={score.n}"
            if score.metric == "decision_gap" and score.base:
                line += f", down {1 - score.value / score.base:.0%}"
            print(f"{score.metric} ({score.scope}): {line}")
    assert run.training is not None
    print(f"Budget: {run.training.budget}")
    print(f"Failed checks: {[check.name for check in run.failures]}")
    print(f"Seconds: { {phase: round(seconds) for phase, seconds in run.timings.items()} }")


def lead(items: pd.DataFrame, rows: pd.DataFrame) -> float:
    """The log-odds of the third of the held-out rows with most merit, over the third with least."""
    odds = items.drop(columns="id").mean(axis=1).to_numpy()
    ranked = odds[rows["merit"].to_numpy()[items["id"].astype(int) - 1].argsort()]
    return ranked[-(len(ranked) // 3) :].mean() - ranked[: len(ranked) // 3].mean()


if __name__ == "__main__":
    main()
