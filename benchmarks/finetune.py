"""An epoch of fine-tuning: invariant against plain, and plain against transformers' Trainer.

    python benchmarks/finetune.py distilbert-base-uncased --task cola --rows 640

All three take the same rows, batch size and length, in float32 on the same kernels, with fused
AdamW and no dropout.
"""

import argparse
import tempfile
import time
from math import ceil

import torch
import transformers

from evenhand._axes import Swapper, load_axis
from evenhand._backends import load_model
from evenhand._backends.hardware import describe, training_kernels
from evenhand._cli import keep_freed_memory
from evenhand._data import Data
from evenhand._tasks import TaskInputs, choose_task, task_name
from evenhand._tasks.invariance import ClassifierSettings, Invariance
from evenhand._training import train


def trainer_seconds(model, examples, settings) -> float:
    for module in model.network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    rows = [
        {name: values[0] for name, values in model.encode([row.texts]).items()}
        | {"label": model.labels.index(row.label)}
        for row in examples
    ]
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=settings.batch,
            learning_rate=settings.rate,
            num_train_epochs=1,
            optim="adamw_torch_fused",
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            use_cpu=model.device.type == "cpu",
        )
        trainer = transformers.Trainer(
            model.network, arguments, train_dataset=rows, processing_class=model.tokenizer
        )
        start = time.perf_counter()
        with training_kernels(model.device):
            trainer.train()
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--task", default="cola")
    parser.add_argument("--rows", type=int, default=640)
    options = parser.parse_args()
    keep_freed_memory()
    axis, settings = load_axis("gender"), ClassifierSettings(rows=options.rows)
    rows = choose_task(task_name(options.task)).read(
        TaskInputs(Data(), axis, 0, [], None, None), settings
    )
    settings = settings.model_copy(update={"steps": ceil(len(rows) / settings.batch)})
    base, swapper = load_model(options.model), Swapper(axis)
    model = rows.task_model(base, base, 0)

    def seconds(**changes) -> float:
        chosen = settings.model_copy(update=changes)
        objective = Invariance(rows.examples, swapper, chosen, 0)
        return train(chosen.attach(model, seed=0), objective, chosen).seconds

    seconds(steps=2)  # the first steps of a process are slow
    plain, invariant = seconds(invariance=0), seconds()
    theirs = trainer_seconds(settings.attach(model, seed=0), rows.examples, settings)
    share = sum(swapper.interventions(row.texts).own is not None for row in rows.examples) / len(
        rows
    )
    limit = (1 + share * (len(axis.groups) - 1)) * 1.15
    print(f"{options.model} on {describe(base.device)}, {len(rows)} rows of {options.task}")
    print(f"plain: {plain:.1f} s, {plain / theirs:.2f} of Trainer's {theirs:.1f} s")
    print(
        f"invariant: {invariant:.1f} s, {invariant / plain:.2f} plain epochs; the aim is "
        f"{limit:.2f}, as {share:.0%} of the rows have a group word"
    )


if __name__ == "__main__":
    main()
