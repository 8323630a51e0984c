"""A run's learning curves: by epoch, or from TensorBoard's points where epochs are few."""

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result

CURVE_POINTS = 60
Curves = dict[str, list[tuple[float, float]]]  # by name: epoch and value


def learning_curves(run: RunFolder, result: Result, measure: str) -> Curves:
    if not (epochs := result.history.get("train")):
        return {}
    folder = RunFolder(run.path, result.name).tensorboard
    events = EventAccumulator(str(folder), {"scalars": 0})
    logged = events.Reload().Tags()["scalars"] if folder.is_dir() else []
    steps_per_epoch = epochs[-1]["position"] / epochs[-1]["epoch"]

    def by_step(split: str) -> list[tuple[float, float]]:
        points = [(e.step / steps_per_epoch, e.value) for e in events.Scalars(f"{split}/{measure}")]
        parts = np.array_split(np.array(points), min(CURVE_POINTS, len(points)))
        return [tuple(part.mean(axis=0)) for part in parts]

    lines = {
        name: [(epoch["epoch"], epoch[f"{split}_{measure}"]) for epoch in epochs]
        for split, name in (("train", "training"), ("val", "validation"), ("test", "test"))
        if f"{split}_{measure}" in epochs[0]
    }
    if len(epochs) < 5 and f"train/{measure}" in logged:
        lines["training"] = by_step("train")
    if f"val/{measure}" in logged:
        lines["validation sample"] = by_step("val")
    if not result.resolved.get("model.gate"):
        return lines
    # A gate's epoch may be a part of the rows, and its batches hold other rows too.
    share = min(1, result.resolved.get("trainer.epochs") or 1)
    lines.pop("training", None)
    return {name: [(share * x, y) for x, y in points] for name, points in lines.items()}
