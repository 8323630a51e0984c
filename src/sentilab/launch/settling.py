"""A composed config, made to fit the user's blocks, data and earlier model, and then checked."""

from collections.abc import Set
from pathlib import Path
from typing import Any

from sentilab.config import Config, DataConfig, check, with_values
from sentilab.config.schema import BERT
from sentilab.launch.starting_point import with_parent, with_parents_way_of_reading
from sentilab.launch.task_choice import Forms, with_task_of_file, with_task_settings
from sentilab.readers.paths import anchored


def settled(
    config: Config, typed: set[str], forms: Forms, stored: Set[str] = frozenset()
) -> Config:
    """Return the config as a job will use it: checked, with its task, parent and absolute paths.

    No rule changes a key that the user has `typed`, or that comes from a `stored` config.
    """
    config.tokenizer.name = _anchored(config.tokenizer.name)
    named = "tokenizer.name" in typed
    config, typed = with_typed_blocks(config, typed), typed | stored
    config = with_task_settings(config, typed)
    if config.data.path and not _on_imdb(config.data):
        if config.init_from is not None:
            config = with_parents_way_of_reading(config, typed)
        config = with_task_of_file(config, typed, forms)
    if config.init_from is not None:
        config = with_parent(config, typed)
    check(config)
    if config.data.path is None and config.data.source == "imdb":
        from sentilab.readers.imdb_copies import checked_imdb_path

        config.data.path = checked_imdb_path()
    config.data = anchored(config.data)
    named |= config.tokenizer.name != BERT  # A parent may have brought its own.
    config.tokenizer.auto &= not named and not _on_imdb(config.data)
    return config


def with_typed_blocks(config: Config, typed: set[str]) -> Config:
    """A recipe's defaults make room for a block that the user typed."""
    model, values = config.model, dict[str, Any]()
    if model.mixer == "hybrid" and "model.num_layers" not in typed:
        values["model.num_layers"] = max(2, model.num_layers)
    if model.scale_embeddings is None:
        values["model.scale_embeddings"] = model.positions == "sinusoidal"
    if model.gate is None and not model.student and "model.pooling" in typed:
        values["model.gate"] = False  # a gate has no pooling
    return with_values(config, values)


def _on_imdb(data: DataConfig) -> bool:
    if data.path is None or isinstance(data.path, list) or Path(data.path).is_file():
        return data.path is None and data.source == "imdb"
    from sentilab.readers.imdb_copies import is_imdb

    return is_imdb(data.path)


def _anchored(name: str) -> str:
    """A path made absolute. What does not exist may be a hub id, and stays as it is."""
    path = Path(name).expanduser()
    return str(path.resolve()) if name and name != "trained" and path.exists() else name
