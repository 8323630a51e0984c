"""The schema and every check on it."""

from sentilab.config.checks import check, check_processes
from sentilab.config.inheritance import inherited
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
    flatten,
    from_dict,
    with_typed_rates,
    with_values,
)
from sentilab.config.unused import unused_settings

__all__ = [
    "DEVICES", "Config", "DataConfig", "FileOptions", "LsaConfig", "ModelConfig", "Paths",
    "Sampling",
    "StageConfig", "StepsConfig", "TokenizerConfig", "TrainerConfig", "check", "check_processes",
    "flatten", "from_dict", "inherited", "unused_settings",
    "with_typed_rates", "with_values",
]  # fmt: skip
