"""This module decides whether the data suits a gate, and how long a gate trains.

A gate is a Transformer that reweighs a linear model's evidence, token by token.
"""

from dataclasses import replace
from typing import Any

from sentilab.config import ModelConfig, TrainerConfig
from sentilab.data.tokens import TokenRows
from sentilab.recipes.recipe import TokenizedData
from sentilab.recipes.stages.budget import are_long

MIN_TEXTS = 1000
WINDOW = 32  # A gate's attention window must hold a whole sentence.
MIN_BATCH, BATCH_TOKENS, MIN_STEPS = 4, 2400, 600
BUDGET_FACTOR = 1.5  # A gate reads this many times `trainer.token_budget`.


def choose_gate(config: ModelConfig, data: TokenizedData) -> dict[str, Any]:
    """Return the model settings that turn the gate on or off for this data.

    A gate needs a single-label task with two classes. With `model.gate=null`, it also needs many
    long texts. A run with a parent ignores `model.gate`, and uses a gate only if the parent has
    one.
    """
    rows, student = data.train.tokens + data.unlabeled, config.student
    wanted = are_long(rows) and len(rows) >= MIN_TEXTS if config.gate is None else config.gate
    if (members := data.start.members()) is not None:
        wanted, student = "gate" in members, "student" in members
    if not (wanted and len(data.labels) == 2 and data.task.is_single_label):
        return {"gate": False, "student": False}
    window = WINDOW if config.window is None else config.window
    # A gate must read every token that the linear model reads, so it has no `context`.
    return {"gate": True, "student": student, "window": window, "context": None}


def apply_gate_budget(config: TrainerConfig, rows: TokenRows) -> TrainerConfig:
    """Return the trainer settings with the epochs and the batch size chosen for a gate.

    By default a gate trains for one epoch, or for part of an epoch on a large corpus. Its batches
    are small, so that it still takes many steps.
    """
    tokens = sum(map(len, rows))
    # In a second epoch the gate would memorise the labels, and fall behind the linear model.
    epochs = config.epochs or min(BUDGET_FACTOR * config.token_budget / tokens, 1.0)
    most = min(BATCH_TOKENS * len(rows) // tokens, int(epochs * len(rows)) // MIN_STEPS)
    size = config.batch_size or max(MIN_BATCH, most)
    return replace(config, epochs=epochs, batch_size=size, adversarial=0.0)
