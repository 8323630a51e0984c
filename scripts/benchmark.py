"""Accuracy, time and memory of the recipes and their peers: the main tables of docs/benchmarks.md.

pip install ".[bench]" && python scripts/benchmark.py [--sentences FILE] [--plot FILE]
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import speed
import torch
from measuring import (
    RESULTS,
    Figures,
    duration,
    plot,
    print_table,
    remembered,
    throughput,
    train,
    uncached,
)
from reading import PROBES, reading

from sentilab import Predictor
from sentilab.config import Config, from_dict
from sentilab.data.splits import load_splits
from sentilab.utils.devices import uses_bf16

SEEDS = (0, 1, 2)
FEW_LABELS = "data.train_size=2000"
RECIPES = {  # a folder's name, the seeds, and the overrides
    "`fast`": ("fast", SEEDS),
    "`fast`, 2,000 labels": ("fast-2000", SEEDS, FEW_LABELS),
    "`best`": ("best", [0], "recipe=best"),
    "`linear`": ("linear", [0], "recipe=linear"),
    "`fast`, labels alone": ("fast-alone", [0], "data.unlabeled=false"),
    "`nbsvm`": ("nbsvm", [0], "recipe=nbsvm"),
    "`nbsvm`, 2,000 labels": ("nbsvm-2000", [0], "recipe=nbsvm", FEW_LABELS),
}


def predict_rate(name: str, run: Figures) -> float:
    """Reviews a second from raw text, on every fifth test review."""

    def timed() -> Figures:
        predictor = Predictor.load(RESULTS / name)
        texts = load_splits(from_dict(Config, run["config"]).data).test.texts[::5]
        started = time.perf_counter()
        predictor.predict(texts)
        return {"rate": len(texts) / (time.perf_counter() - started)}

    return remembered(f"{name}-predict", timed)["rate"]


def matmul_share(config: Config, token_rate: float, context: float) -> float:
    """Forward and backward products in the blocks, over the machine's rate in that precision."""
    model = config.model
    weights = 4 * model.d_model**2 + 2 * model.d_model * model.ffn_width
    flops = 6 * model.num_layers * (weights + 2 * context * model.d_model)
    precision = "bf16" if uses_bf16(config.trainer.precision, torch.device("cpu")) else "fp32"
    return flops * token_rate / remembered("matmul", lambda: speed.peer("matmul"))[precision]


def recipe(sentences: Path | None, name: str, seeds: Sequence[int], *overrides: str) -> Figures:
    runs = [uncached(f"{name}-{s}", *overrides, f"seed={s}", "trainer.device=cpu") for s in seeds]
    read = [reading(RESULTS / f"{name}-{seed}", sentences) for seed in seeds]
    averaged = "test_accuracy", "linear_test_accuracy", "seconds"
    figures = runs[0] | {
        key: statistics.mean(run[key] for run in runs) for key in averaged if runs[0][key]
    }
    figures |= {
        "accuracies": [run["test_accuracy"] for run in runs],
        "reading": {key: [seed[key] for seed in read] for key in read[0]},
        "gigabytes": max(run["gigabytes"] for run in runs),
        "predict_rate": predict_rate(f"{name}-0", runs[0]),
    }
    config = from_dict(Config, runs[0]["config"])
    if not config.model.is_linear:
        tokens = throughput(RESULTS / f"{name}-0", "tokens")
        figures["share"] = matmul_share(
            config, tokens, runs[0]["resolved"].get("model.window", config.data.max_length)
        )
    return figures


def speed_only() -> dict[str, Figures]:
    stock, reference = map(speed.medians, speed.rounds().values())
    brief = train("reference", "experiment=sampled", "trainer.epochs=1")
    reference["predict_rate"] = predict_rate("reference", brief)
    context = reference["token_rate"] / reference["train_rate"]
    reference["share"] = matmul_share(Config(), reference["token_rate"], context)
    bert = remembered("transformers", lambda: speed.peer("transformers"))
    for padded in (stock, bert):
        padded["share"] = matmul_share(Config(), 256 * padded["train_rate"], 256)
    rows = {"`reference`": reference, "Stock PyTorch": stock, "transformers BERT": bert}
    return {name: row | {"seconds": speed.tutorial_seconds(row)} for name, row in rows.items()}


def spread(shares: list[float]) -> str:
    mean = f"{statistics.mean(shares):.1%}"
    return f"{mean} ({min(shares):.1%} to {max(shares):.1%})" if shares[1:] else mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=Path, help="labelled, and never trained on")
    parser.add_argument("--plot", type=Path, default=RESULTS / "accuracy-time.png")
    args = parser.parse_args()
    rows = {title: recipe(args.sentences, *spec) for title, spec in RECIPES.items()}
    rows["fastText"] = remembered("fasttext", lambda: speed.peer("fasttext"))
    extrapolated = speed_only()
    tutorial = extrapolated["Stock PyTorch"]["seconds"]
    header = ["Model", "Train + validation", "Unlabeled", "Test accuracy", "Linear part"]
    print_table(
        [*header, "Time", "T / time", "Memory", "Predicts, reviews/s", "Matrix-product rate"],
        [
            [
                name,
                f"{row['n_train']:,} + {row['n_val']:,}" if name in rows else "25,000 + 0",
                f"{row.get('n_unlabeled', 0):,}",
                f"{row['test_accuracy']:.2%}" if name in rows else "speed only",
                f"{row['linear_test_accuracy']:.2%}" if row.get("linear_test_accuracy") else "",
                duration(row["seconds"]) + ("" if name in rows else ", extrapolated"),
                f"{tutorial / row['seconds']:,.1f}",
                f"{row['gigabytes']:.1f} GB",
                f"{row['predict_rate']:,.0f}",
                f"{row['share']:.0%}" if "share" in row else "",
            ]
            for name, row in (rows | extrapolated).items()
        ],
    )
    for name, row in rows.items():
        if len(row.get("accuracies", [])) > 1:
            print(f"Seeds of {name}: {', '.join(f'{a:.2%}' for a in row['accuracies'])}.")
    print(f"Calibration error of `fast`: {rows['`fast`']['test_calibration_error']:.4f}.\n")
    read = {name: row["reading"].values() for name, row in rows.items() if "reading" in row}
    header = ["Model", *PROBES, *["Sentences"] * bool(args.sentences)]
    print_table(header, [[name, *map(spread, shares)] for name, shares in read.items()])
    points = {name: (row["seconds"] / tutorial, row["test_accuracy"]) for name, row in rows.items()}
    plot({"IMDB": points}, args.plot)


if __name__ == "__main__":
    main()
