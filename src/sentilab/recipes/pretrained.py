"""This is the most accurate recipe. It combines the linear model with a published encoder.

The two form a cascade: the encoder is asked only about texts that the linear model is unsure of.
They make different mistakes, so their weights in the ensemble are fitted on validation rows.
With few labels or none, few_labels/ trains the two instead.
"""

import time
from dataclasses import replace

from sentilab.config import Config
from sentilab.recipes.few_labels.fitting import (
    fit_with_few_labels,
    has_few_labels,
    with_rows_for_empty_classes,
)
from sentilab.recipes.recipe import FittedModel, Record, TokenizedData, reads
from sentilab.recipes.stages.cascading import adds_nothing, fit_cascade
from sentilab.recipes.stages.ensembling import fit_ensemble, stack_members
from sentilab.recipes.stages.linear_member import LINEAR_SETTINGS, fit_linear
from sentilab.recipes.stages.transformer_member import fit_transformer, transformer_settings
from sentilab.recipes.stages.tuning_plan import plan_cascade_encoder
from sentilab.recipes.store import Store

# Each member's weight has a Gaussian prior with this mean and precision.
PRIORS = {"linear": (0.5, 20.0), "transformer": (0.7, 10.0)}


def settings(config: Config) -> set[str]:
    """Return the config keys that this recipe reads."""
    read = LINEAR_SETTINGS | transformer_settings(config) | {"trainer.minutes", "steps.few_labels"}
    return read - {"steps.calibration_rows"}


@reads(settings)
def pretrained(data: TokenizedData, config: Config, store: Store) -> FittedModel:
    """Fit the linear model, fine-tune the encoder, and join the two in a calibrated ensemble.

    The encoder gets a weight of 0 if the validation rows show that it adds nothing.
    """
    if has_few_labels(data, config):
        return fit_with_few_labels(data, config, store)
    started, data = time.monotonic(), with_rows_for_empty_classes(data, config)
    # The encoder trains first on the rows that the linear model is unsure of, so every row needs an
    # out-of-fold score.
    every_row = len(data.train) + len(data.val)
    linear = fit_linear(data, config, store, held_out=every_row if data.task.is_single_label else 0)
    plan = plan_cascade_encoder(
        linear, data, config, store, seconds_spent=time.monotonic() - started
    )
    encoder = fit_transformer(plan.data, config, plan.training, store)
    encoder = replace(
        encoder, record=encoder.record | plan.record | Record(resolved={"steps.few_labels": None})
    )

    members = stack_members([linear, encoder], PRIORS, data)
    if adds_nothing(members, linear, data):
        unused = replace(encoder, weights=[0.0, 0.0], is_calibrated=True)
        return fit_ensemble([linear, unused], data, config)
    return fit_ensemble(members, data, config, cascade=fit_cascade(members, data))
