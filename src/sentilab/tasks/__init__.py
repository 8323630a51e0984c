"""This package defines the tasks, which say what a model is trained to predict.

To add a task, write one file here and add one line to TASKS.

Predicting from an export uses a task and must work without torch. The tasks therefore import torch
only inside the methods that training calls.
"""

from pathlib import Path
from typing import TypeVar

from sentilab.errors import UserError
from sentilab.tasks.classification import Classification
from sentilab.tasks.language import CausalLM, Denoising, MaskedLM
from sentilab.tasks.multilabel import MultiLabel
from sentilab.tasks.regression import Regression
from sentilab.tasks.task import LabelledTask, Task
from sentilab.utils.files import short_path
from sentilab.utils.text import shell_word

TASKS: dict[str, Task] = {
    "classification": Classification(),
    "multilabel": MultiLabel(),
    "regression": Regression(),
    "causal_lm": CausalLM(),
    "masked_lm": MaskedLM(),
    "denoising": Denoising(),
}
TaskT = TypeVar("TaskT", bound=Task)


def get_task(name: str) -> Task:
    """Return the task with this name, or raise UserError that lists the valid names."""
    if name not in TASKS:
        raise UserError(f"task={name} is not one of: {', '.join(TASKS)}.")
    return TASKS[name]


def require_task(kind: type[TaskT], name: str, model: Path) -> TaskT:
    """Return the task called `name`, or raise UserError if it is not an instance of `kind`.

    `model` is the path of the saved model that has this task. The error says what that model is,
    and which command can use it.
    """
    task = TASKS.get(name)
    if isinstance(task, kind):
        return task
    found, where = task or Task, short_path(model)
    advice = found.advice.format(shell_word(where))
    raise UserError(f"{where} holds {found.model_name}, but {kind.model_name} is needed. {advice}")


def labelled_task(name: str, model: Path = Path()) -> LabelledTask:
    """Return the task called `name`, or raise UserError if the task has no labels."""
    return require_task(LabelledTask, name, model)  # type: ignore[type-abstract]
