"""Text classification with a Transformer written from scratch."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sentilab.inference.predictor import Prediction, Predictor

__all__ = ["Prediction", "Predictor"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that --help and refusals do not wait for torch.
    if name in __all__:
        from sentilab.inference import predictor

        return getattr(predictor, name)
    raise AttributeError(f"module 'sentilab' has no attribute {name!r}")
