"""The schema and every check on it."""

from sentilab.config.checks import check
from sentilab.config.schema import (
    DEVICES,
    Config,
    DataConfig,
    FileOptions,
    LsaConfig,
    ModelConfig,
    Sampling,
    StageConfig,
    StepsConfig,
    TokenizerConfig,
    TrainerConfig,
    flatten,
    from_dict,
)

__all__ = [
    "DEVICES", "Config", "DataConfig", "FileOptions", "LsaConfig", "ModelConfig", "Sampling",
    "StageConfig", "StepsConfig", "TokenizerConfig", "TrainerConfig", "check", "flatten",
    "from_dict",
]  # fmt: skip
