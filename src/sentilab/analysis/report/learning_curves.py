"""This module reads a run's learning curves from its result and its TensorBoard log."""

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sentilab.recipes.unused_settings import unused_in_result
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result

CURVE_POINTS = 60
SAMPLE = "validation sample"
EXTRA_ROWS = {"steps.sentences", "steps.synthetic"}  # These settings add rows to the batches.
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
        lines[SAMPLE] = logged_points("val")
    if trains_on_extra_rows(result):
        lines.pop("training", None)
    scale = count_passes(result) / epochs[-1]["epoch"]
    return {name: [(scale * x, y) for x, y in points] for name, points in lines.items()}


def count_passes(result: Result) -> float:
    """Return how many passes a run's Transformer made over the training rows, or 0 without one.

    The count can be a fraction. A run of half an epoch records one whole epoch in its history, so
    the count is capped at the run's `trainer.epochs`.
    """
    recorded = max((epoch["epoch"] for epoch in result.history.get("train", [])), default=0)
    return min(recorded, result.resolved.get("trainer.epochs") or recorded)


def trains_on_extra_rows(result: Result) -> bool:
    """Return whether a run's batches also held made-up rows, which distort its training scores."""
    return not EXTRA_ROWS.issubset(unused_in_result(result))


def with_one_validation_line(lines: Curves) -> Curves:
    """Return the curves without one of their two validation lines.

    One line is scored on all validation rows after each epoch, and is normally the one that stays.
    The other is scored on a sample of those rows during an epoch. The sample's line stays instead
    if the first line has fewer than two points.
    """
    needs_sample = SAMPLE in lines and len(lines.get("validation", [])) < 2
    dropped = "validation" if needs_sample else SAMPLE
    return {name: points for name, points in lines.items() if name != dropped}
