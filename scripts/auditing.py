"""How many flipped labels `sentilab audit` finds, beside cleanlab on TF-IDF.

pip install ".[bench]" && python scripts/auditing.py TRAIN.csv... [--seed N]
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from cleanlab.rank import get_label_quality_scores
from measuring import installed, measure, print_table
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from suite import written
from suite_peers import read, tfidf_features

from sentilab.config import FileOptions
from sentilab.data.tables.formats import open_table

ROWS, FLIPPED = 3000, 150


def by_cleanlab(texts: list[str], labels: list[str]) -> np.ndarray:
    """Its default score, from five folds of a logistic regression."""
    targets, features = (
        np.unique(labels, return_inverse=True)[1],
        tfidf_features().fit_transform(texts),
    )
    model = LogisticRegression(C=20, tol=1e-3)
    shares = cross_val_predict(model, features, targets, cv=5, method="predict_proba")
    return np.argsort(get_label_quality_scores(targets, shares))


def row(file: Path, seed: int) -> list[str]:
    rng = random.Random(seed)
    texts, labels = map(list, zip(*rng.sample([*zip(*read(file), strict=True)], ROWS), strict=True))
    flipped, classes = rng.sample(range(ROWS), FLIPPED), sorted(set(labels))
    for number in flipped:
        labels[number] = rng.choice([label for label in classes if label != labels[number]])
    data = written(f"flipped-{file.parent.name}-{seed}", [*zip(texts, labels, strict=True)])
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "suspects.csv")
        took = measure(installed("sentilab"), "audit", data, "--output", output)
        ours = [int(cells[0]) - 1 for _, cells in open_table(output, FileOptions()).rows()]
    started, theirs = time.perf_counter(), by_cleanlab(texts, labels)
    ranked = (ours, took.seconds), (theirs, time.perf_counter() - started)
    found = (f"{np.isin(flipped, own[:FLIPPED]).mean():.0%} in {s:.0f} s" for own, s in ranked)
    return [file.parent.name, *found]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rows = [row(file, args.seed) for file in args.files]
    print_table(["Flips in the top 5%", "`audit`", "cleanlab"], rows)
