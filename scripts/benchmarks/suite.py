"""These benchmarks compare sentilab with other libraries (its peers) on public data sets."""

import json
import random
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from datafiles import (
    DataSet,
    find_sets,
    peer_scores,
    read_shuffled_rows,
    run_scores,
    stratified_sample,
    write_imbalanced_copy,
    write_rows,
)
from measuring import RESULTS, Measurements, TimedRun, Words, measure, train, train_uncached
from peers import Row, labels_of, read_rows, texts_of, tfidf_features
from reporting import duration, plot_against_time, print_table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from tutorial import ROUNDS, tutorial_seconds

from sentilab import Predictor
from sentilab.metrics import confusion_matrix, macro_f1
from sentilab.runs.folder import RunFolder

PEERS = {"tfidf": "TF-IDF", "fasttext": "fastText", "fasttext-tuned": "fastText, tuned"}
MEASURES = {  # Each measure has a title, a format, and an aggregate over the data sets.
    "accuracy": ("Accuracy", "{:.2%}", "mean"),
    "macro_f1": ("Macro-F1", "{:.3f}", "mean"),
    "seconds": ("Seconds", "{:,.1f}", "sum"),
    "gigabytes": ("Memory, GB", "{:.2f}", "max"),
}
THRESHOLDS = 0.5, 0.7, 0.9
FLIPPED_SHARE = 0.05
RATIOS = 20, 50


def default_run(data: DataSet, overrides: Words) -> TimedRun:
    """Return a run of the default recipe on a data set."""
    return train(data.name, *data.words, *overrides)


def model_scores(model: str, data: DataSet, seed: int, overrides: Words) -> Measurements:
    """Return the test metrics, time and memory of a recipe or a peer on a data set."""
    if model == "fasttext-tuned":  # fastText is tuned for as long as the default recipe trains.
        seconds = round(model_scores("fast", data, seed, overrides)["seconds"])
        return peer_scores("fasttext", data, autotuneDuration=seconds)
    if model in PEERS:
        return peer_scores(model, data)
    words = *data.words, f"recipe={model}", f"seed={seed}", *overrides
    return run_scores(train_uncached(f"{data.name}-{model}", *words))


def suite(
    folder: Path,
    sets: Words = ("*",),
    models: Words = ("fast", "linear", "transformer", "pretrained", *PEERS),
    seeds: int = 3,
    rows: int | None = None,
    rounds: int = ROUNDS,
    plot: Path = RESULTS / "suite-time.png",
    overrides: Words = (),
) -> None:
    """Compare the recipes and their peers on each data set, and plot accuracy against time.

    With --rows, each seed draws a different sample. Otherwise only `fast` is repeated.
    """
    records = []
    for whole in find_sets(folder, sets):
        for seed in range(seeds):
            data = stratified_sample(whole, rows, seed) if rows else whole
            for model in models:
                if rows or seed == 0 or model == "fast":
                    names = {"set": data.name, "model": PEERS.get(model, f"`{model}`")}
                    records.append(names | model_scores(model, data, seed, overrides))
    runs, overall = pd.DataFrame(records), {}
    for key, (title, form, summary) in MEASURES.items():
        table = runs.pivot_table(key, "set", "model", sort=False)
        overall[key] = table.loc[f"**{summary.capitalize()}**"] = table.agg(summary)
        cells = [[name, *map(form.format, row)] for name, row in table.iterrows()]
        print_table([title, *table.columns], cells)
    tutorial = tutorial_seconds(rounds)
    print(f"T is {tutorial:,.0f} seconds, or {duration(tutorial)}.")
    times, accuracies = overall["seconds"] / tutorial, overall["accuracy"]
    points = {model: (times[model], accuracies[model]) for model in times.index}
    plot_against_time("Mean of the sets", points, plot)


def rare_classes(
    folder: Path, sets: Words = ("sst2", "waimai", "emotion"), overrides: Words = ()
) -> None:
    """Measure macro-F1 on the whole test file when all classes but one are rare in training."""
    rows = []
    for whole, ratio in product(find_sets(folder, sets), RATIOS):
        data = replace(whole, train=write_imbalanced_copy(whole.train, ratio))
        run = default_run(data, overrides)
        answers = RunFolder(run.path).read_predictions()
        plain = macro_f1(confusion_matrix(answers.probabilities, answers.targets))
        weighted = peer_scores("tfidf", data, class_weight="balanced")["macro_f1"]
        measured = (f"{score:.3f}" for score in (run.result.test_macro_f1, plain, weighted))
        rows.append([f"{data.name}, {ratio} to 1", *measured])
    print_table(["Macro-F1", "Default", "Its likeliest class", "TF-IDF, class-weighted"], rows)


def search(folder: Path, sets: Words = ("*",), trials: int = 20, overrides: Words = ()) -> None:
    """Measure test accuracy before and after a hyperparameter search."""
    measured = {}
    for data in find_sets(folder, sets):
        default = default_run(data, overrides).result
        searched = train(f"{data.name}-search", *data.words, f"search.trials={trials}", *overrides)
        record = RunFolder(searched.path)
        winner = record.winner.read_finished()
        tried = json.loads(record.search_record.read_text())["trials"]
        pruned = sum(trial["state"] == "pruned" for trial in tried)
        cost = sum(trial["seconds"] for trial in tried) / tried[0]["seconds"]
        measured[data.name] = default.test_accuracy, winner.test_accuracy, pruned, cost
    measured["**Mean**"] = np.mean(list(measured.values()), axis=0)
    rows = [
        [name, f"{before:.2%}", f"{after:.2%}", f"{pruned:.0f}", f"{cost:.0f}"]
        for name, (before, after, pruned, cost) in measured.items()
    ]
    print_table(["Set", "Default", "Winner", "Pruned", "Time, in default runs"], rows)


def rejection(
    folder: Path,
    source: str = "banking77",
    sets: Words = ("emotion", "sst2", "trec6", "clinc150"),
    overrides: Words = (),
) -> None:
    """Measure how well the default model's confidence rejects the test texts of other data sets."""
    known, *others = find_sets(folder, [source, *sets])
    predictor = Predictor.load(default_run(known, overrides).path)

    def confidences(data: DataSet) -> np.ndarray:
        answers = predictor.predict(texts_of(read_rows(data.test)))
        return np.array([answer.confidence or 0 for answer in answers])

    def acceptance_rates(confidence: np.ndarray) -> list[str]:
        return [f"{(confidence >= threshold).mean():.1%}" for threshold in THRESHOLDS]

    in_scope = confidences(known)
    rows = [["Its own test rows", *acceptance_rates(in_scope), ""]]
    for data in others:
        unrelated = confidences(data)
        both = np.append(in_scope, unrelated)
        area = roc_auc_score(np.arange(len(both)) < len(in_scope), both)
        rows.append([data.name, *acceptance_rates(unrelated), f"{area:.3f}"])
    print_table(["Accepted at `--min-confidence`", *THRESHOLDS, "ROC-AUC"], rows)


def rank_by_audit(rows: list[Row]) -> np.ndarray:
    """Return the indices of the rows that `sentilab audit` suspects, the most suspect first."""
    with tempfile.TemporaryDirectory() as folder:
        suspects = Path(folder, "suspects.csv")
        measure("sentilab", "audit", write_rows("flipped", rows), "--output", suspects)
        return pd.read_csv(suspects)["row"].to_numpy() - 1


def rank_by_cleanlab(rows: list[Row]) -> np.ndarray:
    """Return the row indices by cleanlab's default score, the most suspect first.

    The out-of-fold probabilities come from five folds of a logistic regression.
    """
    from cleanlab.rank import get_label_quality_scores

    _, targets = np.unique(labels_of(rows), return_inverse=True)
    features = tfidf_features().fit_transform(texts_of(rows))
    model = LogisticRegression(C=20, tol=1e-3)
    probabilities = cross_val_predict(model, features, targets, cv=5, method="predict_proba")
    return np.argsort(get_label_quality_scores(targets, probabilities))


def audit(folder: Path, sets: Words = ("banking77", "trec6", "emotion"), rows: int = 3000) -> None:
    """Count the flipped labels that `sentilab audit` and cleanlab rank at the top."""
    table = []
    for data in find_sets(folder, sets):
        sample, rng = read_shuffled_rows(data.train, 0)[:rows], random.Random(0)
        classes = set(labels_of(sample))
        flipped = rng.sample(range(len(sample)), round(FLIPPED_SHARE * len(sample)))
        for index in flipped:
            text, label = sample[index]
            sample[index] = text, rng.choice(sorted(classes - {label}))
        cells = [data.name]
        for rank in (rank_by_audit, rank_by_cleanlab):
            started = time.perf_counter()
            found = np.isin(flipped, rank(sample)[: len(flipped)]).mean()
            cells.append(f"{found:.0%} in {time.perf_counter() - started:.0f} s")
        table.append(cells)
    print_table([f"Flips in the top {FLIPPED_SHARE:.0%} of the rows", "`audit`", "cleanlab"], table)
