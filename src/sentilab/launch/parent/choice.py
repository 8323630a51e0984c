"""This module finds the parent that `init_from` names, and adapts the config to it.

A parent is an earlier run, a saved model or a published model. `init_from=auto` chooses a published
encoder by the language of the data. An *update* trains a parent run further on new data.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sentilab.config import Config, DataConfig, ModelConfig, TokenizerConfig, flatten, with_values
from sentilab.config.schema import LANGUAGE_TASKS
from sentilab.custom.permission import require_permission
from sentilab.errors import DamagedFile, UserError
from sentilab.launch.parent.inheritance import inherit_settings, length_key
from sentilab.launch.task_choice import is_task_open, with_task_settings
from sentilab.published.own_head import with_own_head
from sentilab.published.source import SENTENCE_POOLINGS, PublishedModel, is_hub_id, is_published
from sentilab.runs.folder import RunFolder, enclosing_run
from sentilab.runs.lineage import has_published_weights
from sentilab.tasks import TASKS
from sentilab.tasks.task import Task
from sentilab.utils.files import short_path

AUTO = "auto"
ENGLISH = "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SAMPLE_TEXTS = 2000


def with_parent_data_settings(config: Config, typed: set[str]) -> Config:
    """Return an update's config with its parent's task, label format and way of splitting rows.

    With a random split, an update could be tested on groups that it has trained on, or on rows
    older than its training rows.
    """
    run = enclosing_run(Path(config.init_from).expanduser()) if config.init_from else None
    if not (run and config.init_weights and config.data.path):
        return config
    try:
        parent_values, keys = flatten(run.read_result().config), []
    except DamagedFile:  # A model can be used even if its run's result.json is damaged.
        return config
    if not typed & {"data.group_column", "data.time_column", "data.split_column", "data.folds"}:
        keys += ["data.time_column", "data.day_first", "data.time_format"]
    if not typed & {"data.group_column", "data.time_column"}:
        keys.append("data.group_column")
    may_choose_task = is_task_open(config, typed) and config.init_labels
    if may_choose_task and parent_values["data.label_form"]:
        keys += ["task", "data.label_separator"]
    inherited_values = {key: parent_values[key] for key in keys if key not in typed}
    return with_task_settings(with_values(config, inherited_values), typed)


def with_parent(config: Config, typed: set[str]) -> Config:
    """Return the config adapted to its parent's architecture, tokenizer and task.

    `typed` holds the keys that the user set. A local path in `init_from` becomes absolute. A
    config without a parent is returned as it is.
    """
    if config.init_from is None:
        return config
    name = _encoder_for_data(config.data) if config.init_from == AUTO else str(config.init_from)
    parent = Path(name).expanduser()
    parent = parent if is_hub_id(parent) else parent.resolve()
    config = replace(config, init_from=name if is_hub_id(parent) else str(parent))
    parent_config = _config_of(parent, config)
    config = inherit_settings(
        config, parent_config, short_path(parent), typed, is_published(parent)
    )
    may_choose_task = is_task_open(config, typed) and config.init_labels
    # The parent's task is kept, because a few new rows may not reveal the task.
    if may_choose_task and TASKS.get(parent_config.task, Task).label_form:
        config = replace(config, task=parent_config.task)
    config = with_task_settings(config, typed)
    if is_published(parent):
        source = PublishedModel(parent)
        config = with_own_head(_with_sentence_settings(config, source, typed), source, typed)
    return config if config.init_weights else _with_nothing_frozen(config, typed)


def _with_sentence_settings(config: Config, source: PublishedModel, typed: set[str]) -> Config:
    """Return the config with the length limit and the pooling of a sentence-transformers parent.

    `typed` holds the keys that the user set. Those keys keep their values.
    """
    values: dict[str, Any] = {}
    if not {"data.max_length", key := length_key(config)} & typed:
        values[key] = min(flatten(config)[key], source.sentence.max_length)
    pooling = source.sentence.pooling
    if pooling and "model.pooling" not in typed and config.task not in LANGUAGE_TASKS:
        if pooling not in SENTENCE_POOLINGS:
            raise UserError(
                f"{short_path(source.path)} has the pooling {pooling!r}, which our blocks do not "
                "have. Choose one to fine-tune it with, such as model.pooling=mean."
            )
        values["model.pooling"] = SENTENCE_POOLINGS[pooling]
    return with_values(config, values)


def _with_nothing_frozen(config: Config, typed: set[str]) -> Config:
    """Return the config without the recipe's default freezing, for weights that start at random.

    Freezing preserves what weights have learned, and random weights have learned nothing.
    """
    trainer = replace(config.trainer, frozen=config.trainer.frozen or 0.0)
    if trainer.embedding_lr == 0 and "trainer.embedding_lr" not in typed:
        trainer = replace(trainer, embedding_lr=None)
    return replace(config, trainer=trainer)


def choose_encoder(texts: list[str]) -> str:
    """Return the hub id of the English or the multilingual encoder, whichever suits the texts."""
    from sentilab.data.tokenizer_choice import reads_as_english

    return ENGLISH if reads_as_english(texts[:: 1 + len(texts) // SAMPLE_TEXTS]) else MULTILINGUAL


def _encoder_for_data(data: DataConfig) -> str:
    from sentilab.data.splits import load_splits

    if data.path is None:
        return ENGLISH
    splits = load_splits(data)
    return choose_encoder(splits.train.texts + (splits.unlabeled if data.classes else []))


def _config_of(parent: Path, child: Config) -> Config:
    """Return the config of a published model, a run folder or a saved model.

    The `child` config supplies the settings that the parent does not record.
    """
    if is_published(parent):
        source = PublishedModel(parent)
        data = replace(child.data, max_length=source.max_length)
        tokenizer = TokenizerConfig(parent.as_posix())
        return Config(data=data, tokenizer=tokenizer, model=source.config, task=source.task)
    if not (parent.is_file() or (parent / "config.json").exists()):
        config = RunFolder(parent).read_finished().config
        require_permission(config.model, short_path(parent))
        return config
    from sentilab.runs.loading import config_of_model

    return config_of_model(parent, child)


def overrides_implied_by_parent(settings: dict[str, str]) -> list[str]:
    """Return extra overrides that choose a recipe or a trainer to suit the parent.

    For example, a linear parent implies recipe=linear. `settings` maps each key that the user set
    to its value. A recipe or a trainer that the user chose is never replaced.
    """
    recipe, parent = settings.get("recipe"), settings.get("init_from", "null")
    if (
        recipe is None
        and settings.get("data.classes", "null") != "null"
        and "teacher" not in settings
    ):
        return ["recipe=pretrained"]  # Only a published encoder can read the classes' names.
    if parent == "null" or recipe not in (None, "gpt"):
        return []
    # The value may be quoted, or list a sweep's parents.
    path = Path(parent.strip("'\"")).expanduser()
    path = path if path.exists() else Path(path.as_posix().partition(",")[0])
    model = _config_of(path, Config()).model if path.exists() or is_hub_id(path) else ModelConfig()
    # High learning rates would destroy what published weights have learned.
    needs_low_rate = parent == AUTO or has_published_weights(path, model)
    if recipe:
        return ["trainer=gpt_tuning"] if needs_low_rate and "trainer" not in settings else []
    by_kind = {"linear": "linear", "wide_and_deep": "update", "cascade": "pretrained"}
    return [f"recipe={by_kind.get(model.kind, 'encoder' if needs_low_rate else 'finetune')}"]
