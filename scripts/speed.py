"""Training speed of the reference recipe against the stock PyTorch model, measured in turn.

python scripts/speed.py
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import Figures, installed, measure, print_table, remembered, throughput

ROUNDS = 3
TUTORIAL_TEXTS = 12 * 25_000  # trained on, and as many tested


def peer(name: str) -> Figures:
    took = measure(sys.executable, Path(__file__).with_name("peers.py"), name)
    figures = json.loads(took.stdout.splitlines()[-1])
    return figures | {"seconds": took.seconds, "gigabytes": took.gigabytes}


def reference() -> Figures:
    """Through the real command, on the first 70 steps of the full experiment."""
    short = "trainer.epochs=0.0447", "trainer.log_every=10", "data.test_size=16"
    with tempfile.TemporaryDirectory() as run:
        took = measure(installed("train"), "experiment=full", *short, f"hydra.run.dir={run}")
        return {
            "train_rate": throughput(Path(run), "texts"),
            "token_rate": throughput(Path(run), "tokens"),
            "gigabytes": took.gigabytes,
        }


def rounds() -> dict[str, list[Figures]]:
    def run() -> Figures:
        pairs = [(peer("stock"), reference()) for _ in range(ROUNDS)]
        return dict(zip(("stock", "reference"), zip(*pairs, strict=True), strict=True))

    return remembered("speed", run)


def medians(measurements: list[Figures]) -> Figures:
    return {key: statistics.median(m[key] for m in measurements) for key in measurements[0]}


def tutorial_seconds(rates: Figures) -> float:
    """Twelve epochs of training and testing at these rates."""
    return TUTORIAL_TEXTS / rates["train_rate"] + TUTORIAL_TEXTS / rates["predict_rate"]


def main() -> None:
    rates = {name: [m["train_rate"] for m in measured] for name, measured in rounds().items()}
    print_table(
        ["Round", "Stock, reviews/s", "`reference`, reviews/s", "Ratio"],
        [
            [number, f"{stock:.1f}", f"{ours:.1f}", f"{ours / stock:.1f}"]
            for number, (stock, ours) in enumerate(zip(*rates.values(), strict=True), 1)
        ],
    )


if __name__ == "__main__":
    main()
