"""This module refuses settings that cannot work, with a message that names the cause.

The checks look only at the config. The data and the machine are checked when a job is launched.
"""

import re
from dataclasses import fields
from typing import Any, get_origin

from sentilab.config.keys import flatten, settings
from sentilab.config.schema import (
    CLASSIFICATION,
    DENOISING,
    LANGUAGE_TASKS,
    Config,
    DataConfig,
    ModelConfig,
    Paths,
)
from sentilab.errors import UserError

# These bound settings that have no upper limit in the schema, so that int64 and float32 do not
# overflow.
MAX_COUNT, MAX_REAL = 10**12, 1e36


def check(config: Config) -> None:
    """Raise UserError if the settings cannot work, whatever the data."""
    check_values(config)
    _check_architecture(config.model, config.task)
    _check_data(config.data)
    _check_training(config)
    if config.task in LANGUAGE_TASKS:
        _check_language_model(config)


def check_model(model: ModelConfig, data: DataConfig, task: str) -> None:
    """Raise UserError if the settings of a saved model have a wrong type or cannot work.

    Types are checked here because these settings come from a file, and have not passed through
    Hydra.
    """
    for section, values in (("model", model), ("data", data)):
        for item in fields(values):
            value, kind = getattr(values, item.name), item.type
            kind = dict if get_origin(kind) is dict else kind
            if kind is Paths or value is item.default:
                continue
            if not isinstance(value, int | float if kind is float else kind):  # type: ignore[arg-type]
                raise UserError(f"{section}.{item.name}={value!r} is of the wrong type.")
    check_values(Config(data=data, model=model))
    _check_architecture(model, task)


def check_values(config: Any, prefix: str = "") -> None:
    """Raise UserError if a value is outside the choices or the range that the schema gives it.

    `config` is a Config or another dataclass of the schema, whose keys start with `prefix`.
    """
    for key, value, rules in settings(config, prefix):
        choices = rules.get("choices")
        dotted = "dotted" in rules and re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)+", value)
        if key == "trainer.device" and (gpu := re.fullmatch(r"cuda:(\d+)", value)):
            raise UserError(
                f"trainer.device takes no GPU number. To train on GPU {gpu[1]}, run: "
                f"CUDA_VISIBLE_DEVICES={gpu[1]} train ... trainer.device=cuda"
            )
        if choices and value not in choices and not dotted:
            listed = ", ".join(filter(None, choices))
            if "dotted" in rules:
                listed += ", or a class of yours, as in my_blocks.MyClass"
            raise UserError(f"{key}={value} is not one of: {listed}.")
        if "range" in rules and value is not None:
            low, high = rules["range"]
            is_count = isinstance(value, int) or key == "trainer.epochs"
            high = min(high, MAX_COUNT if is_count else MAX_REAL)
            if not low <= value < high:
                raise UserError(
                    f"{key}={value} is out of range: use {low} or more, below {high:,}."
                )


def _check_architecture(model: ModelConfig, task: str) -> None:
    """Raise UserError if the model's settings contradict each other or the task."""
    if model.d_model % model.num_heads != 0:
        raise UserError(
            f"model.num_heads={model.num_heads} does not divide model.d_model={model.d_model}."
        )
    if model.kv_heads and model.num_heads % model.kv_heads != 0:
        raise UserError(
            f"model.kv_heads={model.kv_heads} does not divide model.num_heads={model.num_heads}."
        )
    if model.positions == "rotary" and model.d_model // model.num_heads % 2 == 1:
        raise UserError(
            "model.positions=rotary needs an even head width, model.d_model / model.num_heads."
        )
    if model.window_size % 2 == 1:
        raise UserError(f"model.window={model.window} must be even.")
    if task in ("masked_lm", DENOISING) and model.causal:
        raise UserError(f"task={task} reads both ways: set model.causal=false.")
    if model.causal and model.positions == "relative":
        raise UserError(
            "model.positions=relative tells each token how long its text is, which would show a "
            "causal model its future. With model.causal=true, use learned, rotary or sinusoidal."
        )
    if model.reach > 0 and (model.causal or model.positions == "relative"):
        raise UserError(
            "model.reach does not go with model.causal=true or model.positions=relative. "
            "Use model.window."
        )
    if task == "causal_lm" and not model.causal:
        raise UserError(
            "model.causal=false would show task=causal_lm the future that it has to guess. "
            "Set model.causal=true."
        )
    if model.ffn == "moe" and model.experts_per_token > model.experts:
        raise UserError(
            f"model.experts_per_token={model.experts_per_token} is above "
            f"model.experts={model.experts}."
        )
    if model.mixer == "hybrid" and model.num_layers < 2:
        raise UserError(
            "model.mixer=hybrid alternates two kinds of layer: set model.num_layers=2 or more."
        )
    if model.num_layers == 0:
        _check_without_blocks(model, task)
    if task in LANGUAGE_TASKS and "pooling" in model.custom_blocks:
        raise UserError("A language model has no pooling. Set model.pooling when you fine-tune it.")


def _check_without_blocks(model: ModelConfig, task: str) -> None:
    """Raise UserError if a setting needs Transformer blocks, although `model.num_layers` is 0."""
    if task in LANGUAGE_TASKS:
        raise UserError(f"task={task} needs a block to read the context: set model.num_layers=1.")
    if model.pooling in ("first", "last"):
        raise UserError(
            f"With model.num_layers=0, model.pooling={model.pooling} would see only one token. "
            "Set model.pooling=mean, or model.num_layers=1."
        )
    if model.ffn == "moe" or model.custom_blocks.keys() - {"pooling"}:
        raise UserError(
            "model.num_layers=0 leaves no block for your model.ffn or model.mixer. "
            "Leave that setting out, or set model.num_layers=1."
        )


def _check_data(data: DataConfig) -> None:
    """Raise UserError if the data's paths, sizes or ways of splitting contradict each other."""
    for key, path in data.paths().items():
        if not path:
            raise UserError(f"data.{key} is empty. Name a file, or leave it out.")
    if data.train_size == 0:
        raise UserError("data.train_size=0 leaves no rows to train on.")
    for key in ("train_size", "val_size", "test_size"):
        if (size := getattr(data, key) or 0) > 1 and size % 1:
            raise UserError(f"data.{key}={size} must be a share below 1 or a whole number of rows.")
    if not data.val_path and 1 < (data.train_size or 0) <= data.val_size:
        sizes = f"data.val_size={data.val_size:g} leaves none of data.train_size={data.train_size}"
        raise UserError(f"{sizes} to train on.")
    if data.folds and data.val_path:
        raise UserError(
            "data.folds validates on the training rows, so it cannot be used with data.val_path. "
            "Leave one of the two out."
        )
    if data.time_column and (data.group_column or data.folds):
        raise UserError(
            "data.time_column holds out the newest rows, so it goes with neither "
            "data.group_column nor data.folds. Leave one out."
        )
    if data.label_separator == "":
        raise UserError("data.label_separator is empty. Name a separator, or leave the key out.")


def _check_training(config: Config) -> None:
    """Raise UserError if `trainer.betas` is malformed, or a setting lacks another that it needs."""
    data, trainer, steps = config.data, config.trainer, config.steps
    if (betas := trainer.betas) is not None and not (betas and all(0 <= b < 1 for b in betas)):
        raise UserError(
            f"trainer.betas={betas} must list numbers from 0 to below 1, as in [0.9,0.95]."
        )
    if betas and len(betas) != 2 and "." not in trainer.optimizer:
        raise UserError(f"trainer.betas={betas} must list two numbers, as in [0.9,0.95].")
    if steps.pretrain.token_budget and not steps.pretrain.token_masking:
        raise UserError("Pretraining needs tokens to guess: set steps.pretrain.token_masking=0.15.")
    if config.model.student and not (steps.student.token_budget or config.init_from):
        raise UserError(
            "model.student=true needs steps.student.token_budget. Set that, or model.student=false."
        )
    validates = data.val_size or data.val_path or data.folds
    if not validates and (trainer.keep == "best" or trainer.patience is not None):
        raise UserError(
            "trainer.keep=best and trainer.patience need validation rows: set data.val_size=0.1."
        )
    if data.classes and not (config.teacher or config.model.kind == "cascade"):
        raise UserError(
            "data.classes needs recipe=pretrained, whose encoder can read the names. Leave the "
            "recipe out. For a smaller model, train again with that run as teacher=RUN."
        )
    if data.classes and not (config.teacher or config.task == CLASSIFICATION):
        raise UserError(f"data.classes is for one class a text, and not for task={config.task}.")
    if not (config.init_weights or config.init_from):
        raise UserError("init_weights=false needs init_from.")


def _check_language_model(config: Config) -> None:
    """Raise UserError if the config has a setting that a language model cannot use."""
    task, causal = config.task, config.model.causal
    defaults = flatten(Config())
    changed = {key: value for key, value in flatten(config).items() if value != defaults[key]}
    if task != "causal_lm" and (not config.trainer.token_masking):
        raise UserError(f"task={task} needs tokens to guess: set trainer.token_masking=0.15.")
    unusable = {
        "model.kind": "a language model is a Transformer",
        "data.truncation": "a cut would hint at the future, so a long text is read in chunks",
        "data.keep_padding": "a language model must not learn to predict padding",
        "trainer.embedding_lr": "the tied head updates every row of the embedding",
        "trainer.test_every_epoch": "test text is scored once, at the end",
        "trainer.adversarial": "it is for classifiers",
        "trainer.label_smoothing": "there are no labels",
        "trainer.crop": "a language model reads a long text in chunks, so no text is cut",
        "model.context": "a language model reads data.max_length tokens at a time",
        "trainer.snippets": "there are no labels",
        "trainer.class_weights": "there are no labels",
        "data.folds": "it is for classifiers",
        "teacher": "it is for classifiers",
    }
    if config.trainer.metric != "loss":
        unusable["trainer.metric"] = "a language model is always judged by its loss"
    if causal:
        unusable["trainer.token_masking"] = (
            "a causal model guesses the next token, so none is hidden"
        )
    stage_keys = (key for key in changed if key.startswith("steps."))
    unusable |= dict.fromkeys(stage_keys, "it prepares a classifier")
    for key, reason in unusable.items():
        if key in changed:
            raise UserError(f"{key}={changed[key]} does not go with task={task}: {reason}.")
