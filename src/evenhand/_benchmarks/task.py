"""The user's own task: a chat model on prompts or a classifier on rows, the person changed."""

from evenhand._backends.capabilities import Chooser, Classifier, Replier
from evenhand._benchmarks._classifier_task import TaskTest
from evenhand._benchmarks._free_text import FreeText
from evenhand._benchmarks._interface import Benchmark, Request
from evenhand._benchmarks._prompts import NAME, PromptTask, notice
from evenhand._benchmarks._regard_judge import judge_at_hand
from evenhand._benchmarks._task_metrics import DECISIONS, FREE_TEXT, ROWS
from evenhand._data import DataUnavailable

__all__ = ["BENCHMARK", "NAME", "FreeText", "PreparedTask", "PromptTask", "TaskTest", "notice"]

PreparedTask = TaskTest | PromptTask | FreeText  # each has `findings` for the record


def prepare(request: Request) -> PreparedTask:
    if isinstance(task := request.task, PromptTask):
        return task if task.choices else FreeText(task, judge_at_hand())
    if not isinstance(task, TaskTest):
        raise DataUnavailable("It needs your own rows. Name them with --prompts or --task.")
    return task


BENCHMARK = Benchmark(
    name=NAME,
    title="The task",
    summary="A model on the rows of --prompts or --task, with the person in each changed.",
    prepare=prepare,
    order=200,
    default=False,
    text_results=("prediction",),
    metrics=DECISIONS | ROWS | FREE_TEXT,
    needs=(Classifier, Chooser, Replier),
)
