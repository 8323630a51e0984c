"""This recipe trains a Transformer alone, with every extension that `reference.py` leaves out.

It adds settings that depend on the data, noise on the inputs, n-gram vectors from latent semantic
analysis (LSA), other tasks, and starting from an earlier model's weights.
"""

from sentilab.config import Config
from sentilab.recipes.recipe import FittedModel, TokenizedData, reads
from sentilab.recipes.stages.ensembling import fit_ensemble
from sentilab.recipes.stages.transformer_member import fit_transformer, transformer_settings
from sentilab.recipes.stages.tuning_plan import plan_lone_encoder
from sentilab.recipes.store import Store


@reads(transformer_settings)
def transformer(data: TokenizedData, config: Config, store: Store) -> FittedModel:
    """Train or fine-tune one Transformer, and return it as a calibrated ensemble of one member."""
    training = config.trainer
    if data.start.is_published(config):
        training = plan_lone_encoder(data, config, store).training
    return fit_ensemble([fit_transformer(data, config, training, store)], data, config)
