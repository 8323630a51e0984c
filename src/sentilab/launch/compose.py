"""From overrides to checked jobs, before anything is written."""

import difflib
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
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
from sentilab.config.checks import check_search
from sentilab.config.schema import OPTIONS, LadderConfig, SearchConfig
from sentilab.errors import UserError
from sentilab.launch.overrides import GROUPS, SPACE, for_hydra, literal
from sentilab.launch.settling import settled
from sentilab.launch.starting_point import implied_by_parent
from sentilab.launch.stored_config import StoredConfig
from sentilab.launch.task_choice import Forms
from sentilab.runs.job import BASELINE, Job
from sentilab.utils import extras

CONF = "sentilab.conf"
WHOLE_CONFIG_GROUPS = "experiment", "recipe", "sweep", "cluster"  # Their files can set any key.
MAX_JOBS = 1000  # as a SLURM job array by default
CLOSE = 0.8  # Two names that are at least this similar are taken for a typing mistake.
# Other libraries have these names for our keys.
SYNONYMS = {
    **dict.fromkeys(["hidden_size", "n_embd", "dim", "embed_dim"], "model.d_model"),
    **dict.fromkeys(["num_attention_heads", "n_head", "nhead", "heads"], "model.num_heads"),
    **dict.fromkeys(["num_hidden_layers", "n_layer", "layers"], "model.num_layers"),
    **dict.fromkeys(["intermediate_size", "dim_feedforward"], "model.d_ff"),
    **dict.fromkeys(["max_epochs", "num_train_epochs", "num_epochs"], "trainer.epochs"),
    "learning_rate": "trainer.lr",
}
# The baseline shares the ladder's data, and none of these.
OF_THE_MODEL = "recipe", "model", "trainer", "steps", "task", "init_", "seed"


@dataclass
class Request(Config):
    """All that `train` takes."""

    search: SearchConfig = field(default_factory=SearchConfig)
    ladder: LadderConfig = field(default_factory=LadderConfig)


ConfigStore.instance().store(name="schema", node=Request)


@dataclass
class Plan:
    jobs: list[Job]
    overrides: list[str]  # as Hydra takes them, its own included
    is_sweep: bool


def plan(
    words: Sequence[str],
    multirun: bool = False,
    config_dir: Path | None = None,
    config_file: Path | None = None,
) -> Plan:
    """Return the checked jobs that a user's words ask for.

    `config_dir` holds options of the user's own. `config_file` is a stored config to start from.
    """
    flags, stored = [], None
    if config_file:
        file, implied = config_file.expanduser().absolute(), []
        stored = _read_stored(file, words)
        flags += ["--config-path", str(file.parent), "--config-name", file.stem]
    else:
        implied = implied_by_parent(dict(word.partition("=")[::2] for word in words))
    if config_dir:
        implied.append(search_path_override(config_dir.expanduser(), words))
        flags += ["--config-dir", str(config_dir.expanduser().absolute())]
    as_run = [for_hydra(word, sweeping=False) for word in words] + implied
    as_sweep = [for_hydra(word, sweeping=True) for word in words] + implied

    with composing():
        first = first_combination(as_sweep)
        composed = _compose(first)
        ladder = cast(LadderConfig, OmegaConf.to_object(composed.ladder))
        if not (multirun or composed.hydra.mode == RunMode.MULTIRUN or ladder.rungs):
            composed = composed if first == as_run else _compose(as_run)
            return Plan(
                [replace(_job(composed, None, {}, stored), flags=flags)], as_run, is_sweep=False
            )

        # As Hydra's sweeper orders them: a preset's keys first, and the command line wins.
        preset = [f"{key}={value}" for key, value in (composed.hydra.sweeper.params or {}).items()]
        grids = grids_of(ladder, preset, as_sweep)
        parsed = [OverridesParser.create().parse_overrides(grid.overrides) for grid in grids]
        if sum(map(_job_count, parsed)) > MAX_JOBS:
            raise UserError(
                f"A sweep has at most {MAX_JOBS:,} jobs. Try fewer values, or split it."
            )
        jobs: list[Job] = []
        forms: Forms = {}
        for grid, axes in zip(grids, parsed, strict=True):
            (combinations,) = BasicSweeper.split_arguments(axes, None)
            for overrides in combinations:
                job = _job(_compose(overrides), len(jobs), forms, stored)
                jobs.append(replace(job, rung=grid.rung, flags=flags))
        return Plan(jobs, as_sweep, is_sweep=True)


def _read_stored(file: Path, words: Sequence[str]) -> StoredConfig:
    groups = set(GROUPS) - {"cluster"}
    if refused := sorted(k for k in typed_keys(words) if k in groups or k.startswith("search.")):
        raise UserError(
            f"{refused[0]} does not go with --config-path, whose file has every setting. "
            "Change single keys instead, as in trainer.lr=1e-3."
        )
    with explaining_errors():
        return StoredConfig.read(file)


def config_for(*words: str) -> Config:
    """That of the first job."""
    return plan(words).jobs[0].config


def _compose(overrides: list[str]) -> DictConfig:
    return hydra.compose("config", overrides, return_hydra_config=True)


def _job(
    composed: DictConfig, number: int | None, forms: Forms, stored: StoredConfig | None
) -> Job:
    """Turn a composed config into a checked job. `number` is the job's place in a sweep."""
    settings = composed.hydra
    settings.job.num, settings.job.id = number or 0, str(number or 0)
    HydraConfig.instance().set_config(composed)  # for ${hydra:...} in a value
    overrides = cast(list[str], OmegaConf.to_container(settings.overrides.task, resolve=False))
    chosen = settings.runtime.choices
    choices = {group: chosen[group] for group in ("experiment", "recipe") if chosen.get(group)}
    # A sweep that is given only hydra.run.dir goes there, as its user would expect.
    folder = settings.run.dir if number is None else settings.sweep.dir or settings.run.dir
    subfolder = "" if number is None else str(settings.sweep.subdir)
    launcher = "" if number is None else settings.launcher._target_

    with open_dict(composed):
        del composed["hydra"]
        composed.ladder = LadderConfig()  # it has made the jobs, and is no part of them
    for key in sorted(_keys(composed) - flatten(Request()).keys()):  # +key=value gets past Hydra
        if not key.startswith((SPACE, f"{OPTIONS}.")):
            raise UserError(no_such_setting(key))
    request, typed = vars(OmegaConf.to_object(composed)), typed_keys(overrides)
    del request["ladder"]
    check_search(search := request.pop("search"))
    if not search.is_on and any(key.startswith(SPACE) for key in typed):
        raise UserError("search.space is for a search. Add search.trials=20 or search.minutes=10.")
    if stored:
        config = settled(stored.with_typed(Config(**request), typed), typed, forms, stored.keys)
        choices = stored.choices
    else:
        config = settled(Config(**request), typed, forms)
    return Job(
        config, overrides, choices, Path(folder) if folder else None, subfolder, launcher, search
    )


def group_options(group: str) -> list[str]:
    names = (entry.name for entry in (files(CONF) / group).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def search_path_override(config_dir: Path, words: Sequence[str] = ()) -> str:
    """Return the override that adds the user's folder of configs, once that has been checked."""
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
    """Refuse a file whose settings Hydra would place under the name of its group."""
    if not re.search(rb"#\s*@package\s", file.read_bytes()):
        raise UserError(f"{file} must begin with this line:\n# @package _global_")


def _keys(node: DictConfig) -> set[str]:
    keys = set()
    for name, value in node.items():
        inner = _keys(value) if isinstance(value, DictConfig) else None
        keys |= {str(name)} if inner is None else {f"{name!s}.{key}" for key in inner}
    return keys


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


def _job_count(parsed: list[Override]) -> int:
    last = {one.get_key_element(): one for one in parsed}
    return math.prod(len(_values(one)) for one in last.values() if one.is_sweep_override())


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
    """Return the message for an unknown key. It suggests another key only if that is close."""
    known, name = [*flatten(Request()), *GROUPS, "resume"], key.rpartition(".")[2]
    by_name = {one: one.rpartition(".")[2] for one in known}
    in_section = [one for one in known if one.rpartition(".")[0] == key.rpartition(".")[0]]
    spelled_alike = difflib.get_close_matches(name, [by_name[one] for one in in_section], 1, CLOSE)
    close = [SYNONYMS[name]] if name in SYNONYMS else []
    close += [one for one in known if one.endswith(f".{key}")]
    close += [one for one in in_section if by_name[one] in spelled_alike]
    close += [one for one in known if by_name[one] == name]
    hint = f"Did you mean {close[0]}?" if close else "`train --cfg job` lists them all."
    return f"There is no setting {key}. {hint}"


def _explain(error: Exception) -> str:
    message = str(error).strip()
    if unknown := re.match(r"Could not override '([^']+)'", message):
        return no_such_setting(unknown[1])
    if message.startswith("Ambiguous value"):
        return f"{message.splitlines()[0]}. To sweep over several values, add -m."
    if isinstance(error, ConfigKeyError) and error.full_key:
        return no_such_setting(error.full_key)
    lines = [str(cause or "").strip().split("\n") for cause in (error, error.__cause__)]
    # A first line that ends at a colon has its reason on the next line.
    starts = (" ".join(one[:2]) if one[0].endswith(":") else one[0] for one in lines)
    return ": ".join(filter(None, starts))


@dataclass
class Grid:
    """Overrides whose every combination is a job. The last for each key wins."""

    overrides: list[str]
    rung: str = ""


def grids_of(ladder: LadderConfig, preset: list[str], typed: list[str]) -> list[Grid]:
    """An ordinary sweep is one grid. What the user has typed holds on every rung."""
    if not ladder.rungs:
        return [Grid([*preset, *typed])]
    grids, climbed = [], list(preset)
    for name, change in ladder.rungs.items():
        if name == BASELINE:
            raise UserError(f"A rung cannot be called {BASELINE}. Use ladder.baseline for that.")
        if not isinstance(change, list) or not all(isinstance(word, str) for word in change):
            raise UserError(
                f"The rung {name!r} must be a list of overrides, as in [model.norm=pre]."
            )
        climbed += [for_hydra(word, sweeping=True) for word in change]
        grids.append(Grid([*climbed, *typed], str(name)))
    if ladder.baseline:
        shared = [word for word in grids[0].overrides if not _is_of_the_model(word)]
        own = [for_hydra(word, sweeping=True) for word in ladder.baseline]
        grids.append(Grid([*shared, *own], BASELINE))
    return grids


def _is_of_the_model(word: str) -> bool:
    return word.lstrip("+~").startswith(OF_THE_MODEL)
