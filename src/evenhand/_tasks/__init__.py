"""Downstream tasks. A new one is a module with a `TASK`, and an entry in the table below."""

from evenhand._errors import unknown
from evenhand._tasks import winobias
from evenhand._tasks.interface import Rows, Task, TaskSettings

__all__ = ["TASKS", "Rows", "Task", "TaskSettings", "choose_task"]

TASKS = {task.name: task for task in [winobias.TASK]}


def choose_task(name: str) -> Task:
    if name.lower() not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name.lower()]
