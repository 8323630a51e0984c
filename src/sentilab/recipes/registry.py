"""This module finds the recipe for a config."""

from sentilab.config import Config
from sentilab.errors import UserError
from sentilab.recipes.fast import fast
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


def recipe_for(config: Config) -> Recipe:
    """Return the recipe that `model.kind` names, or `language_model` for a task without labels."""
    if config.model.kind not in RECIPES:
        raise UserError(f"model.kind={config.model.kind} is not one of: {', '.join(RECIPES)}.")
    return RECIPES[config.model.kind] if get_task(config.task).has_labels else language_model
