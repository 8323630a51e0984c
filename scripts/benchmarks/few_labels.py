"""This benchmark follows the path from no labels, through a few, to a small student."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean

from datafiles import (
    DataSet,
    few_shot_sample,
    find_sets,
    peer_scores,
    read_shuffled_rows,
    run_scores,
    write_rows,
)
from measuring import Measurements, TimedRun, Words, train
from reporting import print_table

from sentilab import Predictor

TEST_ROWS = 1000


def few_labels(
    folder: Path,
    sets: Words = ("banking77", "clinc150", "trec6", "sst2", "emotion"),
    seeds: int = 3,
    encoder: str = "intfloat/e5-small-v2",
    steps: int = 120,
    jobs: int = 1,
    overrides: Words = (),
) -> None:
    """Measure `pretrained` with 0, 2 and 8 labels a class, beside a student and the peers.

    The other training texts are unlabeled. Each seed draws other labelled rows. With `--steps 0`,
    SetFit is left out.
    """
    words = [f"init_from={encoder}", *overrides]
    columns = {
        "No labels": lambda data, _: run_scores(without_labels(data, words)),
        "2 labels a class": partial(with_labels, 2, words),
        "8 labels a class": partial(with_labels, 8, words),
        "SetFit, 8": partial(with_peer, "setfit", encoder=encoder, max_steps=steps),
        "TF-IDF, 8": partial(with_peer, "tfidf"),
    }
    if not steps:
        del columns["SetFit, 8"]
    found = [with_test_sample(data) for data in find_sets(folder, sets)]
    with ThreadPoolExecutor(jobs) as pool:

        def draws(name: str, data: DataSet) -> list:
            count = 1 if name == "No labels" else seeds
            return [pool.submit(columns[name], data, seed) for seed in range(count)]

        pending = {name: [draws(name, data) for data in found] for name in columns}
        cells = {
            name: [[draw.result() for draw in of_set] for of_set in column]
            for name, column in pending.items()
        }
        students = pool.map(partial(distil, words, overrides), found)
        cells["Student of no labels"] = [[student] for student in students]

    def cell(runs: list[Measurements]) -> str:
        accuracy, seconds = (fmean(run[key] for run in runs) for key in ("accuracy", "seconds"))
        return f"{accuracy:.1%}, {seconds:.0f} s"

    rows = [
        [name, *map(cell, column), cell([run for of_set in column for run in of_set])]
        for name, column in cells.items()
    ]
    print_table(["", *(data.name for data in found), "Mean"], rows)
    speeds = [f"{student['speedup']:.0f}" for [student] in cells["Student of no labels"]]
    print(f"The students predict {', '.join(speeds)} times as fast as their teachers.")


def with_test_sample(data: DataSet) -> DataSet:
    """Return the data set with at most TEST_ROWS of its test rows."""
    rows = read_shuffled_rows(data.test, 0)[:TEST_ROWS]
    return DataSet(data.name, data.train, write_rows(data.name, rows))


def hide_labels(data: DataSet) -> tuple[Path, str]:
    """Return a file of the training texts without labels, and the override for the classes."""
    rows = read_shuffled_rows(data.train, 0)
    classes = ",".join(sorted({label for _, label in rows}))
    return write_rows(data.name, [(text, "") for text, _ in rows]), f"data.classes=[{classes}]"


def without_labels(data: DataSet, words: Words) -> TimedRun:
    """Train from the classes' names and the unlabeled texts."""
    texts, classes = hide_labels(data)
    return train(f"{data.name}-0", *data.words, f"data.path={texts}", classes, *words)


def with_labels(per_class: int, words: Words, data: DataSet, seed: int) -> Measurements:
    """Train on some labelled rows of each class and on the unlabeled texts."""
    sample, (texts, classes) = few_shot_sample(data, per_class, TEST_ROWS, seed), hide_labels(data)
    unlabeled = f"data.unlabeled_path={texts}"
    return run_scores(train(f"{data.name}-{per_class}", *sample.words, unlabeled, classes, *words))


def with_peer(name: str, data: DataSet, seed: int, **options: object) -> Measurements:
    """Train a peer on the same 8 rows of each class."""
    return peer_scores(name, few_shot_sample(data, 8, TEST_ROWS, seed), **options)


def distil(words: Words, overrides: Words, data: DataSet) -> Measurements:
    """Train the default on the answers of the model without labels, and compare their speeds."""
    teacher, (texts, _) = without_labels(data, words), hide_labels(data)
    lesson = f"data.path={texts}", f"teacher={teacher.path}"
    student = train(f"{data.name}-student", *data.words, *lesson, *overrides)
    sample = [text for text, _ in read_shuffled_rows(data.test, 0)[:300]]

    def seconds_to_predict(run: TimedRun) -> float:
        predictor = Predictor.load(run.path)
        predictor.predict(sample[:10])
        started = time.perf_counter()
        predictor.predict(sample)
        return time.perf_counter() - started

    speedup = seconds_to_predict(teacher) / seconds_to_predict(student)
    return run_scores(student) | {"speedup": speedup}
