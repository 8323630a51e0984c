"""This module reads a run's learning curves from its result and its TensorBoard log."""

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result

CURVE_POINTS = 60
# This maps a curve's name to its (epoch, value) points.
Curves = dict[str, list[tuple[float, float]]]


def learning_curves(run: RunFolder, result: Result, measure: str) -> Curves:
    """Return a run's curves of one metric, or {} if the run has no epochs.

    A curve has a point for each epoch. With fewer than five epochs, the training curve comes from
    TensorBoard's points instead. Scores on a sample of the validation rows, which are logged during
    an epoch, form a further curve.
    """
    if not (epochs := result.history.get("train")):
        return {}
    folder = RunFolder(run.path, result.name).tensorboard
    events = EventAccumulator(str(folder), {"scalars": 0})
    logged = events.Reload().Tags()["scalars"] if folder.is_dir() else []
    steps_per_epoch = epochs[-1]["position"] / epochs[-1]["epoch"]

    def logged_points(split: str) -> list[tuple[float, float]]:
        """Return TensorBoard's points for a split, averaged down to at most CURVE_POINTS."""
        points = [(e.step / steps_per_epoch, e.value) for e in events.Scalars(f"{split}/{measure}")]
        parts = np.array_split(np.array(points), min(CURVE_POINTS, len(points)))
        return [tuple(part.mean(axis=0)) for part in parts]

    lines = {
        name: [(epoch["epoch"], epoch[f"{split}_{measure}"]) for epoch in epochs]
        for split, name in (("train", "training"), ("val", "validation"), ("test", "test"))
        if f"{split}_{measure}" in epochs[0]
    }
    if len(epochs) < 5 and f"train/{measure}" in logged:
        lines["training"] = logged_points("train")
    if f"val/{measure}" in logged:
        lines["validation sample"] = logged_points("val")
    if not result.resolved.get("model.gate"):
        return lines
    # A gate (the Transformer that reweighs a linear model's evidence) may see only a share of the
    # rows in its epoch. Its batches hold extra rows too, so its training curve would mislead.
    share = min(1, result.resolved.get("trainer.epochs") or 1)
    lines.pop("training", None)
    return {name: [(share * x, y) for x, y in points] for name, points in lines.items()}
