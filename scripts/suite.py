"""The default and its peers on other people's data: the first table of docs/benchmarks.md.

pip install ".[bench]" && python scripts/suite.py FOLDER [--seeds 3] [--rows 200] [--recipes fast]

FOLDER has a subfolder for each set, with train.csv and test.csv, whose columns are text and label.
"""

import argparse
import csv
import json
import random
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import speed
from measuring import RESULTS, Figures, measure, plot, print_table, remembered, stamp, uncached
from sklearn.metrics import accuracy_score, f1_score
from suite_peers import read

ROWS_A_CLASS = 3  # at least, in a sample


def sample(path: Path, rows: int, seed: int) -> Path:
    """So many rows, with the classes in proportion."""
    pairs = list(zip(*read(path), strict=True))
    random.Random(seed).shuffle(pairs)
    sizes, taken, ranks = Counter(label for _, label in pairs), Counter(), []
    for _, label in pairs:
        ranks.append(taken[label] / sizes[label])
        taken[label] += 1
    chosen = sorted(range(len(pairs)), key=ranks.__getitem__)[
        : max(rows, ROWS_A_CLASS * len(sizes))
    ]
    return written(f"{path.parent.name}-{rows}-{seed}", [pairs[row] for row in chosen])


def written(name: str, pairs: list[tuple[str, str]]) -> Path:
    if not (target := RESULTS / f"{name}.csv").exists():
        RESULTS.mkdir(parents=True, exist_ok=True)
        with target.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *pairs])
    return target


def peer(name: str, training: Path, test: Path, *options: object) -> Figures:
    def run() -> Figures:
        took = measure(
            sys.executable,
            Path(__file__).with_name("suite_peers.py"),
            name,
            training,
            test,
            *options,
        )
        answers = read(test)[1], json.loads(took.stdout.splitlines()[-1])
        scores = {
            "test_accuracy": accuracy_score(*answers),
            "test_macro_f1": f1_score(*answers, average="macro"),
        }
        return scores | {"seconds": took.seconds, "gigabytes": took.gigabytes}

    return remembered(f"suite-{name}", run, stamp(training), stamp(test), options)


def on_one_set(folder: Path, args: argparse.Namespace) -> dict[str, list[Figures]]:
    """Each model's runs. On all the rows, only the default depends on the seed."""
    recipes = {"Default" if own == "fast" else f"`{own}`": own for own in args.recipes}
    runs: dict[str, list[Figures]] = {name: [] for name in [*recipes, "TF-IDF"]}
    test, whole = folder / "test.csv", folder / "train.csv"
    for seed in range(args.seeds):
        training = sample(whole, args.rows, seed) if args.rows else whole
        words = f"data.path={training}", f"data.test_path={test}", f"seed={seed}"
        name, inputs = (
            f"suite-{folder.name}-{args.rows or 'all'}-{seed}",
            [stamp(training), stamp(test)],
        )
        for title, recipe in recipes.items():
            if args.rows or seed == 0 or recipe == "fast":
                own = uncached(f"{name}-{recipe}", *words, f"recipe={recipe}", inputs=inputs)
                runs[title].append(own)
        if args.rows or seed == 0:
            runs["TF-IDF"].append(peer("tfidf", training, test))
    if args.fasttext and "Default" in runs:
        runs["fastText"] = [peer("fasttext", training, test)]
        runs["fastText, tuned"] = [
            peer("fasttext", training, test, round(runs["Default"][0]["seconds"]))
        ]
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, help="train on a sample, drawn anew for each seed")
    parser.add_argument("--no-fasttext", dest="fasttext", action="store_false")
    parser.add_argument("--recipes", nargs="+", default=["fast", "linear", "pretrained"])
    parser.add_argument("--sets", nargs="+", default=["*"], metavar="NAME")
    args = parser.parse_args()
    files = sorted(file for name in args.sets for file in args.folder.glob(f"{name}/train.csv"))
    sets = {file.parent.name: on_one_set(file.parent, args) for file in files}
    models = list(next(iter(sets.values())))

    def table(title: str, key: str, form: str, overall: Callable[[list[float]], float]) -> None:
        cells = {
            name: [fmean(run[key] for run in runs[model]) for model in models]
            for name, runs in sets.items()
        }
        cells[f"**{overall.__name__.removeprefix('f').capitalize()}**"] = [
            *map(overall, zip(*cells.values(), strict=True))
        ]
        print_table(
            [title, *models], [[name, *map(form.format, row)] for name, row in cells.items()]
        )

    table("Accuracy", "test_accuracy", "{:.2%}", fmean)
    table("Macro-F1", "test_macro_f1", "{:.3f}", fmean)
    table("Seconds", "seconds", "{:.1f}", sum)
    table("Memory, GB", "gigabytes", "{:.2f}", max)
    means = {
        model: [
            [fmean(run[key] for run in runs[model]) for runs in sets.values()]
            for key in ("seconds", "test_accuracy")
        ]
        for model in models
    }
    tutorial = speed.tutorial_seconds(remembered("stock", lambda: speed.peer("stock")))
    points = {
        model: (sum(times) / tutorial, fmean(shares)) for model, (times, shares) in means.items()
    }
    plot({"Mean of the sets": points}, RESULTS / "suite-time.png")
    if defaults := [run for runs in sets.values() for run in runs.get("Default", [])]:
        alone = fmean(run["linear_test_accuracy"] for run in defaults)
        print(f"The default's linear part alone: {alone:.2%}.")


if __name__ == "__main__":
    main()
