"""The most accurate: the linear model, and a published encoder for the texts that it is unsure of.

The two make different mistakes, so validation rows weigh them.
"""

import time
from dataclasses import replace

from sentilab.config import Config
from sentilab.recipes.recipe import Fitted, TokenizedData, reads
from sentilab.recipes.steps.cascading import adds_nothing, fit_cascade
from sentilab.recipes.steps.ensembling import fit_ensemble, stacked
from sentilab.recipes.steps.linear_member import LINEAR_SETTINGS, fit_linear
from sentilab.recipes.steps.transformer_member import fit_transformer, transformer_settings
from sentilab.recipes.steps.tuning_plan import plan_beside
from sentilab.recipes.store import Store

# Each weight's mean and precision, before any validation row has been seen.
PRIORS = {"linear": (0.5, 20.0), "transformer": (0.7, 10.0)}


def settings(config: Config) -> set[str]:
    read = LINEAR_SETTINGS | transformer_settings(config) | {"trainer.minutes"}
    return read - {"steps.calibration_rows"}


@reads(settings)
def pretrained(data: TokenizedData, config: Config, store: Store) -> Fitted:
    started = time.monotonic()
    every_row = len(data.train) + len(data.val)  # a cascade's encoder learns from the unsure ones
    linear = fit_linear(data, config, store, held_out=every_row if data.task.exclusive else 0)
    plan = plan_beside(linear, data, config, store, seconds_spent=time.monotonic() - started)
    encoder = fit_transformer(plan.data, config, plan.training, store)
    encoder = replace(encoder, record=encoder.record | plan.record)

    members = stacked([linear, encoder], PRIORS, data)
    if adds_nothing(members, linear, data):
        unused = replace(encoder, weights=[0.0, 0.0], is_calibrated=True)
        return fit_ensemble([linear, unused], data, config)
    return fit_ensemble(members, data, config, cascade=fit_cascade(members, data))
