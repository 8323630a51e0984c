"""The language models, and what each is worth to a classifier with 2,000 labels.

python scripts/pretraining.py
"""

import os
import statistics

from measuring import RESULTS, Figures, duration, print_table, train

SEEDS = (0, 1, 2)
TEST_ROWS = {"mlm": 25_000, "gpt": 5000}  # full attention is slow to score
# Each start gets the training that suited it best on validation rows.
STARTS = {"pretrained": [], "random": ["init_weights=false", "trainer.epochs=4", "trainer.lr=1e-3"]}


def pretrain(recipe: str) -> Figures:
    os.environ["SENTILAB_CACHE"] = str(RESULTS / f"cache-{recipe}")  # so tokenizing is timed too
    return train(recipe, f"recipe={recipe}", "trainer.device=cpu")


def finetune(recipe: str, start: str) -> list[float]:
    data = "experiment=sampled", f"data.test_size={TEST_ROWS[recipe]}"
    settings = *data, f"init_from={RESULTS / recipe}", *STARTS[start], "trainer.threads=1"
    runs = (train(f"{recipe}-{start}-{seed}", *settings, f"seed={seed}") for seed in SEEDS)
    return [100 * run["test_accuracy"] for run in runs]


def main() -> None:
    models, gains = [], []
    for recipe in ("mlm", "gpt"):
        run = pretrain(recipe)
        perplexities = (run[f"{kind}_perplexity"] for kind in ("test", "bigram"))
        models.append(
            [
                f"`{recipe}`",
                f"{run['parameters']:,}",
                f"{run['history']['train'][-1]['epoch']:.2f}",
                f"{run['test_loss']:.3f}",
                *(f"{value:.1f}" if value else "" for value in perplexities),
                duration(run["seconds"]),
                f"{run['gigabytes']:.1f} GB",
            ]
        )
        random, pretrained = finetune(recipe, "random"), finetune(recipe, "pretrained")
        gain = statistics.mean(pretrained) - statistics.mean(random)
        spreads = (
            f"{statistics.mean(a):.2f}% ± {statistics.stdev(a):.2f}" for a in (random, pretrained)
        )
        gains.append([f"`{recipe}`", f"{TEST_ROWS[recipe]:,}", *spreads, f"{gain:+.1f}"])
    header = ["Recipe", "Parameters", "Passes", "Test loss", "Perplexity", "Bigram's"]
    print_table([*header, "Time", "Memory"], models)
    print_table(["Model", "Test reviews", "From random weights", "Pretrained", "Gain"], gains)


if __name__ == "__main__":
    main()
