"""How well a model's confidence rejects texts of another kind than its own.

python scripts/rejection.py RUN OTHER.csv...
"""

import sys
from pathlib import Path

import numpy as np
from measuring import print_table
from sklearn.metrics import roc_auc_score
from suite_peers import read

from sentilab import Predictor
from sentilab.runs.folder import RunFolder

THRESHOLDS = 0.5, 0.7, 0.9


def accepted(confidence: np.ndarray) -> list[str]:
    return [f"{(confidence >= threshold).mean():.1%}" for threshold in THRESHOLDS]


if __name__ == "__main__":
    run, *others = map(Path, sys.argv[1:])
    predictor, own = (
        Predictor.load(run),
        RunFolder(run).read_predictions().probabilities.max(axis=1),
    )
    rows = [["Its own test rows", *accepted(own), ""]]
    for file in others:
        theirs = np.array([answer.confidence or 0 for answer in predictor.predict(read(file)[0])])
        area = roc_auc_score(np.arange(len(own) + len(theirs)) < len(own), np.append(own, theirs))
        rows.append([file.parent.name, *accepted(theirs), f"{area:.3f}"])
    print_table(["Accepted at", *THRESHOLDS, "ROC-AUC"], rows)
