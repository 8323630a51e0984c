"""The default: a linear model, which does most of the work, and a small Transformer.

On long texts in two classes, the Transformer is a gate on the linear model's evidence. Otherwise
the two train apart, and validation rows weigh them: wide and deep (Cheng et al. 2016).
"""

from sentilab.config import Config, keys_like
from sentilab.recipes.gate.fitting import fit_gate, gate_settings
from sentilab.recipes.recipe import Fitted, TokenizedData, reads
from sentilab.recipes.steps.budget import within_regularised_budget
from sentilab.recipes.steps.cascading import fit_cascade
from sentilab.recipes.steps.ensembling import fit_ensemble, fit_penalty, stacked
from sentilab.recipes.steps.linear_member import LINEAR_SETTINGS, fit_linear
from sentilab.recipes.steps.rounding import round_embeddings
from sentilab.recipes.steps.transformer_member import fit_transformer, transformer_settings
from sentilab.recipes.store import Store

# Each weight's mean and precision, before any validation row has been seen.
PRIORS = {"linear": (0.85, 100.0), "transformer": (0.3, 100.0)}
SHORT_TEXT = 64  # tokens. In so few, one "not" may turn one of two classes into the other


def settings(config: Config) -> set[str]:
    """While model.gate is null, the data may still go either way."""
    with_gate = gate_settings(config)
    without = LINEAR_SETTINGS | transformer_settings(config) | keys_like("model.doubt")
    by_choice = {True: with_gate, False: without, None: with_gate | without}
    return by_choice[config.model.gate] | {"model.gate"}


@reads(settings)
def fast(data: TokenizedData, config: Config, store: Store) -> Fitted:
    if config.model.gate:
        members, penalty = fit_gate(data, config, store), None
    else:
        linear = fit_linear(data, config, store)
        training = within_regularised_budget(config.trainer, data.train.tokens)
        transformer = fit_transformer(data, config, training, store)
        members = stacked([linear, transformer], PRIORS, data)
        penalty = fit_penalty(data) if config.model.doubt else None
    for member in members:
        round_embeddings(member.model, data)
    cascade = fit_cascade(members, data, short=SHORT_TEXT if len(data.labels) == 2 else 0)
    return fit_ensemble(members, data, config, penalty, cascade)
