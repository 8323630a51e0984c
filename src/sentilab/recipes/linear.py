"""This recipe fits the default recipe's linear model, without a Transformer."""

from sentilab.config import Config
from sentilab.recipes.recipe import FittedModel, TokenizedData, reads
from sentilab.recipes.stages.ensembling import fit_ensemble
from sentilab.recipes.stages.linear_member import LINEAR_SETTINGS, fit_linear
from sentilab.recipes.store import Store


@reads(LINEAR_SETTINGS)
def linear(data: TokenizedData, config: Config, store: Store) -> FittedModel:
    """Fit SVMs on word and character n-grams, and return them as an ensemble of one member."""
    return fit_ensemble([fit_linear(data, config, store)], data, config)
