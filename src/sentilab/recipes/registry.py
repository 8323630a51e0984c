"""This module finds the recipe for a config, and the settings that the recipe leaves unused."""

from dataclasses import fields

from sentilab.config import Config, FileOptions, keys_like
from sentilab.config.keys import unmet_needs
from sentilab.config.schema import DENOISING
from sentilab.data import demo, imdb
from sentilab.data.splits import Splits
from sentilab.errors import UserError
from sentilab.recipes.fast import fast
from sentilab.recipes.ignored_settings import settings_ignored_by_blocks
from sentilab.recipes.language_model import language_model
from sentilab.recipes.linear import linear
from sentilab.recipes.nbsvm import nbsvm
from sentilab.recipes.pretrained import pretrained
from sentilab.recipes.recipe import Recipe
from sentilab.recipes.transformer import transformer
from sentilab.tasks import get_task

RECIPES: dict[str, Recipe] = {
    "transformer": transformer,  # This also serves recipe=finetune and recipe=encoder.
    "wide_and_deep": fast,  # This serves recipe=fast, recipe=best and recipe=update.
    "cascade": pretrained,
    "linear": linear,
    "nbsvm": nbsvm,
}
READ_BY_EVERY_RUN = keys_like("model.kind", "trainer.device*", "trainer.threads", "trainer.metric")


def recipe_for(config: Config) -> Recipe:
    """Return the recipe that `model.kind` names, or `language_model` for a task without labels."""
    if config.model.kind not in RECIPES:
        raise UserError(f"model.kind={config.model.kind} is not one of: {', '.join(RECIPES)}.")
    return RECIPES[config.model.kind] if get_task(config.task).has_labels else language_model


def unused_settings(config: Config, splits: Splits) -> dict[str, str]:
    """Return each config key that has no effect on this run, mapped to the reason."""
    unused = unused_settings_for_data(config, splits.name, bool(splits.unlabeled))
    # A denoising model's decoder reads the settings that a user's block might ignore.
    if not config.model.custom_blocks or config.task == DENOISING:
        return unused
    return settings_ignored_by_blocks(config.model) | unused


def unused_settings_for_data(config: Config, name: str, has_unlabeled: bool) -> dict[str, str]:
    """Return the unused keys and their reasons, for the data set that is called `name`.

    Unlike `unused_settings`, this needs no rows and does not run the user's own blocks.
    """
    read = recipe_for(config).reads(config) | READ_BY_EVERY_RUN
    if get_task(config.task).has_labels:
        read.add("steps.logit_adjustment")  # Every ensemble's decision rule reads this key.
    if not config.init_from and (config.tokenizer.auto or config.tokenizer.name == "trained"):
        read.add("data.unlabeled")  # A new vocabulary is learned from the unlabeled texts too.
    unread = keys_like("model.*", "trainer.*", "steps.*", "data.unlabeled") - read

    unused = {key: f"it needs {condition}" for key, condition in unmet_needs(config).items()}
    if not config.model.custom_blocks:
        unused["model.options"] = "it is for blocks of your own"
    if not {"mixer", "ffn"} & config.model.custom_blocks.keys():
        unused["model.depth_aware"] = "it is for blocks of your own"
    if config.trainer.optimizer in ("adam", "adamw") and config.trainer.weight_decay == 0:
        unused["trainer.optimizer"] = "adam and adamw differ only with a trainer.weight_decay"
    if not has_unlabeled:
        unused["steps.topics.rounds"] = "there is no unlabeled text"
    if name == imdb.NAME:
        unused["tokenizer.auto"] = "IMDB is English"
    if name in (imdb.NAME, demo.NAME) and config.data.paths().keys() <= {"path"}:
        for key in ["subset", *(item.name for item in fields(FileOptions))]:
            unused[f"data.{key}"] = "no file of yours is read"
    elif config.data.path:
        unused["data.source"] = "data.path replaces it"
    fixed = {*get_task(config.task).settings, "data.label_form"}
    unused |= dict.fromkeys(fixed, f"task={config.task} determines its value")
    return unused | dict.fromkeys(unread, "this recipe, as it is set, does not read it")
