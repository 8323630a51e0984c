"""This module infers a job's task from its labels, and applies the settings that the task needs.

A file's *label form* says what its labels look like: sets of labels, scores, or None for classes.
"""

from dataclasses import replace

from sentilab.config import Config, flatten, with_values
from sentilab.config.keys import format_override_value
from sentilab.config.schema import CLASSIFICATION, LABEL_SETS
from sentilab.errors import UserError
from sentilab.metrics import METRICS
from sentilab.tasks import TASKS, get_task
from sentilab.tasks.task import LabelledTask

VAL_SHARE = 0.1


def is_task_open(config: Config, typed: set[str]) -> bool:
    """Return whether neither the user nor the recipe has chosen a task, so that the data may."""
    return config.task == CLASSIFICATION and "task" not in typed


def with_task_of_file(config: Config, typed: set[str]) -> Config:
    """Return the config with the task that the data's labels suggest, unless a task was chosen.

    If the multi-label task was chosen, the file is still checked for a label separator.
    """
    from sentilab.readers.label_forms import detect_label_form

    data = config.data
    if not is_task_open(config, typed):
        # A separator that the user did not type came from another file, and may not suit this one.
        is_typed = data.label_separator and "data.label_separator" in typed
        if data.label_form == LABEL_SETS and not is_typed:
            detect_label_form(data)
        return config
    if not (form := LABEL_SETS if data.label_separator else detect_label_form(data)):
        return config
    name = next(name for name, task in TASKS.items() if task.label_form == form)
    return with_task_settings(replace(config, task=name), typed)


def with_task_settings(config: Config, typed: set[str]) -> Config:
    """Return the config with the metric, validation rows and other settings that its task needs.

    A recipe's defaults assume single-label classification. A typed value that does not suit the
    task raises UserError.
    """
    if not isinstance(task := get_task(config.task), LabelledTask):
        return config
    values, data, metric = dict(task.settings), config.data, config.trainer.metric
    if metric not in METRICS:
        raise UserError(f"trainer.metric={metric} is not one of: {', '.join(task.metrics)}.")
    values["trainer.metric"] = metric if metric in task.metrics else task.metrics[0]
    for key, asked in flatten(config).items():
        if key in typed and key in values and asked != values[key]:
            raise UserError(
                f"{key}={format_override_value(asked)} does not go with task={config.task}."
            )
    if not (task.is_single_label or {"data.val_size", "data.min_val_size"} & typed):
        # Thresholds and intervals need held-out rows, however few.
        values |= {"data.val_size": max(data.val_size, VAL_SHARE), "data.min_val_size": 0}
    return with_values(config, values)
