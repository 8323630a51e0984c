"""This recipe fits the default recipe's linear model, without a Transformer."""

from sentilab.config import Config
from sentilab.recipes.recipe import Fitted, TokenizedData, reads
from sentilab.recipes.steps.ensembling import fit_ensemble
from sentilab.recipes.steps.linear_member import LINEAR_SETTINGS, fit_linear
from sentilab.recipes.store import Store


@reads(LINEAR_SETTINGS)
def linear(data: TokenizedData, config: Config, store: Store) -> Fitted:
    """Fit SVMs on word and character n-grams, and return them as an ensemble of one member."""
    return fit_ensemble([fit_linear(data, config, store)], data, config)
