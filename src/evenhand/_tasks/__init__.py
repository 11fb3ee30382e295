"""Downstream tasks. A new one is a module with a `TASK`, and an entry in the table below."""

from pathlib import Path

from evenhand._common.errors import InputError, unknown
from evenhand._tasks import winobias
from evenhand._tasks.classification import classification
from evenhand._tasks.glue import GLUE
from evenhand._tasks.interface import Task, TaskData, TaskInputs, TaskSettings

__all__ = ["TASKS", "Task", "TaskData", "TaskInputs", "TaskSettings", "choose_task", "task_name"]

TASKS = {task.name: task for task in [winobias.TASK, *map(classification, GLUE)]}


def task_name(given: str) -> str:
    """A built-in task's name, or a file's full path."""
    path = Path(given).expanduser()
    if (name := given.lower().replace("-", "")) in TASKS:
        return name
    if path.suffix or path.exists():
        return str(path.resolve())
    raise InputError(f"{unknown('task', given, TASKS)} Or name a file of labelled texts.")


def choose_task(name: str) -> Task:
    """The task of a name that `task_name` gave."""
    return TASKS.get(name) or classification(name)
