"""This module lists what the `train` command accepts beyond the config of a single run."""

from dataclasses import dataclass, field, fields

from sentilab.config import Config
from sentilab.config.schema import LadderConfig, SearchConfig
from sentilab.tracking import LoggerConfig

GROUPS = (
    "experiment", "recipe", "data", "tokenizer", "model", "trainer", "search", "sweep", "cluster",
    "logger",
)  # fmt: skip
# A key with this prefix takes a range of values in place of one value.
RANGE_PREFIX = "search.space."


@dataclass(kw_only=True)
class CommandSettings:
    """This class holds the settings that apply to a whole `train` command, and not to one run."""

    search: SearchConfig = field(default_factory=SearchConfig)
    ladder: LadderConfig = field(default_factory=LadderConfig)
    logger: LoggerConfig = field(default_factory=LoggerConfig)


COMMAND_SECTIONS = [section.name for section in fields(CommandSettings)]


@dataclass
class Request(CommandSettings, Config):
    """A Request holds all settings of `train`: those of a run, and those of the command."""


def starts_several_runs(key: str) -> bool:
    """Return whether a key that the user gave is `sweep` or `search`, or lies under either."""
    return key.partition(".")[0] in ("sweep", "search")
