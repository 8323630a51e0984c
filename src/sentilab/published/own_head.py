"""This module gives a fine-tuned encoder the classification head of its published family.

With that head, the model can be exported as an ordinary classifier of the transformers library.
"""

from collections.abc import Collection

from sentilab.config import Config, with_values
from sentilab.config.schema import LANGUAGE_TASKS
from sentilab.published.source import PublishedModel

HEAD_KEYS = "model.pooling", "model.head"


def with_own_head(config: Config, source: PublishedModel, typed: Collection[str]) -> Config:
    """Return the config with the pooling and head of the family that `source` belongs to.

    The config is unchanged if the user typed either setting, or if `source` has a head or a
    sentence-transformers pooling. It is also unchanged for a language model and for an ensemble.
    """
    is_chosen = any(key in typed for key in HEAD_KEYS) or source.labels or source.sentence.pooling
    if is_chosen or config.model.kind != "transformer" or config.task in LANGUAGE_TASKS:
        return config
    # ModernBERT's family has two poolings, and its config.json names one of them.
    settings = source.family.read(source.config_json) | source.family.classifier
    own = {f"model.{key}": value for key, value in settings.items()}
    return with_values(config, {key: own[key] for key in HEAD_KEYS if key in own})
