"""This package defines every setting, and checks that a config's settings can work together."""

from sentilab.config.checks import check
from sentilab.config.keys import flatten, from_dict, keys_like, typed_keys, with_values
from sentilab.config.schema import (
    DEVICES,
    Config,
    DataConfig,
    FileOptions,
    LsaConfig,
    ModelConfig,
    Paths,
    Sampling,
    StageConfig,
    StepsConfig,
    TokenizerConfig,
    TrainerConfig,
)

__all__ = [
    "DEVICES",
    "Config",
    "DataConfig",
    "FileOptions",
    "LsaConfig",
    "ModelConfig",
    "Paths",
    "Sampling",
    "StageConfig",
    "StepsConfig",
    "TokenizerConfig",
    "TrainerConfig",
    "check",
    "flatten",
    "from_dict",
    "keys_like",
    "typed_keys",
    "with_values",
]
