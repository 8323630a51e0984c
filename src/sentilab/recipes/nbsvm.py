"""This is the baseline recipe, NBSVM (Wang and Manning 2012) on token 1- to 3-grams."""

import torch

from sentilab.config import Config
from sentilab.ensemble.linear.counting import multiply, tabulate_ngrams
from sentilab.ensemble.nbsvm import LinearClassifier
from sentilab.recipes.recipe import FittedModel, Record, TokenizedData, reads
from sentilab.recipes.stages.ensembling import FittedMember, fit_ensemble, val_logits
from sentilab.recipes.store import Store, Tensors

# The model has one weight for each pair of an n-gram and a class.
MAX_NGRAMS, MAX_WEIGHTS = 4_000_000, 32_000_000
# With at least this many texts, an n-gram that only one text has is dropped to save memory.
MANY_TEXTS = 5000


@reads({"steps.linear_cost", "trainer.class_weights"})
def nbsvm(data: TokenizedData, config: Config, store: Store) -> FittedModel:
    """Fit a linear model on n-grams that are scaled by their Naive Bayes log-count ratios."""
    solution = store.prepare("linear_teacher", lambda: _solve(data, config))
    model = LinearClassifier(len(data.labels))
    table = {
        "table.keys": solution["keys"],
        "table.weight": solution["weight"],
        "bias": solution["bias"],
    }
    model.load_state_dict(table, assign=True)

    losses = data.row_loss_function(data.train.targets)(
        solution["logits"][: len(data.train)].double()
    )
    record = Record({"linear": [{"train_loss": losses.mean().item()}]})
    return fit_ensemble(
        [FittedMember("nbsvm", model, val_logits(model, data), record)], data, config
    )


def _solve(data: TokenizedData, config: Config) -> Tensors:
    """Return the n-gram keys, the fitted weights and bias, and the training rows' logits."""
    # This import loads scikit-learn, which takes a second that other recipes need not spend.
    from sentilab.ensemble.linear.regression import WeightedTargets, fit_nbsvm

    min_texts = 2 if len(data.train) >= MANY_TEXTS else 1
    limit = min(MAX_NGRAMS, MAX_WEIGHTS // len(data.labels))
    ngrams = tabulate_ngrams(data.train.tokens, min_texts, limit)
    costs = data.row_weights(config)[: len(data.train)] * config.steps.linear_cost
    labels = WeightedTargets(data.task.standardise(data.train.targets), costs, len(data.labels))
    weight, bias = fit_nbsvm(ngrams.features, labels)
    logits = multiply(ngrams.features, weight) + bias
    return {"keys": torch.from_numpy(ngrams.keys), "weight": weight, "bias": bias, "logits": logits}
