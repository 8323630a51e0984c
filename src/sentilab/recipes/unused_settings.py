"""This module finds the settings that have no effect on a run, and warns the user who typed one.

A setting is unused in three cases. The recipe may not read it. The conditions that the config
schema lists as its `needs` may not hold. Or it may have no effect on this data. That last case may
show only in training, when a stage records the setting as None.
"""

import logging
from dataclasses import fields

from sentilab.config import (
    Config,
    DataConfig,
    FileOptions,
    flatten,
    keys_like,
    typed_keys,
    with_values,
)
from sentilab.config.keys import unmet_needs
from sentilab.custom.ignored_settings import unused_block_settings
from sentilab.data.splits import Splits
from sentilab.data.vocabulary import TRAINED
from sentilab.readers.imdb_copies import is_imdb_data
from sentilab.recipes.registry import recipe_for
from sentilab.runs.job import Job
from sentilab.runs.result import Result
from sentilab.tasks import get_task

log = logging.getLogger(__name__)
READ_BY_EVERY_RUN = keys_like("model.kind", "trainer.device*", "trainer.threads", "trainer.metric")
READ_ONLY_BY_BLOCKS = keys_like(
    *("model.mixer", "model.attention*", "model.*_heads", "model.qk_norm", "model.window"),
    *("model.reach", "model.global_every", "model.*rotary_base", "model.state_size"),
    *("model.ffn*", "model.d_ff", "model.experts*", "trainer.load_balancing"),
    *("model.first_norm", "model.depth_aware", "model.gradient_checkpointing"),
)


def warn_before_training(job: Job, splits: Splits) -> None:
    """Warn of each typed setting that the config and the rows already show to be unused."""
    unused = unused_settings(job.config, splits)
    for key in sorted(typed_keys(job.overrides) & unused.keys()):
        log.warning("%s has no effect on this run: %s.", key, unused[key])


def warn_after_training(result: Result) -> None:
    """Warn of each typed setting that a stage of the recipe found no use for."""
    config, values = result.config, flatten(result.config)
    for key in sorted(typed_keys(result.overrides) & result.resolved.keys()):
        if result.resolved[key] is None and values.get(key):
            remedy = ""
            for switch, is_on in _switches(result).items():
                reads = [
                    key in recipe_for(config).reads(with_values(config, {switch: value}))
                    for value in (is_on, not is_on)
                ]
                if is_on and reads == [False, True]:
                    remedy = f" It has an effect with {switch}=false."
            log.warning("%s had no effect on this data.%s", key, remedy)


def unused_settings(config: Config, splits: Splits) -> dict[str, str]:
    """Return each config key that will have no effect on this run, mapped to the reason."""
    return unused_block_settings(config, try_blocks=True) | _unused(config, bool(splits.unlabeled))


def unused_in_result(result: Result) -> dict[str, str]:
    """Return the keys that had no effect on a finished run, without running the user's blocks."""
    config = with_values(result.config, _switches(result))
    return unused_block_settings(config, try_blocks=False) | _unused(config, result.n_unlabeled > 0)


def _switches(result: Result) -> dict[str, bool]:
    """Return the model's on-or-off settings that the recipe chose for the data."""
    chosen = result.resolved.items()
    return {key: value for key, value in chosen if key.startswith("model.") and type(value) is bool}


def _unused(config: Config, has_unlabeled: bool) -> dict[str, str]:
    """Return the unused keys and their reasons, apart from those that concern custom blocks."""
    task = get_task(config.task)
    read = recipe_for(config).reads(config) | READ_BY_EVERY_RUN
    if task.has_labels:
        read.add("steps.logit_adjustment")  # Every ensemble's decision rule reads this key.
    if not config.init_from and (config.tokenizer.auto or config.tokenizer.name == TRAINED):
        read.add("data.unlabeled")  # A new vocabulary is learned from the unlabeled texts too.
    unread = keys_like("model.*", "trainer.*", "steps.*", "data.unlabeled") - read

    unused = {key: f"it needs {condition}" for key, condition in unmet_needs(config).items()}
    if config.trainer.optimizer in ("adam", "adamw") and config.trainer.weight_decay == 0:
        unused["trainer.optimizer"] = "adam and adamw differ only with a trainer.weight_decay"
    if config.model.num_layers == 0:
        unused |= dict.fromkeys(READ_ONLY_BY_BLOCKS, "model.num_layers=0 leaves no blocks")
    if not has_unlabeled:
        unused["steps.topics.rounds"] = "there is no unlabeled text"
    unused |= _unused_by_source(config.data)
    fixed = {*task.settings, "data.label_form"}
    unused |= dict.fromkeys(fixed, f"task={config.task} determines its value")
    return unused | dict.fromkeys(unread, "this recipe, as it is set, does not read it")


def _unused_by_source(data: DataConfig) -> dict[str, str]:
    """Return the keys that have no effect on this source of data, each mapped to the reason.

    For example, the options for reading a file have no effect on a built-in data set.
    """
    reads_imdb = is_imdb_data(data)
    unused = {"tokenizer.auto": "IMDB is English"} if reads_imdb else {}
    is_built_in = reads_imdb or (data.path is None and data.source == "demo")
    if is_built_in and data.paths().keys() <= {"path"}:
        names = ["subset", *(item.name for item in fields(FileOptions))]
        return unused | {f"data.{name}": "no file of yours is read" for name in names}
    return unused | ({"data.source": "data.path replaces it"} if data.path else {})
