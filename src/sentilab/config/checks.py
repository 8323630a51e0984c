"""Every check on a config. The data and the machine are checked when a job is launched."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

from sentilab.config.schema import Config, flatten, settings
from sentilab.errors import UserError

Changed = dict[str, Any]  # the settings that differ from their defaults


def check(config: Config) -> None:
    """Refuse settings that cannot work, whatever the data."""
    for key, value, rules in settings(config):
        if "choices" in rules and value not in rules["choices"]:
            choices = ", ".join(filter(None, rules["choices"]))
            raise UserError(f"{key}={value} is not one of: {choices}.")
        if "range" in rules and value is not None:
            low, high = rules["range"]
            if not low <= value < high:
                limit = f" and below {high}" if high < math.inf else ""
                raise UserError(f"{key}={value} is out of range: use at least {low}{limit}.")
    defaults = flatten(Config())
    changed = {key: value for key, value in flatten(config).items() if value != defaults[key]}
    if conflict := first_conflict(config, changed):
        raise UserError(conflict)


def first_conflict(config: Config, changed: Changed) -> str | None:
    rules = chain(_general(config), _of_language_models(config, changed))
    return next((message for broken, message in rules if broken), None)


def _general(config: Config) -> Iterator[tuple[bool, str]]:
    data, model, trainer, steps = config.data, config.model, config.trainer, config.steps
    yield (
        model.d_model % model.num_heads != 0,
        f"model.num_heads={model.num_heads} does not divide model.d_model={model.d_model}.",
    )
    yield (
        model.positions == "rotary" and model.d_model // model.num_heads % 2 == 1,
        "model.positions=rotary needs an even head width, model.d_model / model.num_heads.",
    )
    yield (
        (steps.word_vectors or steps.polarity) and not steps.topics.width,
        "steps.word_vectors and steps.polarity need topics: set steps.topics.width=128.",
    )
    yield model.window % 2 == 1, f"model.window={model.window} must be even."
    yield (
        data.val_size >= 1 and data.val_size % 1 != 0,
        f"data.val_size={data.val_size} must be a share below 1 or a whole number of rows.",
    )
    yield (
        data.train_size is not None and data.val_size >= data.train_size,
        f"data.val_size={data.val_size:g} leaves none of data.train_size={data.train_size} "
        "to train on.",
    )
    yield (
        data.val_size == 0 and (trainer.keep == "best" or trainer.patience is not None),
        "trainer.keep=best and trainer.patience need validation rows: set data.val_size=0.1.",
    )
    yield (
        model.causal and model.positions == "relative",
        "model.positions=relative tells each token how long its text is, which would show a "
        "causal model its future. Use learned, rotary or sinusoidal.",
    )
    yield not config.init_weights and not config.init_from, "init_weights=false needs init_from."


def _of_language_models(config: Config, changed: Changed) -> Iterator[tuple[bool, str]]:
    task, causal = config.task, config.model.causal
    if task == "classification":
        return
    yield (
        task == "causal_lm" and not causal,
        "model.causal=false would show the model the future that task=causal_lm asks it to guess.",
    )
    yield task == "masked_lm" and causal, "task=masked_lm reads both ways: set model.causal=false."
    yield (
        task == "masked_lm" and not config.trainer.token_masking,
        "task=masked_lm needs tokens to guess: set trainer.token_masking=0.15.",
    )
    unusable = {
        "model.kind": "a language model is a Transformer",
        "data.truncation": "it would splice a text's future into its start, and no text is cut",
        "data.keep_padding": "padding is no text to learn from",
        "trainer.embedding_lr": "the tied head updates every row of the embedding",
        "trainer.test_every_epoch": "test text is scored once, at the end",
        "trainer.snippets": "there are no labels",
        "trainer.class_weights": "there are no labels",
    }
    if task == "causal_lm":
        unusable["trainer.token_masking"] = "no token is hidden"
    unusable |= {key: "it prepares a classifier" for key in changed if key.startswith("steps.")}
    for key, reason in unusable.items():
        yield key in changed, f"{key}={changed.get(key)} does not go with task={task}: {reason}."
