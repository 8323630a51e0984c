"""Naming a text's class."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sentilab import metrics
from sentilab.data.cautions import about_classes
from sentilab.data.corpus import Rows
from sentilab.data.token_cache import cached_tokens
from sentilab.data.tokens import Examples, TextTokenizer
from sentilab.tasks.answers import Answers
from sentilab.tasks.imbalance import are_uneven
from sentilab.tasks.task import Figures, LabelledTask

if TYPE_CHECKING:
    from torch import Tensor


class Classification(LabelledTask):
    def examples(self, tokenizer: TextTokenizer, rows: Rows) -> Examples:
        tokens = cached_tokens(tokenizer, rows.texts)
        truncated = sum(len(ids) > tokenizer.max_length for ids in tokens)
        return Examples([*map(tokenizer.truncate_and_pad, tokens)], rows.targets, truncated)

    def cautions(self, labels: list[str], rows: Rows, known: list[str]) -> Iterator[str]:
        return about_classes(labels, rows, known)

    def losses(
        self, logits: "Tensor", targets: "Tensor", weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        """Cross-entropy, against classes or against a teacher's probabilities."""
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, targets, weights, reduction="none", label_smoothing=smoothing)

    def probabilities(self, logits: Any) -> Any:
        return metrics.softmax(logits) if isinstance(logits, np.ndarray) else logits.softmax(-1)

    def decide(self, probabilities: Any) -> Any:
        if self.decision_weights:
            probabilities = probabilities * np.array(self.decision_weights)
        return metrics.likeliest(probabilities)

    def test_figures(self, answers: Answers) -> Figures:
        return answers.scores("test") | {
            "test_interval": list(metrics.wilson_interval(answers.accuracy(), len(answers))),
            "test_class_sizes": np.bincount(answers.targets).tolist(),
            "test_calibration_error": metrics.calibration_error(
                answers.probabilities, answers.targets
            ),
        }

    def summary(self, figures: Mapping[str, Any]) -> list[str]:
        low, high = figures["test_interval"]
        accuracy = f"{figures['test_accuracy']:.2%} (95% interval {low:.2%} to {high:.2%})"
        macro_f1, classes = f"{figures['test_macro_f1']:.3f}", len(figures["labels"])
        if 0 < (tested := np.count_nonzero(figures["test_class_sizes"][:classes])) < classes:
            macro_f1 += f" on rows of only {tested:,} of the {classes:,} classes"
        if are_uneven(figures["class_sizes"]):  # then accuracy says little of the rare ones
            return [f"Test macro-F1  {macro_f1}", f"Test accuracy  {accuracy}"]
        return [f"Test accuracy  {accuracy}, macro-F1 {macro_f1}"]

    def next_steps(self, run: str, example: str) -> dict[str, list[str]]:
        text = ["--", example] if example.startswith("-") else [example]
        return {"Try it": ["predict", "--checkpoint", run, *text]}
