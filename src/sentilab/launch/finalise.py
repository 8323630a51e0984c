"""This module adapts a composed config to the user's blocks, data and parent, and checks it."""

from collections.abc import Set
from pathlib import Path
from typing import Any

from sentilab.config import Config, check, with_values
from sentilab.config.schema import BERT
from sentilab.distillation.settings import with_teacher
from sentilab.launch.parent.choice import with_parent, with_parent_data_settings
from sentilab.launch.task_choice import with_task_of_file, with_task_settings
from sentilab.readers.paths import with_absolute_paths


def finalise_config(config: Config, typed: set[str], stored: Set[str] = frozenset()) -> Config:
    """Return the config as a job will use it: checked, with its task, parent and absolute paths.

    `typed` holds the keys that the user set, and `stored` holds the keys that a stored config
    states. The values of those keys are never replaced by defaults.
    """
    # These imports are slow, and `train --help` does not need them.
    from sentilab.readers.classes import with_class_file
    from sentilab.readers.imdb_copies import is_imdb_data, validate_imdb_path

    config.tokenizer.name = _absolute_tokenizer_name(config.tokenizer.name)
    is_named = "tokenizer.name" in typed
    config, typed = with_typed_blocks(config, typed), typed | stored
    config = with_task_settings(with_teacher(config, typed), typed)
    if config.data.classes:  # The classes have settled the task, and the rows may have no labels.
        config.data, typed = with_class_file(config.data), typed | {"task"}
    if config.data.path and not is_imdb_data(config.data):
        config = with_task_of_file(with_parent_data_settings(config, typed), typed)
    config = with_parent(config, typed)
    check(config)
    if config.data.path is None and config.data.source == "imdb":
        config.data.path = validate_imdb_path()
    config.data = with_absolute_paths(config.data)
    is_named |= config.tokenizer.name != BERT  # A parent may have supplied the tokenizer.
    config.tokenizer.auto &= not is_named and not is_imdb_data(config.data)
    return config


def with_typed_blocks(config: Config, typed: set[str]) -> Config:
    """Return the config with the recipe's defaults adjusted to the blocks that the user chose.

    For example, a hybrid mixer gets at least two layers.
    """
    model, values = config.model, dict[str, Any]()
    if model.mixer == "hybrid" and "model.num_layers" not in typed:
        values["model.num_layers"] = max(2, model.num_layers)
    if model.scale_embeddings is None:
        values["model.scale_embeddings"] = model.positions == "sinusoidal"
    if model.gate is None and not model.student and "model.pooling" in typed:
        # A gate, which reweighs the linear model's evidence, has no pooling. Typing a pooling
        # therefore turns the gate off.
        values["model.gate"] = False
    return with_values(config, values)


def _absolute_tokenizer_name(name: str) -> str:
    """Return a tokenizer's path as an absolute path. Any other name, such as a hub id, is kept."""
    path = Path(name).expanduser()
    return str(path.resolve()) if name and name != "trained" and path.exists() else name
