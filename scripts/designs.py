"""Attention, experts, state-space layers and the hybrid, at equal training time.

python scripts/designs.py FOLDER... [--set KEY=VALUE...]

Each FOLDER has train.csv and test.csv, as for suite.py. IMDB and each of them get a sweep folder.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean, stdev

from measuring import RESULTS, installed, measure, print_table, train, training_seconds

DESIGNS = {
    "attention": "model.mixer=attention",
    "moe": "model.ffn=moe",
    "ssm": "model.mixer=ssm",
    "hybrid": "model.mixer=hybrid",
}
COMMON = "recipe=finetune tokenizer=trained model.window=0 trainer.batch_size=32 trainer.lr=3e-3"
IMDB = "data.max_length=128 data.test_size=5000"
SEEDS = 3


def sweep(name: str, words: list[str], epochs: float) -> list[str]:
    """Attention makes so many passes, and each other design as many as take the same time."""
    folder, rates = RESULTS / f"designs-{name}", {}
    for design, word in DESIGNS.items():
        brief = f"trainer.epochs={epochs / 6:.2f}", "trainer.log_every=10", "data.test_size=10"
        train(f"pace-{name}-{design}", *words, word, *brief)
        rates[design] = 1 / training_seconds(RESULTS / f"pace-{name}-{design}")
    for design, word in DESIGNS.items():
        passes = f"trainer.epochs={epochs * rates[design] / rates['attention']:.2f}"
        seeds = f"seed=range({SEEDS})", f"hydra.sweep.dir={folder}"
        measure(installed("train"), "-m", *words, word, passes, *seeds)
    print(measure(installed("sentilab"), "compare", folder).stdout, "\n")
    runs = [folder / str(job) for job in range(SEEDS * len(DESIGNS))]
    return [name, *(cell(runs[first : first + SEEDS]) for first in range(0, len(runs), SEEDS))]


def cell(runs: list[Path]) -> str:
    results = [json.loads((run / "result.json").read_text()) for run in runs]
    scores = [100 * result["test_accuracy"] for result in results]
    passes = results[0]["config"]["trainer"]["epochs"]
    seconds = fmean(map(training_seconds, runs))
    return f"{fmean(scores):.1f}% ± {stdev(scores):.1f}, {passes:.1f} passes in {seconds:.0f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    common = [*COMMON.split(), *args.set]
    rows = [sweep("imdb", [*common, *IMDB.split()], 1.2)]
    for own in args.folders:
        files = f"data.path={own / 'train.csv'}", f"data.test_path={own / 'test.csv'}"
        rows.append(sweep(own.name, [*common, *files], 6))
    print_table(["Set", *DESIGNS], rows)
