"""`recipe=pretrained` beside SetFit and TF-IDF, on a few labels a class.

pip install ".[bench]" && python scripts/few_labels.py FOLDER... [--encoder ID] [--steps N]

Each FOLDER has train.csv and test.csv, as for suite.py.
"""

import argparse
import random
from pathlib import Path
from statistics import fmean

from measuring import Figures, print_table, stamp, train
from suite import peer, written
from suite_peers import read

from sentilab.launch.starting_point import ENGLISH

LABELS_A_CLASS, TEST_ROWS = 8, 500


def shuffled(path: Path, seed: int) -> list[tuple[str, str]]:
    pairs = list(zip(*read(path), strict=True))
    return random.Random(seed).sample(pairs, len(pairs))


def on_one_draw(folder: Path, draw: int, args: argparse.Namespace) -> dict[str, Figures]:
    """Each draw has its own sample of the test rows, too."""
    by_class: dict[str, list[tuple[str, str]]] = {}
    for pair in shuffled(folder / "train.csv", draw):
        by_class.setdefault(pair[1], []).append(pair)
    name = f"few-{folder.name}-{draw}"
    rows = written(name, [pair for own in by_class.values() for pair in own[:LABELS_A_CLASS]])
    test = written(f"{name}-test", shuffled(folder / "test.csv", draw)[:TEST_ROWS])
    words = f"init_from={args.encoder}", f"data.path={rows}", f"data.test_path={test}"
    return {
        "`pretrained`": train(f"{name}-{Path(args.encoder).name}", *words, inputs=stamp(rows)),
        "SetFit": peer("setfit", rows, test, args.encoder, args.steps),
        "TF-IDF": peer("tfidf", rows, test),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--encoder", default=ENGLISH)
    parser.add_argument("--steps", type=int, default=120, help="SetFit stops after so many")
    args = parser.parse_args()
    runs: dict[str, list[dict[str, Figures]]] = {folder.name: [] for folder in args.folders}
    for draw in range(args.draws):
        for folder in args.folders:
            runs[folder.name].append(on_one_draw(folder, draw, args))
    runs["**Mean**"] = [draw for draws in runs.values() for draw in draws]
    models = list(runs["**Mean**"][0])

    def cell(draws: list[dict[str, Figures]], model: str) -> str:
        means = (fmean(draw[model][key] for draw in draws) for key in ("test_accuracy", "seconds"))
        return "{:.1%} in {:.0f} s".format(*means)

    rows = [[name, *(cell(draws, model) for model in models)] for name, draws in runs.items()]
    print_table([f"{LABELS_A_CLASS} labels a class", *models], rows)


if __name__ == "__main__":
    main()
