"""What a model is asked to do. A new task is one file here, and one line in TASKS.

Predicting from an export asks its task, so nothing here imports torch until it trains.
"""

import shlex
from pathlib import Path
from typing import TypeVar

from sentilab.errors import UserError
from sentilab.tasks.classification import Classification
from sentilab.tasks.language import CausalLM, Denoising, MaskedLM
from sentilab.tasks.multilabel import MultiLabel
from sentilab.tasks.regression import Regression
from sentilab.tasks.task import LabelledTask, Task
from sentilab.utils.files import short_path

TASKS: dict[str, Task] = {
    "classification": Classification(),
    "multilabel": MultiLabel(),
    "regression": Regression(),
    "causal_lm": CausalLM(),
    "masked_lm": MaskedLM(),
    "denoising": Denoising(),
}
Kind = TypeVar("Kind", bound=Task)


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise UserError(f"task={name} is not one of: {', '.join(TASKS)}.")
    return TASKS[name]


def require_task(kind: type[Kind], name: str, model: Path) -> Kind:
    """The task of a saved model, if it is of this kind. Otherwise, say what the model is for."""
    task = TASKS.get(name)
    if isinstance(task, kind):
        return task
    found, where = task or Task, short_path(model)
    advice = found.advice.format(shlex.quote(where))
    raise UserError(f"{where} holds {found.model_name}, and this needs {kind.model_name}. {advice}")


def labelled_task(name: str, model: Path = Path()) -> LabelledTask:
    return require_task(LabelledTask, name, model)  # type: ignore[type-abstract]
