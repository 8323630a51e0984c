"""Naming a text's class."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab import metrics
from sentilab.config import Config, TrainerConfig
from sentilab.data import imdb
from sentilab.data.batches import Examples
from sentilab.data.cautions import about_classes, about_lengths
from sentilab.data.corpus import Rows
from sentilab.data.splits import Splits, TrainingData
from sentilab.data.token_cache import cached_tokens
from sentilab.data.tokens import TextTokenizer
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.model.fast.heads import GatedClassifier, WideAndDeep
from sentilab.parallel import collectives
from sentilab.recipes.steps.context import RunContext
from sentilab.runs.folder import RunFolder
from sentilab.runs.predictions import StoredPredictions
from sentilab.runs.result import Result
from sentilab.tasks import BROKEN, Fitted, ResultFields, Task
from sentilab.training.callbacks import Callback
from sentilab.training.cross_entropy import Classification
from sentilab.training.data_parallel import shared_logits
from sentilab.training.objectives import Objective
from sentilab.training.state import Metrics
from sentilab.training.trainer import Trainer
from sentilab.utils.text import shell_word

log = logging.getLogger(__name__)
EXAMPLE = "The plot was dull, but the acting was wonderful."


class ClassificationTask(Task):
    labelled = True

    def pipeline(self, config: Config) -> str:
        return "distillation" if config.model.kind == "transformer" else config.model.kind

    def examples(self, tokenizer: TextTokenizer, rows: Rows) -> Examples:
        tokens = cached_tokens(tokenizer, rows.texts)
        truncated = sum(len(ids) > tokenizer.max_length for ids in tokens)
        return Examples([*map(tokenizer.truncate_and_pad, tokens)], rows.targets, truncated)

    def cautions(self, context: RunContext, data: TrainingData) -> Iterator[str]:
        weighted = context.config.trainer.class_weights
        yield from about_classes(data.labels, data.train + data.val, weighted)
        yield from about_lengths(context.spec.tokenizer, [context.train, context.val])

    def objective(self, context: RunContext, config: TrainerConfig) -> Objective:
        weights = torch.tensor(context.class_weights, dtype=torch.float32, device=context.device)
        tokenizer = context.spec.tokenizer
        return Classification(config, tokenizer, weights if config.class_weights else None)

    def validate(self, context: RunContext, model: nn.Module) -> Metrics:
        return scores_on("val", model, context.val)

    def calibrate(self, context: RunContext, model: nn.Module) -> tuple[float, ResultFields]:
        logits, targets = shared_logits(model, context.val.tokens), context.val.targets
        context.val_logits, accuracy = logits, metrics.accuracy(logits, targets)
        return metrics.fit_temperature(logits, targets), {"val_accuracy": accuracy}

    def displays(self, config: Config, splits: Splits) -> list[Callback]:
        if not config.trainer.test_every_epoch or not splits.test:
            return []
        known = np.flatnonzero(splits.test.targets < len(splits.labels))
        return [TestCurve(splits.test.take(known))]

    def test(self, fitted: Fitted, test: Examples) -> ResultFields:
        spec, targets = fitted.spec, test.targets
        mixed = spec.config.kind == "wide_and_deep"
        model = WithLinearPart(fitted.model) if mixed else fitted.model
        logits, *of_linear = np.split(shared_logits(model, test.tokens, "test"), 1 + mixed, axis=1)
        if not np.isfinite(logits).all():
            raise UserError(BROKEN)
        probabilities = metrics.softmax(logits / spec.temperature)
        if collectives.is_leader():
            stored = StoredPredictions(probabilities.astype("float32"), targets)
            stored.write(fitted.context.run.predictions)
        answers = metrics.widen(probabilities, max(len(spec.labels), targets.max() + 1)), targets
        scores = metrics.scores("test", *answers)
        accuracy = scores["test_accuracy"]
        log.info("Test accuracy: %.2f%%.", 100 * accuracy)
        linear = accuracy if spec.config.is_linear else None
        if mixed:
            linear = metrics.accuracy(of_linear[0], targets)
        sentences = imdb.TUTORIAL_SENTENCES if spec.trained_on == imdb.NAME else ()
        return scores | {
            "linear_test_accuracy": linear,
            "test_interval": list(metrics.wilson_interval(accuracy, len(targets))),
            "test_calibration_error": metrics.calibration_error(*answers),
            "sentences": [*map(asdict, Predictor(spec, fitted.model).predict(sentences))],
        }

    def summary(self, result: Result) -> list[str]:
        assert result.test_interval is not None
        low, high = result.test_interval
        return [
            f"Test accuracy  {result.test_accuracy:.2%} (95% interval {low:.2%} to {high:.2%}), "
            f"macro-F1 {result.test_macro_f1:.3f}",
            *(f"  {s['label']:<9}{s['confidence']:>7.2%}  {s['text']}" for s in result.sentences),
        ]

    def next_steps(self, result: Result, run: RunFolder) -> list[str]:
        text = EXAMPLE if result.suits_film_reviews else result.example or "Your text"
        words = ["predict", "--checkpoint", str(run), *["--"] * text.startswith("-"), text]
        return [f"Try it         {' '.join(map(shell_word, words))}"]


class WithLinearPart(nn.Module):
    """A model's logits beside those of its linear part, for the price of the first."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = cast(WideAndDeep | GatedClassifier, model)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return torch.cat(self.model.with_linear_part(ids, lengths), dim=1)


class TestCurve(Callback):
    """The tutorial shows its test accuracy after every epoch."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def epoch_metrics(self, trainer: Trainer) -> Metrics:
        objective = getattr(trainer.objective, "objective", trainer.objective)  # within another
        if not isinstance(objective, Classification):
            return {}
        examples = TASK.examples(objective.tokenizer, self.rows)
        return scores_on("test", trainer.model, examples)


def scores_on(split: str, model: nn.Module, examples: Examples) -> Metrics:
    probabilities = metrics.softmax(shared_logits(model, examples.tokens, split))
    return metrics.scores(split, probabilities, examples.targets)


TASK = ClassificationTask()
