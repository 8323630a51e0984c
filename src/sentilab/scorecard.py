"""A trained model's figures on held-out rows, written into its result."""

import logging
import math
from dataclasses import asdict

import numpy as np
from torch import nn

from sentilab import metrics
from sentilab.config import flatten
from sentilab.data import imdb
from sentilab.data.batches import Examples
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.linear.bigram import Bigram
from sentilab.parallel import collectives
from sentilab.recipes.context import Workbench
from sentilab.recipes.language_model import TrainedLanguageModel
from sentilab.runs.predictions import StoredPredictions
from sentilab.runs.result import Result
from sentilab.training.board import log_hparams
from sentilab.training.data_parallel import shared_logits

log = logging.getLogger(__name__)
BROKEN = "The last update broke the model. Start again with a lower trainer.lr."
HPARAM_FIGURES = ["train_loss", "val_accuracy", "test_accuracy", "test_macro_f1"]
HPARAM_FIGURES += ["val_loss", "test_loss", "test_perplexity"]


def score_classifier(result: Result, bench: Workbench, model: nn.Module, test: Examples) -> None:
    """Calibrates it on the validation rows first."""
    if bench.val:
        logits = shared_logits(model, bench.val.tokens)
        result.val_accuracy = metrics.accuracy(logits, bench.val.targets)
        bench.spec.temperature = metrics.fit_temperature(logits, bench.val.targets)
    logits = shared_logits(model, test.tokens, "test")
    if not np.isfinite(logits).all():
        raise UserError(BROKEN)
    probabilities = metrics.softmax(logits / bench.spec.temperature)
    if collectives.is_leader():
        stored = StoredPredictions(probabilities.astype("float32"), test.targets)
        stored.write(bench.run.predictions)
    probabilities = metrics.widen(probabilities, len(result.labels + result.unseen_labels))
    result.test_accuracy = metrics.accuracy(probabilities, test.targets)
    result.test_interval = list(metrics.wilson_interval(result.test_accuracy, len(test)))
    result.test_macro_f1 = metrics.macro_f1(metrics.confusion_matrix(probabilities, test.targets))
    result.test_calibration_error = metrics.calibration_error(probabilities, test.targets)
    if result.data == imdb.NAME:
        answers = Predictor(bench.spec, model).predict(imdb.TUTORIAL_SENTENCES)
        result.sentences = [asdict(answer) for answer in answers]
    log.info("Test accuracy: %.2f%%.", 100 * result.test_accuracy)


def score_language_model(
    result: Result, bench: Workbench, trained: TrainedLanguageModel, test: Examples
) -> None:
    losses = [epoch["val_loss"] for epoch in bench.history["train"] if bench.val]
    if losses:
        result.val_loss = min(losses) if bench.config.trainer.keep == "best" else losses[-1]
    result.test_loss = trained.objective.held_out_loss(trained.model, test.tokens)
    if not math.isfinite(result.test_loss):
        raise UserError(BROKEN)
    result.n_tokens = sum(map(len, trained.seen))
    log.info("Test loss: %.4f.", result.test_loss)
    if result.task == "causal_lm":
        bigram = Bigram(trained.seen, bench.spec.tokenizer.vocab_size)
        result.test_perplexity = math.exp(result.test_loss)
        result.bigram_perplexity = math.exp(bigram.loss(test.tokens))
        if result.test_perplexity >= result.bigram_perplexity:
            log.warning("A bigram model does as well as this. It needs more text or more training.")


def show_in_tensorboard(result: Result, bench: Workbench) -> None:
    scores = {name: getattr(result, name) for name in HPARAM_FIGURES}
    known = {name: value for name, value in scores.items() if value is not None}
    log_hparams(bench.run.tensorboard, result.choices | flatten(result.config), known)
