"""The baseline: NBSVM (Wang and Manning 2012) on token 1- to 3-grams."""

import torch

from sentilab.config import Config
from sentilab.ensemble.linear.counting import multiply, tabulate_ngrams
from sentilab.ensemble.nbsvm import LinearClassifier
from sentilab.recipes.recipe import Fitted, Record, TokenizedData, reads
from sentilab.recipes.steps.ensembling import FittedMember, fit_ensemble, val_logits
from sentilab.recipes.store import Store, Tensors

MAX_NGRAMS, MAX_WEIGHTS = 4_000_000, 32_000_000  # weights are n-grams x classes
MANY_TEXTS = 5000  # from here on, an n-gram seen once is not worth its memory


@reads({"steps.linear_cost", "trainer.class_weights"})
def nbsvm(data: TokenizedData, config: Config, store: Store) -> Fitted:
    made = store.prepare("linear_teacher", lambda: _solve(data, config))
    model = LinearClassifier(len(data.labels))
    table = {"table.keys": made["keys"], "table.weight": made["weight"], "bias": made["bias"]}
    model.load_state_dict(table, assign=True)

    losses = data.losses_against(data.train.targets)(made["logits"][: len(data.train)].double())
    record = Record({"linear": [{"train_loss": losses.mean().item()}]})
    return fit_ensemble(
        [FittedMember("nbsvm", model, val_logits(model, data), record)], data, config
    )


def _solve(data: TokenizedData, config: Config) -> Tensors:
    # It imports scikit-learn, which takes a second that the default recipe need not wait.
    from sentilab.ensemble.linear.regression import Labels, fit_nbsvm

    min_texts = 2 if len(data.train) >= MANY_TEXTS else 1
    limit = min(MAX_NGRAMS, MAX_WEIGHTS // len(data.labels))
    ngrams = tabulate_ngrams(data.train.tokens, min_texts, limit)
    costs = data.row_weights(config)[: len(data.train)] * config.steps.linear_cost
    labels = Labels(data.task.standardised(data.train.targets), costs, len(data.labels))
    weight, bias = fit_nbsvm(ngrams.features, labels)
    logits = multiply(ngrams.features, weight) + bias
    return {"keys": torch.from_numpy(ngrams.keys), "weight": weight, "bias": bias, "logits": logits}
