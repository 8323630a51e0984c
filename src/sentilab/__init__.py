"""Sentilab trains text classifiers, with a Transformer that is written from scratch."""

from typing import TYPE_CHECKING, Any

from sentilab.config import Sampling
from sentilab.errors import UserError

if TYPE_CHECKING:
    from sentilab.api.estimator import TextClassifier, TextRegressor
    from sentilab.api.runs import Run, Sweep, train
    from sentilab.inference.generate import TextGenerator
    from sentilab.inference.predictor import Predictor
    from sentilab.tasks.prediction import Prediction

__all__ = [
    "Prediction",
    "Predictor",
    "Run",
    "Sampling",
    "Sweep",
    "TextClassifier",
    "TextGenerator",
    "TextRegressor",
    "UserError",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that --help and errors do not wait for torch."""
    if name in ("Predictor", "Prediction"):
        from sentilab.inference import predictor

        return getattr(predictor, name)
    if name in ("train", "Run", "Sweep"):
        from sentilab.api import runs

        return getattr(runs, name)
    if name in ("TextClassifier", "TextRegressor"):
        from sentilab.api import estimator

        return getattr(estimator, name)
    if name == "TextGenerator":
        from sentilab.inference.generate import TextGenerator

        return TextGenerator
    raise AttributeError(f"module 'sentilab' has no attribute {name!r}")
