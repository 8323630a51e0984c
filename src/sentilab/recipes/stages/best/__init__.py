"""This package holds the two stages that `recipe=best` adds to the default recipe.

`pretraining.py` has the encoder guess masked tokens before it sees a label. `student.py` trains a
second Transformer on the linear model's predictions. Their keys are `steps.pretrain.*`,
`steps.student.*` and `model.student`.
"""

from dataclasses import replace
from typing import Any

from sentilab.config import StageConfig, TrainerConfig


def stage_settings(trainer: TrainerConfig, stage: StageConfig) -> TrainerConfig:
    """Return the trainer settings for an early stage of a recipe, such as pretraining.

    The stage's own values replace the trainer's. Settings that apply only to the last stage, such
    as early stopping, are switched off.
    """
    given = {name: value for name, value in vars(stage).items() if value is not None}
    switched_off: dict[str, Any] = {
        "max_steps": None,
        "keep": "last",
        "patience": None,
        "keep_epochs": False,
    }
    return replace(trainer, epochs=None, **switched_off | given)
