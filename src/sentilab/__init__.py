"""Text classification with a Transformer written from scratch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sentilab import _compat

if TYPE_CHECKING:
    from sentilab.api.estimator import TextClassifier as TextClassifier
    from sentilab.api.runs import Run as Run
    from sentilab.api.runs import Sweep as Sweep
    from sentilab.api.runs import train as train
    from sentilab.config import Sampling as Sampling
    from sentilab.errors import UserError as UserError
    from sentilab.inference.generate import TextGenerator as TextGenerator
    from sentilab.inference.predictor import Prediction as Prediction
    from sentilab.inference.predictor import Predictor as Predictor

_HOMES = {
    **dict.fromkeys(["train", "Run", "Sweep"], "api.runs"),
    **dict.fromkeys(["Predictor", "Prediction"], "inference.predictor"),
    "TextClassifier": "api.estimator",
    "TextGenerator": "inference.generate",
    "Sampling": "config",
    "UserError": "errors",
}
__all__ = list(_HOMES)
_compat.install()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that --help and refusals do not wait for torch.
    if name in _HOMES:
        return getattr(import_module(f"sentilab.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'sentilab' has no attribute {name!r}")
