"""This module gives a student the task and the classes of its teacher."""

from dataclasses import replace
from pathlib import Path

from sentilab.config import Config, with_values
from sentilab.config.schema import CLASSIFICATION
from sentilab.data.labels import label_key
from sentilab.errors import UserError
from sentilab.readers.read_cache import read_once


def with_teacher(config: Config, typed: set[str]) -> Config:
    """Return the config with its teacher's path, task and classes, if it has a teacher.

    `typed` holds the keys that the user set. A typed value that does not suit the teacher raises
    UserError.
    """
    if (name := config.teacher) is None:
        return config
    # These imports are slow, and only a run with a teacher needs them.
    from sentilab.inference.predictor import Predictor
    from sentilab.readers.classes import read_classes, with_class_file

    teacher = read_once(("teacher", name), lambda: Predictor.load(Path(name).expanduser()))
    task, labels = teacher.spec.task, teacher.labels
    if config.task != task and ("task" in typed or config.task != CLASSIFICATION):
        raise UserError(f"teacher={name} has task={task}, so it cannot teach task={config.task}.")
    if "data.unlabeled" in typed and not config.data.unlabeled:
        raise UserError("A teacher labels the unlabeled texts, so leave data.unlabeled=false out.")
    given = read_classes(replace(with_class_file(config.data), label_form=teacher.task.label_form))
    if given and set(map(label_key, given)) != set(map(label_key, labels)):
        raise UserError(f"teacher={name} has other classes than data.classes. Leave that key out.")

    path = str(teacher.path.resolve()) if teacher.path.exists() else name
    values = {"teacher": path, "task": task, "data.classes": labels, "data.unlabeled": True}
    order = config.data.class_order or teacher.spec.decision.get("class_order") or None
    return with_values(config, values | {"data.class_order": order})
