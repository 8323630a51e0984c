"""Text classification with a Transformer written from scratch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sentilab import _compat

if TYPE_CHECKING:
    from sentilab.config import Sampling
    from sentilab.inference.generate import TextGenerator
    from sentilab.inference.predictor import Prediction, Predictor

__all__ = ["Prediction", "Predictor", "Sampling", "TextGenerator"]
_HOMES = {"Sampling": "config", "TextGenerator": "inference.generate"}
_compat.install()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that --help and refusals do not wait for torch.
    if name in __all__:
        return getattr(import_module(f"sentilab.{_HOMES.get(name, 'inference.predictor')}"), name)
    raise AttributeError(f"module 'sentilab' has no attribute {name!r}")
