"""The rows that models are measured on, as CSV files with the columns text and label."""

import csv
import json
import random
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from measuring import (
    RESULTS,
    Figures,
    Trained,
    Words,
    digest,
    last_wins,
    measure_script,
    remembered,
)
from peers import Row, labels_of, read_rows
from sklearn.metrics import accuracy_score, f1_score

from sentilab.data.splits import load_splits
from sentilab.launch.compose import config_for


@dataclass(frozen=True)
class DataSet:
    name: str
    train: Path
    test: Path

    @property
    def words(self) -> list[str]:
        return [f"data.path={self.train}", f"data.test_path={self.test}"]


def find_sets(folder: Path, patterns: Words) -> list[DataSet]:
    found = []
    for pattern in patterns:
        files = sorted(folder.glob(f"{pattern}/train.csv"))
        if not files:
            sys.exit(f"There is no {folder / pattern / 'train.csv'}.")
        found += [DataSet(file.parent.name, file, file.with_name("test.csv")) for file in files]
    return found


def imdb_set(*words: str) -> DataSet:
    """The training and test reviews that a run with these words gets."""
    splits = load_splits(config_for(*last_wins(words)).data)
    files = []
    for split in (splits.train, splits.test):
        labels = [splits.labels[target] for target in split.targets]
        files.append(write_rows("imdb", list(zip(split.texts, labels, strict=True))))
    return DataSet("imdb", *files)


def write_rows(name: str, rows: list[Row]) -> Path:
    """The same rows get the same file, so that what was measured on it is remembered."""
    path = RESULTS / f"{name}-{digest(rows)}.csv"
    if not path.exists():
        RESULTS.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    return path


def shuffled(path: Path, seed: int) -> list[Row]:
    rows = read_rows(path)
    random.Random(seed).shuffle(rows)
    return rows


def ranks_in_class(rows: list[Row]) -> list[int]:
    """For each row, how many before it have its label."""
    seen, ranks = Counter(), []
    for _, label in rows:
        ranks.append(seen[label])
        seen[label] += 1
    return ranks


def stratified_sample(data: DataSet, size: int, seed: int) -> DataSet:
    """With the classes in proportion, and at least three times as many rows as classes."""
    rows = shuffled(data.train, seed)
    counts, ranks = Counter(labels_of(rows)), ranks_in_class(rows)
    order = sorted(range(len(rows)), key=lambda index: ranks[index] / counts[rows[index][1]])
    chosen = [rows[index] for index in order[: max(size, 3 * len(counts))]]
    return DataSet(data.name, write_rows(data.name, chosen), data.test)


def thinned(path: Path, ratio: int) -> Path:
    """Its commonest class, and one row of each other class for every `ratio` rows of that."""
    rows = shuffled(path, 0)
    [(common, size)] = Counter(labels_of(rows)).most_common(1)
    ranked = zip(rows, ranks_in_class(rows), strict=True)
    kept = [row for row, rank in ranked if row[1] == common or rank < size // ratio]
    return write_rows(path.parent.name, kept)


def few_shot_sample(data: DataSet, per_class: int, test_rows: int, seed: int) -> DataSet:
    rows = shuffled(data.train, seed)
    chosen = [row for row, rank in zip(rows, ranks_in_class(rows), strict=True) if rank < per_class]
    test = shuffled(data.test, seed)[:test_rows]
    return DataSet(data.name, write_rows(data.name, chosen), write_rows(data.name, test))


def run_scores(run: Trained) -> Figures:
    """In the same form as a peer's."""
    return {
        "accuracy": run.result.test_accuracy,
        "macro_f1": run.result.test_macro_f1,
        "seconds": run.seconds,
        "gigabytes": run.gigabytes,
    }


def peer_scores(name: str, data: DataSet, **options: object) -> Figures:
    figures = run_peer(name, data.train, data.test, json.dumps(options))
    answers = labels_of(read_rows(data.test)), figures.pop("predicted")
    scores = {"accuracy": accuracy_score(*answers), "macro_f1": f1_score(*answers, average="macro")}
    return figures | scores


@remembered
def run_peer(*arguments: object) -> Figures:
    return measure_script("peers.py", *arguments)
