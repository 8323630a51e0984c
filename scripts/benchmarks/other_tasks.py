"""This benchmark compares multi-label classification and regression with TF-IDF models."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from datafiles import write_rows
from measuring import Measurements, Words, cache_on_disk, train_uncached
from reporting import print_rows
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from sentilab.config import DataConfig
from sentilab.data.splits import MAX_VAL_SHARE_ROWS
from sentilab.tasks import labelled_task

SHOWN_METRICS = {"multilabel": ("micro_f1", "macro_f1"), "regression": ("mae", "spearman")}


def read_split(folder: Path, split: str) -> tuple[pd.Series, pd.Series]:
    """Return the texts and the targets of a data set's "train" or "test" split."""
    table = pd.read_csv(folder / f"{split}.csv.gz", keep_default_na=False)
    return table.iloc[:, 0], table.iloc[:, 1]


@cache_on_disk
def tfidf(folder: Path, name: str) -> Measurements:
    """Return the test metrics and the time of a TF-IDF model for the task called `name`.

    The model is scored twice: as it is, and with the decision rule that sentilab fits on held-out
    rows.
    """
    started = time.perf_counter()
    (texts, targets), (test_texts, truth) = read_split(folder, "train"), read_split(folder, "test")
    if name == "multilabel":
        flags = MultiLabelBinarizer().fit(targets.str.split("|"))
        targets, truth = (flags.transform(x.str.split("|")) > 0 for x in (targets, truth))
    else:
        targets, truth = targets.to_numpy(float), truth.to_numpy(float)
    task = labelled_task(name).fit_target_scale(targets, None, DataConfig())
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    features = words.fit_transform(texts)

    def logits(rows: np.ndarray, scored: object) -> np.ndarray:
        if name == "multilabel":
            model = OneVsRestClassifier(LinearSVC()).fit(features[rows], targets[rows])
            return 2 * model.decision_function(scored)
        model = Ridge().fit(features[rows], task.standardise(targets[rows]))
        return model.predict(scored)[:, None]

    order = np.random.default_rng(0).permutation(len(targets))
    held, rest = np.split(order, [min(len(order) // 10, MAX_VAL_SHARE_ROWS)])
    fitted = task.fit_rule(logits(rest, features[held]), targets[held])
    on_test = logits(order, words.transform(test_texts))
    measured = {
        title: one.answers(one.outputs(on_test), truth).scores("test")
        for title, one in (("TF-IDF", task), ("TF-IDF, decided as ours", fitted))
    }
    return {"metrics": measured, "seconds": time.perf_counter() - started}


def other_tasks(
    folder: Path,
    sets: Words = ("goemotions", "reuters21578", "amazon_stars"),
    models: Words = ("linear", "fast", "pretrained"),
    overrides: Words = (),
) -> None:
    """Measure the recipes once on each multi-label or regression data set.

    It also times the default recipe on the same texts with one class for each row. A data set has
    train.csv.gz and test.csv.gz. Their first column is the text, and their second is a score, or
    labels that are joined by |.
    """
    for data in (folder / name for name in sets):
        texts, labels = read_split(data, "train")
        task = "regression" if pd.api.types.is_numeric_dtype(labels) else "multilabel"
        words = [f"data.path={data}/train.csv.gz", f"data.test_path={data}/test.csv.gz"]
        words += ["task=regression" if task == "regression" else "data.label_separator=|"]
        peer = tfidf(data, task)
        rows = {title: one | {"seconds": peer["seconds"]} for title, one in peer["metrics"].items()}
        for model in models:
            run = train_uncached(f"{data.name}-{model}", *words, f"recipe={model}", *overrides)
            rows[f"`{model}`"] = vars(run.result) | {"seconds": run.seconds}
        cells = {
            title: {metric: f"{measured[f'test_{metric}']:.3f}" for metric in SHOWN_METRICS[task]}
            | {"Seconds": f"{measured['seconds']:.0f}"}
            for title, measured in rows.items()
        }
        print_rows(data.name, cells)
        first = [str(label).partition("|")[0] for label in labels]
        single = write_rows(data.name, list(zip(texts, first, strict=True)))
        plain = train_uncached(data.name, f"data.path={single}", "data.test_size=1", *overrides)
        print(f"With one class for each row, the default takes {plain.seconds:.0f} s.\n")
