"""The default's linear member alone."""

from sentilab.config import Config
from sentilab.recipes.recipe import Fitted, TokenizedData, reads
from sentilab.recipes.steps.ensembling import fit_ensemble
from sentilab.recipes.steps.linear_member import LINEAR_SETTINGS, fit_linear
from sentilab.recipes.store import Store


@reads(LINEAR_SETTINGS)
def linear(data: TokenizedData, config: Config, store: Store) -> Fitted:
    return fit_ensemble([fit_linear(data, config, store)], data, config)
