"""This module composes a user's overrides into checked jobs, before anything is written.

A *ladder* is a sweep in which each level, called a *rung*, adds overrides to the rung before it. A
ladder may also have a *baseline*, which is a separate model trained on the same data.
"""

import difflib
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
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
from omegaconf.errors import ConfigKeyError, OmegaConfBaseException

from sentilab.config import Config, flatten, typed_keys
from sentilab.config.schema import OPTIONS, LadderConfig
from sentilab.errors import UserError
from sentilab.launch.finalise import finalise_config
from sentilab.launch.overrides import is_logger_override, literal, quote_override
from sentilab.launch.parent.choice import overrides_implied_by_parent
from sentilab.launch.request import (
    COMMAND_SECTIONS,
    GROUPS,
    RANGE_PREFIX,
    CommandSettings,
    Request,
    starts_several_runs,
)
from sentilab.launch.stored_config import StoredConfig
from sentilab.readers.read_cache import reuse_reads
from sentilab.runs.job import BASELINE, Job
from sentilab.tracking import LoggerConfig
from sentilab.utils import extras

CONF = "sentilab.conf"
# The files of these config groups can set any key.
WHOLE_CONFIG_GROUPS = "experiment", "recipe", "sweep", "cluster"
MAX_JOBS = 1000  # This is also SLURM's default limit on the size of a job array.
TYPO_SIMILARITY = 0.8  # A name this similar to a key is taken for a typo of that key.
# Other libraries have these names for our keys.
SYNONYMS = {
    **dict.fromkeys(["hidden_size", "n_embd", "dim", "embed_dim"], "model.d_model"),
    **dict.fromkeys(["num_attention_heads", "n_head", "nhead", "heads"], "model.num_heads"),
    **dict.fromkeys(["num_hidden_layers", "n_layer", "layers"], "model.num_layers"),
    **dict.fromkeys(["intermediate_size", "dim_feedforward"], "model.d_ff"),
    **dict.fromkeys(["max_epochs", "num_train_epochs", "num_epochs"], "trainer.epochs"),
    "learning_rate": "trainer.lr",
}
# A ladder's baseline takes the first rung's overrides, except those with these prefixes.
MODEL_PREFIXES = "recipe", "model", "trainer", "steps", "task", "init_", "seed"


ConfigStore.instance().store(name="schema", node=Request)


@dataclass
class LaunchPlan(CommandSettings):
    """This class holds the jobs that one `train` command asks for, and the command's settings."""

    jobs: list[Job]
    overrides: list[str]  # These are quoted for Hydra, and include the hydra.* keys.
    is_sweep: bool


@reuse_reads()
def plan(
    words: Sequence[str],
    multirun: bool = False,
    config_dir: Path | None = None,
    config_file: Path | None = None,
) -> LaunchPlan:
    """Return the checked jobs that a user's overrides ask for.

    `multirun` asks for a sweep. `config_dir` is a folder of the user's own config files.
    `config_file` is a stored config to start from.
    """
    flags, stored = [], None
    if config_file:
        file, implied = config_file.expanduser().absolute(), []
        stored = _read_stored_config(file, words)
        flags += ["--config-path", str(file.parent), "--config-name", file.stem]
    else:
        implied = overrides_implied_by_parent(dict(word.partition("=")[::2] for word in words))
    if config_dir:
        implied.append(search_path_override(config_dir.expanduser(), words))
        flags += ["--config-dir", str(config_dir.expanduser().absolute())]
    as_run = [quote_override(word, sweeping=False) for word in words] + implied
    as_sweep = [quote_override(word, sweeping=True) for word in words] + implied

    with use_hydra():
        first = first_combination(as_sweep)
        _refuse_swept_logger(as_sweep, first)
        composed = _compose(first)
        sections = {name: _section(composed, name) for name in COMMAND_SECTIONS}
        ladder: LadderConfig = sections["ladder"]
        if not (multirun or composed.hydra.mode == RunMode.MULTIRUN or ladder.rungs):
            composed = composed if first == as_run else _compose(as_run)
            job = replace(_job(composed, None, stored), flags=flags)
            return LaunchPlan([job], as_run, False, **sections)

        # As in Hydra's sweeper, a preset's keys come first, so the command line overrides them.
        preset = [f"{key}={value}" for key, value in (composed.hydra.sweeper.params or {}).items()]
        grids = build_grids(ladder, preset, as_sweep)
        parsed = [OverridesParser.create().parse_overrides(grid.overrides) for grid in grids]
        if sum(map(_job_count, parsed)) > MAX_JOBS:
            raise UserError(
                f"A sweep has at most {MAX_JOBS:,} jobs. Try fewer values, or split it."
            )
        jobs: list[Job] = []
        for grid, axes in zip(grids, parsed, strict=True):
            (combinations,) = BasicSweeper.split_arguments(axes, None)
            for overrides in combinations:
                job = _job(_compose(overrides), len(jobs), stored)
                jobs.append(replace(job, rung=grid.rung, flags=flags))
        return LaunchPlan(jobs, as_sweep, True, **sections)


def compose_logger(words: Sequence[str]) -> LoggerConfig:
    """Return the logger that the overrides ask for, ignoring all other overrides."""
    typed = [quote_override(word, sweeping=False) for word in words if is_logger_override(word)]
    if not typed:
        return LoggerConfig()
    with use_hydra():
        _refuse_swept_logger(typed, first_combination(typed))
        return _section(_compose(typed), "logger")


def _refuse_swept_logger(overrides: list[str], first: list[str]) -> None:
    """Raise UserError if a logger's key has several values. `first` has each key's first value."""
    for word, single in zip(overrides, first, strict=True):
        if is_logger_override(word) and word != single:
            raise UserError(f"{word} has several values, but a command has one logger. Choose one.")


def _section(composed: DictConfig, name: str) -> Any:
    """Return one section of a composed config, as an instance of its dataclass."""
    return OmegaConf.to_object(composed[name])


def _read_stored_config(file: Path, words: Sequence[str]) -> StoredConfig:
    """Read the config file that --config-path names.

    The file has every setting of one run. If the overrides in `words` ask for several runs, or
    choose a config group such as the recipe, this raises UserError.
    """
    groups = set(GROUPS) - {"cluster", "logger"}
    if refused := sorted(k for k in typed_keys(words) if k in groups or starts_several_runs(k)):
        raise UserError(
            f"{refused[0]} does not go with --config-path, whose file has every setting. "
            "Change single keys instead, as in trainer.lr=1e-3."
        )
    with explain_errors():
        return StoredConfig.read(file)


def config_for(*words: str) -> Config:
    """Return the config of the first job that the overrides ask for."""
    return plan(words).jobs[0].config


def _compose(overrides: list[str]) -> DictConfig:
    return hydra.compose("config", overrides, return_hydra_config=True)


def _job(composed: DictConfig, number: int | None, stored: StoredConfig | None) -> Job:
    """Turn a composed config into a checked job.

    `number` is the job's position in a sweep, or None for a single run. If there is a `stored`
    config, the typed keys are applied on top of it.
    """
    settings = composed.hydra
    settings.job.num, settings.job.id = number or 0, str(number or 0)
    HydraConfig.instance().set_config(composed)  # This lets a value refer to ${hydra:...}.
    overrides = cast(list[str], OmegaConf.to_container(settings.overrides.task, resolve=False))
    # The logger is no part of a run, so it reaches neither a result nor a comparison.
    overrides = [word for word in overrides if not is_logger_override(word)]
    chosen = settings.runtime.choices
    choices = {group: chosen[group] for group in ("experiment", "recipe") if chosen.get(group)}
    # A sweep that is given only hydra.run.dir goes there, as its user would expect.
    folder = settings.run.dir if number is None else settings.sweep.dir or settings.run.dir
    subfolder = "" if number is None else str(settings.sweep.subdir)
    launcher = "" if number is None else settings.launcher._target_

    with open_dict(composed):
        del composed["hydra"]
        composed.ladder = LadderConfig()  # The ladder has already been expanded into jobs.
    # Hydra accepts any key that is written as +key=value, so unknown keys are caught here.
    for key in sorted(_dotted_keys(composed) - flatten(Request()).keys()):
        if not key.startswith((RANGE_PREFIX, f"{OPTIONS}.")):
            raise UserError(unknown_setting_message(key))
    request, typed = vars(OmegaConf.to_object(composed)), typed_keys(overrides)
    for name in COMMAND_SECTIONS:
        del request[name]
    if stored:
        config = finalise_config(stored.with_typed(Config(**request), typed), typed, stored.keys)
        choices = stored.choices
    else:
        config = finalise_config(Config(**request), typed)
    return Job(config, overrides, choices, Path(folder) if folder else None, subfolder, launcher)


def group_options(group: str) -> list[str]:
    """Return the sorted names of a config group's built-in options, such as the recipes."""
    names = (entry.name for entry in (files(CONF) / group).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def search_path_override(config_dir: Path, words: Sequence[str] = ()) -> str:
    """Check the user's config folder, and return the override that makes Hydra search it."""
    if not config_dir.is_dir():
        raise UserError(f"--config-dir {config_dir} is not a folder.")
    for group in GROUPS:
        for option in group_options(group):
            if (file := config_dir / group / f"{option}.yaml").exists():
                raise UserError(f"{file} would lose to the built-in {group}={option}. Rename it.")
    for group, _, options in (word.lstrip("+").partition("=") for word in words):
        for file in (config_dir / group / f"{option}.yaml" for option in options.split(",")):
            if group in WHOLE_CONFIG_GROUPS and file.is_file():
                _require_global_package(file)
    return f"hydra.searchpath=[{literal(f'file://{config_dir.absolute()}')}]"


def _require_global_package(file: Path) -> None:
    """Raise UserError if a user's config file has no "# @package" line.

    Without that line, Hydra would nest the file's settings under the name of its config group.
    """
    if not re.search(rb"#\s*@package\s", file.read_bytes()):
        raise UserError(f"{file} must begin with this line:\n# @package _global_")


def _dotted_keys(node: DictConfig) -> set[str]:
    """Return the dotted key of every value in a nested config."""
    keys = set()
    for name, value in node.items():
        inner = _dotted_keys(value) if isinstance(value, DictConfig) else None
        keys |= {str(name)} if inner is None else {f"{name!s}.{key}" for key in inner}
    return keys


def first_combination(overrides: list[str]) -> list[str]:
    """Return the overrides with each swept key set to its first value."""
    with explain_errors():
        parsed = OverridesParser.create().parse_overrides(overrides)
        return [
            f"{override.get_key_element()}={_swept_values(override)[0]}"
            if override.is_sweep_override()
            else word
            for override, word in zip(parsed, overrides, strict=True)
        ]


def _swept_values(axis: Override) -> list[str]:
    """Return the values of a swept key, stopping after MAX_JOBS + 1 since a range can be huge."""
    values = axis.sweep_string_iterator() if axis.is_discrete_sweep() else ()
    if not (first := list(islice(values, MAX_JOBS + 1))):
        raise UserError(f"{axis.input_line} lists no values. Write them as in 1,2,3 or range(1,4).")
    return first


def _job_count(parsed: list[Override]) -> int:
    """Return how many jobs the overrides ask for. Only the last override of each key counts."""
    last = {axis.get_key_element(): axis for axis in parsed}
    return math.prod(len(_swept_values(axis)) for axis in last.values() if axis.is_sweep_override())


@contextmanager
def use_hydra() -> Iterator[Any]:
    """Yield a Hydra instance that reads sentilab's configs.

    Hydra's state is global, and the calling program may use Hydra too, so that state is restored
    afterwards.
    """
    holder, current = GlobalHydra.instance(), HydraConfig.instance()
    saved = holder.hydra, current.cfg, JobRuntime.instance().conf.copy(), hydra.version.getbase()
    holder.clear()
    try:
        with explain_errors(), hydra.initialize_config_module(CONF, version_base="1.3"):
            yield GlobalHydra.instance().hydra
    finally:
        GlobalHydra.instance().hydra, current.cfg, JobRuntime.instance().conf, base = saved
        hydra.version.VersionBase.instance().version_base = base


@contextmanager
def explain_errors() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's errors within the block into a short UserError."""
    try:
        yield
    except MissingConfigException as error:
        if "submitit" in str(error.missing_cfg_file):
            extras.require("slurm")
        options = f" Choose from: {', '.join(error.options)}." if error.options else ""
        raise UserError(f"There is no config {error.missing_cfg_file!r}.{options}") from error
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_explain(error)) from error


def unknown_setting_message(key: str) -> str:
    """Return the error message for an unknown key, suggesting a similar key if there is one."""
    known, name = [*flatten(Request()), *GROUPS, "resume"], key.rpartition(".")[2]
    by_name = {other: other.rpartition(".")[2] for other in known}
    in_section = [other for other in known if other.rpartition(".")[0] == key.rpartition(".")[0]]
    spelled_alike = difflib.get_close_matches(
        name, [by_name[other] for other in in_section], 1, TYPO_SIMILARITY
    )
    close = [SYNONYMS[name]] if name in SYNONYMS else []
    close += [other for other in known if other.endswith(f".{key}")]
    close += [other for other in in_section if by_name[other] in spelled_alike]
    close += [other for other in known if by_name[other] == name]
    hint = f"Did you mean {close[0]}?" if close else "`train --cfg job` lists them all."
    return f"There is no setting {key}. {hint}"


def _explain(error: Exception) -> str:
    """Return a one-line message for an error from Hydra or OmegaConf."""
    message = str(error).strip()
    if unknown := re.match(r"Could not override '([^']+)'", message):
        return unknown_setting_message(unknown[1])
    if message.startswith("Ambiguous value"):
        return f"{message.splitlines()[0]}. To sweep over several values, add -m."
    if isinstance(error, ConfigKeyError) and error.full_key:
        return unknown_setting_message(error.full_key)
    lines = [str(cause or "").strip().split("\n") for cause in (error, error.__cause__)]
    # A first line that ends at a colon has its reason on the next line.
    starts = (" ".join(part[:2]) if part[0].endswith(":") else part[0] for part in lines)
    return ": ".join(filter(None, starts))


@dataclass
class Grid:
    """A Grid holds overrides, and each combination of their values becomes a job.

    If a key appears twice, its last override wins. `rung` is the name of a ladder's rung, or empty.
    """

    overrides: list[str]
    rung: str = ""


def build_grids(ladder: LadderConfig, preset: list[str], typed: list[str]) -> list[Grid]:
    """Return one grid for an ordinary sweep, or one for each rung and baseline of a ladder.

    `preset` holds the overrides from a sweep's config file. `typed` holds the user's overrides,
    which apply to every rung.
    """
    if not ladder.rungs:
        return [Grid([*preset, *typed])]
    grids, cumulative = [], list(preset)
    for name, change in ladder.rungs.items():
        if name == BASELINE:
            raise UserError(f"A rung cannot be called {BASELINE}. Use ladder.baseline for that.")
        if not isinstance(change, list) or not all(isinstance(word, str) for word in change):
            raise UserError(
                f"The rung {name!r} must be a list of overrides, as in [model.norm=pre]."
            )
        cumulative += [quote_override(word, sweeping=True) for word in change]
        grids.append(Grid([*cumulative, *typed], str(name)))
    if ladder.baseline:
        shared = [word for word in grids[0].overrides if not _is_model_override(word)]
        baseline = [quote_override(word, sweeping=True) for word in ladder.baseline]
        grids.append(Grid([*shared, *baseline], BASELINE))
    return grids


def _is_model_override(word: str) -> bool:
    return word.lstrip("+~").startswith(MODEL_PREFIXES)
