"""What a search gains over its first trial, the default, on rows that neither has seen.

python scripts/searching.py FOLDER... [--trials 20] [--set KEY=VALUE...]

Each FOLDER has train.csv and test.csv, as for suite.py.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

from measuring import RESULTS, installed, measure, print_table, stamp, train

from sentilab.data.corpus import digest


def figures(folder: Path, args: argparse.Namespace) -> list[float]:
    words = f"data.path={folder / 'train.csv'}", f"data.test_path={folder / 'test.csv'}", *args.set
    name = f"search-{folder.name}-{digest(words)[:6]}"
    default, search = train(f"{name}-default", *words, inputs=stamp(folder)), RESULTS / name
    measure(installed("train"), *words, f"search.trials={args.trials}", f"hydra.run.dir={search}")
    trials = json.loads((search / "search.json").read_text())["trials"]
    runs = default, json.loads((search / "winner" / "result.json").read_text())
    scores = [run[f"{split}_accuracy"] for split in ("val", "test") for run in runs]
    cost = sum(trial["seconds"] for trial in trials) / trials[0]["seconds"]
    return [*scores, sum(trial["state"] == "pruned" for trial in trials), cost]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    sets = {folder.name: figures(folder, args) for folder in args.folders}
    sets["**Mean**"] = [*map(fmean, zip(*sets.values(), strict=True))]
    forms = [*["{:.2%}"] * 4, "{:.0f}", "{:.0f}"]
    header = ["Set", "Validation: default", "winner", "Test: default", "winner", "Pruned"]
    rows = [[name, *map(str.format, forms, own)] for name, own in sets.items()]
    print_table([*header, "Time, in default runs"], rows)
