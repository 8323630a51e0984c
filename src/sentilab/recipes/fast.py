"""This is the default recipe. A linear model does most of the work, beside a small Transformer.

On long texts in two classes, the Transformer is a gate: it reweighs the linear model's evidence
token by token. Otherwise the two models train separately, and their weights in the ensemble are
fitted on validation rows. That design is known as wide and deep (Cheng et al. 2016).
"""

from sentilab.config import Config, keys_like
from sentilab.recipes.gate.design import choose_gate
from sentilab.recipes.gate.fitting import fit_gate, gate_settings
from sentilab.recipes.recipe import FittedModel, TokenizedData, reads
from sentilab.recipes.stages.budget import apply_regularised_budget
from sentilab.recipes.stages.cascading import fit_cascade
from sentilab.recipes.stages.ensembling import fit_ensemble, fit_penalty, stack_members
from sentilab.recipes.stages.linear_member import LINEAR_SETTINGS, fit_linear
from sentilab.recipes.stages.rounding import round_embeddings
from sentilab.recipes.stages.transformer_member import fit_transformer, transformer_settings
from sentilab.recipes.store import Store

# Each member's weight has a Gaussian prior with this mean and precision.
PRIORS = {"linear": (0.85, 100.0), "transformer": (0.3, 100.0)}
# With two classes, the Transformer is always asked about a text of at most this many tokens, since
# a single "not" may reverse such a text.
SHORT_TEXT = 64


def settings(config: Config) -> set[str]:
    """Return the config keys that this recipe reads.

    If `model.gate` is null, the choice of a gate is made later, from the data. The result then has
    the keys for a model with a gate and for a model without one.
    """
    with_gate = gate_settings(config)
    without_gate = LINEAR_SETTINGS | transformer_settings(config) | keys_like("model.doubt")
    by_choice = {True: with_gate, False: without_gate, None: with_gate | without_gate}
    return by_choice[config.model.gate] | {"model.gate"}


@reads(settings, design=choose_gate)
def fast(data: TokenizedData, config: Config, store: Store) -> FittedModel:
    """Fit the linear model and a small Transformer, and join them in a calibrated ensemble."""
    if config.model.gate:
        members, penalty = fit_gate(data, config, store), None
    else:
        linear = fit_linear(data, config, store)
        training = apply_regularised_budget(config, data.train.tokens)
        transformer = fit_transformer(data, config, training, store)
        members = stack_members([linear, transformer], PRIORS, data)
        penalty = fit_penalty(data) if config.model.doubt else None
    for member in members:
        round_embeddings(member.model, data)
    cascade = fit_cascade(members, data, short=SHORT_TEXT if len(data.labels) == 2 else 0)
    return fit_ensemble(members, data, config, penalty, cascade)
