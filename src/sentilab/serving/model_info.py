"""This module describes the model that is served, for /health, the page and the metrics."""

import hashlib
from pathlib import Path

from pydantic import BaseModel, Field

from sentilab.inference.predictor import ExportedPredictor, Predictor
from sentilab.runs.export_folder import GRAPH
from sentilab.tasks.multilabel import MultiLabel
from sentilab.tasks.prediction import Decision
from sentilab.tasks.regression import Regression

HASH_DIGITS = 16


class ModelInfo(BaseModel):
    """A ModelInfo names a model, and says how to read its answers."""

    model_config = {"protected_namespaces": ()}  # This allows a field's name to start with model_.

    model: str = Field(description="The model's folder, and the data that it was trained on.")
    model_hash: str = Field(description="The start of the SHA-256 hash of the model's weights.")
    task: str = Field(description="One of classification, multilabel and regression.")
    labels: list[str] = Field(description="Every label that the model knows.")
    thresholds: dict[str, float] | None = Field(
        None, description="With several labels, each label applies from this probability on."
    )
    scale: tuple[float, float] | None = Field(
        None, description="With scores, these are the lowest and the highest score."
    )


def describe_model(predictor: Predictor, default: Decision) -> ModelInfo:
    """Return the ModelInfo of a predictor that is served with the options in `default`."""
    task, labels = predictor.task, predictor.labels
    info = ModelInfo(
        model=_model_name(predictor),
        model_hash=_weights_hash(predictor)[:HASH_DIGITS],
        task=predictor.spec.task,
        labels=labels,
        thresholds=None,
        scale=(task.lowest, task.highest) if isinstance(task, Regression) else None,
    )
    if isinstance(task, MultiLabel):
        own = task.graph_metadata(labels)["thresholds"]
        used = own if default.threshold is None else [default.threshold] * len(labels)
        info.thresholds = {
            label: max(threshold, default.min_confidence)
            for label, threshold in zip(labels, used, strict=True)
        }
    return info


def _model_name(predictor: Predictor) -> str:
    """Return a name for the model that does not reveal its full path on this machine."""
    path = predictor.path
    name = f"{path.parent.name}/{path.name}" if path.name in ("model", "export") else path.name
    return f"{name}, trained on {Path(data).name}" if (data := predictor.spec.trained_on) else name


def _weights_hash(predictor: Predictor) -> str:
    """Return the SHA-256 hash of the file that holds the weights, as `sha256sum` prints it.

    A model from the hub may have no such file, so its tensors are hashed instead.
    """
    path = predictor.path
    if isinstance(predictor, ExportedPredictor):
        # Only a graph above 2 GB keeps its weights in a separate .data file.
        files = [path / f"{GRAPH}.data", path / GRAPH]
    else:
        from sentilab.runs.folder import RunFolder
        from sentilab.runs.saved_model import WEIGHTS

        files = [path, path / WEIGHTS, RunFolder(path).model / WEIGHTS]
    if file := next(filter(Path.is_file, files), None):
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    digest = hashlib.sha256()
    for tensor in predictor.model.state_dict().values():
        digest.update(tensor.float().cpu().contiguous().numpy())
    return digest.hexdigest()
