"""Time and memory at ten times the rows, and how quickly `predict` answers.

python scripts/scaling.py RUN        a finished `fast` run on IMDB
"""

import csv
import itertools
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measuring import (
    RESULTS,
    Figures,
    duration,
    installed,
    measure,
    print_table,
    remembered,
    stamp,
    train,
)

from sentilab import Predictor
from sentilab.data.corpus import Rows
from sentilab.data.splits import load_splits
from sentilab.runs.folder import RunFolder

ROWS = (100_000, 1_000_000)


def training(rows: int) -> Figures:
    """One pass over everything, with every kind of row in proportion."""
    sizes = [f"data.{kind}_size={rows}" for kind in ("train", "test", "unlabeled")]
    return train(f"scaling-{rows}", *sizes, "trainer.epochs=1")


def short_texts(reviews: Rows, rows: int, recipe: str) -> Figures:
    """On sentence-sized pieces of the reviews, each with its review's label."""
    path = RESULTS / f"pieces-{rows}.csv"
    pairs = (
        (text.split(), target) for text, target in zip(reviews.texts, reviews.targets, strict=True)
    )
    pieces = [(" ".join(w[at : at + 12]), t) for w, t in pairs for at in range(0, len(w) - 12, 12)]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *random.Random(0).sample(pieces, rows)])
    return train(f"pieces-{rows}-{recipe}", f"data.path={path}", f"recipe={recipe}")


def scoring(run: Path, texts: list[str], rows: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.csv"), Path(folder, "out.csv")
        with source.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["text"])
            writer.writerows([texts[row % len(texts)]] for row in range(rows))
        files = "--input", source, "--output", target
        took = measure(installed("predict"), "--checkpoint", run, *files)
    return {"seconds": took.seconds, "gigabytes": took.gigabytes}


def against_baselines(run: Path, reviews: list[str]) -> Figures:
    commands = {
        "import": [sys.executable, "-c", "import torch"],
        "answer": [installed("predict"), "--checkpoint", run, "A fine film."],
    }
    turns = [{name: measure(*words).seconds for name, words in commands.items()} for _ in range(7)]
    tokenizer = Predictor.load(run).spec.tokenizer
    started = time.perf_counter()
    tokenizer.encode(reviews)
    figures = {"tokenize": time.perf_counter() - started}
    figures["score"] = scoring(run, reviews, len(reviews))["seconds"]
    return figures | {name: statistics.median(turn[name] for turn in turns) for name in commands}


def main() -> None:
    run = Path(sys.argv[1])
    model = stamp(run / "model")
    test = load_splits(RunFolder(run).read_finished().config.data).test
    reviews = test.texts
    times = remembered("predict-times", lambda: against_baselines(run, reviews), model)
    pairs = [
        ('`predict "A fine film."`', "answer", '`python -c "import torch"`', "import"),
        (
            "`predict --input`, 25,000 test reviews",
            "score",
            "tokenizing them",
            "tokenize",
        ),
    ]
    print_table(
        ["Command", "Seconds", "Baseline", "Seconds", "Ratio"],
        [
            [name, f"{times[a]:.2f}", base, f"{times[b]:.2f}", f"{times[a] / times[b]:.2f}"]
            for name, a, base, b in pairs
        ],
    )
    trained = {f"`fast`, {n:,} reviews of each kind": training(n) for n in (2500, 25_000)}
    for recipe, n in itertools.product(("fast", "linear"), (30_000, 300_000)):
        trained[f"`{recipe}`, {n:,} short texts"] = short_texts(test, n, recipe)
    print_table(
        ["Training", "Time", "Memory"],
        [[n, duration(r["seconds"]), f"{r['gigabytes']:.2f} GB"] for n, r in trained.items()],
    )
    openings = [review[:80] for review in reviews]
    runs = {
        n: remembered(f"scoring-{n}", lambda n=n: scoring(run, openings, n), model) for n in ROWS
    }
    print_table(
        ["`predict --input`: rows of 80 characters", "Memory"],
        [[f"{n:,}", f"{r['gigabytes']:.2f} GB"] for n, r in runs.items()],
    )


if __name__ == "__main__":
    main()
