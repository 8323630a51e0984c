"""This module writes and reads .hydra/config.yaml, from which `train` can repeat a run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf

from sentilab.config import Config, flatten, with_values
from sentilab.config.keys import value_of
from sentilab.config.schema import OPTIONS
from sentilab.custom.permission import require_permission_to_resume
from sentilab.errors import UserError
from sentilab.launch.overrides import escape_interpolation
from sentilab.launch.request import COMMAND_SECTIONS
from sentilab.runs.folder import RunFolder
from sentilab.runs.portable_paths import PATH_KEYS
from sentilab.utils.files import write_atomically


def write_stored_config(run: RunFolder, config: Config, overrides: list[str]) -> None:
    """Write a run's config and the overrides that it came from, where Hydra programs keep them."""
    files = {"config.yaml": _escape_strings(asdict(config)), "overrides.yaml": overrides}
    for name, content in files.items():
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        write_atomically(run.stored_config.with_name(name), text)


def _escape_strings(value: Any) -> Any:
    """Return the value with each ${ escaped in its strings, however deeply they are nested."""
    if isinstance(value, dict):
        return {key: _escape_strings(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_escape_strings(inner) for inner in value]
    return escape_interpolation(value) if isinstance(value, str) else value


@dataclass
class StoredConfig:
    """A StoredConfig is a config read from a file, which replaces the recipe and the experiment."""

    config: Config
    keys: set[str]  # The file states these keys.
    choices: dict[str, str]  # These are the recipe and the experiment of the run that stored it.

    @classmethod
    def read(cls, file: Path) -> "StoredConfig":
        """Read a config file. Keys that it lacks come from its run, or else from the schema."""
        values = _load_settings(file)
        run = RunFolder(file.parent.parent)
        result = run.read_result() if file == run.stored_config and run.result.exists() else None
        # Only Hydra's own file has these sections, and its paths were not yet made absolute.
        if result and any(name in values for name in COMMAND_SECTIONS):
            values = OmegaConf.create(_escape_strings(asdict(result.config)))
        start = OmegaConf.create(_escape_strings(asdict(result.config))) if result else {}
        merged = OmegaConf.merge(OmegaConf.structured(Config), start, values)
        config = cast(Config, OmegaConf.to_object(merged))
        if result:  # The project may have been moved since the file was written.
            gone = (key for key in PATH_KEYS if _has_missing_path(value_of(config, key)))
            config = with_values(config, {key: value_of(result.config, key) for key in gone})
        require_permission_to_resume(config, file)
        stated = {key for key in flatten(config) if _has_key(values, key)}
        return cls(config, stated, result.choices if result else {})

    def with_typed(self, composed: Config, typed: set[str]) -> Config:
        """Return the stored config with the user's overrides applied.

        `typed` holds the keys that the user set, and `composed` supplies their values.
        """
        values = {key: value_of(composed, key) for key in typed & flatten(composed).keys()}
        values = {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}
        values[OPTIONS] = self.config.model.options | composed.model.options
        return with_values(self.config, values)


def _load_settings(file: Path) -> DictConfig:
    """Load a YAML file of plain settings, or raise UserError if the file is anything else."""
    if not file.is_file():
        raise UserError(
            f"{file} does not exist. To repeat a run, use: "
            "train --config-path RUN/.hydra --config-name config"
        )
    try:
        values = OmegaConf.load(file)
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise UserError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, DictConfig) or "defaults" in values:
        raise UserError(
            f"--config-path takes a file of plain settings, and {file} is not one. To build on "
            "our configs, save it as DIR/experiment/NAME.yaml, and use: "
            "train --config-dir DIR experiment=NAME"
        )
    return values


def _has_missing_path(paths: Any) -> bool:
    """Return whether a path, or any path in a list, is absolute and does not exist."""
    names = paths if isinstance(paths, list | tuple) else [paths] if paths else []
    return any(path.is_absolute() and not path.exists() for path in map(Path, names))


def _has_key(values: Any, key: str) -> bool:
    """Return whether a nested mapping has the dotted key."""
    section, _, rest = key.partition(".")
    is_there = isinstance(values, Mapping) and section in values
    return is_there and (not rest or _has_key(values[section], rest))
