"""The language models, and what each is worth to a classifier with 2,000 labels.

python scripts/pretraining.py [--minutes N] [--recipes mlm gpt denoise] [--set KEY=VALUE...]

With --minutes, each gets the token budget that takes so long. Without, it gets its own.
"""

import argparse
from statistics import fmean, stdev

from measuring import RESULTS, duration, print_table, train, training_seconds

SEEDS, PACE_TOKENS = (0, 1, 2), 1_000_000
LABELS = "experiment=sampled", "data.test_size=5000"
# Each start gets the training that suited it best on validation rows.
STARTS = {"random": ["init_weights=false", "trainer.epochs=4", "trainer.lr=1e-3"], "pretrained": []}


def budget(recipe: str, minutes: float, words: list[str]) -> int:
    brief = f"trainer.token_budget={PACE_TOKENS}", "trainer.log_every=10", "data.test_size=10"
    train(f"pace-{recipe}", f"recipe={recipe}", *words, *brief)
    return round(PACE_TOKENS * 60 * minutes / training_seconds(RESULTS / f"pace-{recipe}"))


def row(recipe: str, args: argparse.Namespace) -> list[str]:
    name, words = f"{recipe}-{args.minutes or 'default'}", [f"recipe={recipe}", *args.set]
    if args.minutes:
        words.append(f"trainer.token_budget={budget(recipe, args.minutes, args.set)}")
    run = train(name, *words)
    cells = [
        f"`{recipe}`",
        f"{run['config']['trainer']['token_budget'] / 1e6:.0f}M",
        duration(training_seconds(RESULTS / name)),
        f"{run['test_loss']:.2f}",
    ]
    for start, own in STARTS.items():
        words = [*LABELS, f"init_from={RESULTS / name}", *own, *args.set]
        runs = [train(f"{name}-{start}-{seed}", *words, f"seed={seed}") for seed in SEEDS]
        scores = [100 * run["test_accuracy"] for run in runs]
        cells.append(f"{fmean(scores):.1f}% ± {stdev(scores):.1f}")
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--recipes", nargs="+", default=["mlm", "gpt", "denoise"])
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    header = ["Recipe", "Tokens", "Training", "Test loss", "From random weights", "Pretrained"]
    print_table(header, [row(recipe, args) for recipe in args.recipes])
