"""From overrides to checked jobs, before Hydra writes anything."""

import copy
import difflib
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any, cast

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from sentilab.config import (
    Config,
    DataConfig,
    TokenizerConfig,
    check,
    flatten,
    with_typed_rates,
)
from sentilab.config.checks import check_search
from sentilab.config.schema import OPTIONS, SearchConfig, with_typed_blocks
from sentilab.data.paths import anchored
from sentilab.errors import UserError
from sentilab.launch.overrides import SPACE, for_hydra, literal
from sentilab.launch.starting_point import implied_by_parent, with_parent
from sentilab.runs.result import typed_keys
from sentilab.utils import extras

CONF = "sentilab.conf"
GROUPS = (
    "experiment", "recipe", "data", "tokenizer", "model", "trainer", "search", "sweep", "cluster",
)  # fmt: skip
MAX_JOBS = 1000  # as a SLURM job array by default


@dataclass
class Request(Config):
    """All that `train` takes."""

    search: SearchConfig = field(default_factory=SearchConfig)


ConfigStore.instance().store(name="schema", node=Request)


@dataclass
class Job:
    config: Config
    choices: dict[str, str]  # experiment and recipe
    folder: Path | None  # None: pick a new one
    subfolder: str  # within a sweep's folder
    launcher: str = ""  # its class; empty outside a sweep
    overrides: list[str] = field(default_factory=list)
    search: SearchConfig = field(default_factory=SearchConfig)


def group_options(group: str) -> list[str]:
    names = (entry.name for entry in (files(CONF) / group).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def search_path_override(config_dir: Path) -> str:
    if not config_dir.is_dir():
        raise UserError(f"--config-dir {config_dir} is not a folder.")
    for group in GROUPS:
        for option in group_options(group):
            if (file := config_dir / group / f"{option}.yaml").exists():
                raise UserError(f"{file} would lose to the built-in {group}={option}. Rename it.")
    return f"hydra.searchpath=[{literal(f'file://{config_dir.absolute()}')}]"


def to_config(composed: DictConfig, overrides: Sequence[str] = ()) -> Config:
    """The checked dataclasses, with paths that mean the same from any folder."""
    request = vars(OmegaConf.to_object(composed))
    config = Config(**{item.name: request[item.name] for item in fields(Config)})
    for key in sorted(_keys(composed) - flatten(Request()).keys()):  # +key=value gets past Hydra
        if not key.startswith((SPACE, f"{OPTIONS}.")):
            raise UserError(no_such_setting(key))
    config.tokenizer.name = _anchored(config.tokenizer.name)
    typed = typed_keys(overrides)
    config = with_typed_blocks(with_typed_rates(config, typed), typed)
    if config.init_from is not None:
        config = with_parent(config, typed)
    check(config)
    if config.data.path is None and config.data.source == "imdb":
        config.data.path = imdb_path()
    config.data = anchored(config.data)
    named = "tokenizer.name" in typed or config.tokenizer.name != TokenizerConfig.name
    config.tokenizer.auto &= not named and not _on_imdb(config.data)
    return config


def _on_imdb(data: DataConfig) -> bool:
    if data.path is None or isinstance(data.path, list) or Path(data.path).is_file():
        return data.path is None and data.source == "imdb"
    from sentilab.data.imdb import is_imdb

    return is_imdb(data.path)


def _keys(node: DictConfig) -> set[str]:
    keys = set()
    for name, value in node.items():
        inner = _keys(value) if isinstance(value, DictConfig) else None
        keys |= {str(name)} if inner is None else {f"{name!s}.{key}" for key in inner}
    return keys


def imdb_path() -> str | None:
    folder = os.environ.get("IMDB_PATH") or None
    if folder is not None:
        from sentilab.data.imdb import is_imdb_folder

        if not is_imdb_folder(Path(folder).expanduser()):
            raise UserError(
                f"IMDB_PATH={folder} does not hold IMDB. It needs the hub's plain_text/*.parquet "
                "files, or an unpacked aclImdb folder."
            )
    return folder


def _anchored(name: str) -> str:
    """A path made absolute. What does not exist may be a hub id, and stays as it is."""
    path = Path(name).expanduser()
    return str(path.resolve()) if name and name != "trained" and path.exists() else name


def first_combination(overrides: list[str]) -> list[str]:
    with explaining_errors():
        parsed = OverridesParser.create().parse_overrides(overrides)
        return [
            f"{one.get_key_element()}={_values(one)[0]}" if one.is_sweep_override() else word
            for one, word in zip(parsed, overrides, strict=True)
        ]


def _values(axis: Override) -> list[str]:
    """Of a swept setting, up to one more than a sweep may have: a range can be endless."""
    values = axis.sweep_string_iterator() if axis.is_discrete_sweep() else ()
    if not (first := list(islice(values, MAX_JOBS + 1))):
        raise UserError(f"{axis.input_line} lists no values. Write them as in 1,2,3 or range(1,4).")
    return first


def _check_job_count(parsed: list[Override]) -> None:
    last = {one.get_key_element(): one for one in parsed}
    if math.prod(len(_values(one)) for one in last.values() if one.is_sweep_override()) > MAX_JOBS:
        raise UserError(f"A sweep has at most {MAX_JOBS:,} jobs. Try fewer values, or split it.")


@contextmanager
def composing() -> Iterator[Any]:
    """Hydra, on our configs. A program that calls us may have one of its own, which is put back."""
    holder, current = GlobalHydra.instance(), HydraConfig.instance()
    theirs = holder.hydra, current.cfg, JobRuntime.instance().conf.copy(), hydra.version.getbase()
    holder.clear()
    try:
        with explaining_errors(), hydra.initialize_config_module(CONF, version_base="1.3"):
            yield GlobalHydra.instance().hydra
    finally:
        GlobalHydra.instance().hydra, current.cfg, JobRuntime.instance().conf, base = theirs
        hydra.version.VersionBase.instance().version_base = base


def _hydra_settings(overrides: list[str]) -> DictConfig:
    return hydra.compose("config", first_combination(overrides), return_hydra_config=True).hydra


def asks_for_sweep(overrides: list[str]) -> bool:
    """Whether any config that they choose does, as the presets do."""
    with composing():
        return _hydra_settings(overrides).mode == RunMode.MULTIRUN


def interpreted(
    words: Sequence[str], multirun: bool = False, config_dir: Path | None = None
) -> tuple[list[str], bool]:
    """What a user typed, as overrides for Hydra, and whether it is a sweep."""
    implied = implied_by_parent(dict(word.partition("=")[::2] for word in words))
    if config_dir:
        implied.append(search_path_override(config_dir.expanduser()))
    as_run, as_sweep = (
        [for_hydra(w, several) for w in words] + implied for several in (False, True)
    )
    return (as_sweep, True) if multirun or asks_for_sweep(as_sweep) else (as_run, False)


def plan(overrides: list[str], sweeping: bool) -> list[Job]:
    with composing():
        if not sweeping:
            return [_job(overrides, None)]
        preset = _hydra_settings(overrides).sweeper.params or {}
        # As Hydra's sweeper orders them: a preset's keys first, and the command line wins.
        words = [*(f"{key}={value}" for key, value in preset.items()), *overrides]
        parsed = OverridesParser.create().parse_overrides(words)
        _check_job_count(parsed)
        (combinations,) = BasicSweeper.split_arguments(parsed, None)
        return [_job(combination, number) for number, combination in enumerate(combinations)]


def _job(overrides: list[str], number: int | None) -> Job:
    composed = hydra.compose("config", overrides, return_hydra_config=True)
    composed.hydra.job.num = number or 0
    composed.hydra.job.id = str(number or 0)
    HydraConfig.instance().set_config(composed)
    settings = composed.hydra
    folder = settings.run.dir if number is None else settings.sweep.dir
    own = copy.deepcopy(composed)
    with open_dict(own):
        del own["hydra"]
    config, search = to_config(own, overrides), cast(SearchConfig, OmegaConf.to_object(own.search))
    check_search(search)
    if not search.is_on and any(key.startswith(SPACE) for key in typed_keys(overrides)):
        raise UserError("search.space is for a search. Add search.trials=20 or search.minutes=10.")
    return Job(
        config,
        recorded_choices(settings),
        Path(folder) if folder else None,
        "" if number is None else str(settings.sweep.subdir),
        "" if number is None else settings.launcher._target_,
        recorded_overrides(settings),
        search,
    )


def recorded_overrides(settings: DictConfig) -> list[str]:
    return cast(list[str], OmegaConf.to_container(settings.overrides.task, resolve=False))


def recorded_choices(settings: DictConfig) -> dict[str, str]:
    choices = settings.runtime.choices
    return {group: choices[group] for group in ("experiment", "recipe") if choices.get(group)}


@contextmanager
def explaining_errors() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        if "submitit" in str(error.missing_cfg_file):
            extras.require("slurm")
        options = f" Choose from: {', '.join(error.options)}." if error.options else ""
        raise UserError(f"There is no config {error.missing_cfg_file!r}.{options}") from error
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_explain(error)) from error


def no_such_setting(key: str) -> str:
    known = [*flatten(Request()), *GROUPS, "resume"]
    close = [name for name in known if name.endswith(f".{key}")]
    close += difflib.get_close_matches(key, known, n=1)
    hint = f"Did you mean {close[0]}?" if close else "`train --cfg job` lists them all."
    return f"There is no setting {key}. {hint}"


def _explain(error: Exception) -> str:
    message = str(error).strip()
    if unknown := re.match(r"Could not override '([^']+)'", message):
        return no_such_setting(unknown[1])
    if message.startswith("Ambiguous value"):
        return f"{message.splitlines()[0]}. To sweep over several values, add -m."
    causes = [error, error.__cause__]
    return ": ".join(str(cause).strip().split("\n")[0] for cause in causes if str(cause or ""))
