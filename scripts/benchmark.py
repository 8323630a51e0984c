"""Accuracy, time and memory of the recipes and their peers: the main tables of docs/benchmarks.md.

pip install ".[bench]" && python scripts/benchmark.py [PLOT.png]
"""

import os
import statistics
import sys
import time
from pathlib import Path

import speed
import torch
from exported import print_exports
from matplotlib.figure import Figure
from measuring import RESULTS, Figures, duration, print_table, remembered, throughput, train

from sentilab import Predictor
from sentilab.config import Config, from_dict
from sentilab.data.splits import load_splits
from sentilab.utils.devices import uses_bf16

SEEDS = (0, 1, 2)
FEW_LABELS = "experiment=sampled", "data.test_size=25000"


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


def recipe(name: str, *overrides: str, seeds: tuple[int, ...] = (0,)) -> Figures:
    runs = [train(f"{name}-{s}", *overrides, f"seed={s}", "trainer.device=cpu") for s in seeds]
    figures = runs[0] | {
        "accuracies": [run["test_accuracy"] for run in runs],
        "test_accuracy": statistics.mean(run["test_accuracy"] for run in runs),
        "seconds": statistics.mean(run["seconds"] for run in runs),
        "gigabytes": max(run["gigabytes"] for run in runs),
        "predict_rate": predict_rate(f"{name}-0", runs[0]),
    }
    config = from_dict(Config, runs[0]["config"])
    if not config.model.is_linear:
        tokens = throughput(RESULTS / f"{name}-0", "tokens")
        figures["share"] = matmul_share(config, tokens, config.model.window)
    return figures


def speed_only() -> dict[str, Figures]:
    stock, reference = map(speed.medians, speed.rounds().values())
    reference["predict_rate"] = predict_rate("sampled", train("sampled", "experiment=sampled"))
    context = reference["token_rate"] / reference["train_rate"]
    reference["share"] = matmul_share(Config(), reference["token_rate"], context)
    bert = remembered("transformers", lambda: speed.peer("transformers"))
    for padded in (stock, bert):
        padded["share"] = matmul_share(Config(), 256 * padded["train_rate"], 256)
    rows = {"`reference`": reference, "Stock PyTorch": stock, "transformers BERT": bert}
    return {name: row | {"seconds": speed.tutorial_seconds(row)} for name, row in rows.items()}


def plot(rows: dict[str, Figures], path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, row in rows.items():
        point = row["seconds"], 100 * row["test_accuracy"]
        axes.plot(*point, "o", color="C0" if "`" in name else "C7")
        axes.annotate(name.replace("`", ""), point, xytext=(7, -3), textcoords="offset points")
    axes.set(xscale="log", xlabel="Seconds for the whole command", ylabel="IMDB test accuracy, %")
    axes.margins(x=0.25, y=0.12)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=130)


def main() -> None:
    extrapolated = speed_only()
    os.environ["SENTILAB_CACHE"] = str(RESULTS / "cache")  # empty, until the next line fills it
    cold = train("fast-cold", "experiment=full", "recipe=fast", "trainer.device=cpu")["seconds"]
    rows = {
        "`fast`": recipe("fast", "experiment=full", "recipe=fast", seeds=SEEDS),
        "`linear`": recipe("linear", "experiment=full", "recipe=linear"),
        "`fast`, labels alone": recipe(
            "fast-alone", "experiment=full", "recipe=fast", "data.unlabeled=false"
        ),
        "`best`": recipe("best", "experiment=full", "recipe=best"),
        "`nbsvm`": recipe("nbsvm", "experiment=full", "recipe=nbsvm"),
        "fastText": remembered("fasttext", lambda: speed.peer("fasttext")),
        "`fast`, 2,000 labels": recipe("fast-2000", *FEW_LABELS, "recipe=fast"),
        "`nbsvm`, 2,000 labels": recipe("nbsvm-2000", *FEW_LABELS, "recipe=nbsvm"),
    }
    tutorial = extrapolated["Stock PyTorch"]["seconds"]
    header = ["Model", "Train + validation", "Unlabeled", "Test accuracy", "Time", "T / time"]
    print_table(
        [*header, "Memory", "Predicts, reviews/s", "Matrix-product rate"],
        [
            [
                name,
                f"{row['n_train']:,} + {row['n_val']:,}" if name in rows else "25,000 + 0",
                f"{row.get('n_unlabeled', 0):,}",
                f"{row['test_accuracy']:.2%}" if name in rows else "speed only",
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
    alone = rows["`fast`"]["linear_test_accuracy"]
    print(f"The linear part of `fast` alone, with the first seed: {alone:.2%}.")
    print(f"Calibration error of `fast`: {rows['`fast`']['test_calibration_error']:.4f}.")
    print(f"With an empty token cache, `fast` takes {duration(cold)}.\n")
    print_exports([RESULTS / name for name in ("sampled", "fast-0", "best-0")])
    plot(rows, Path(sys.argv[1]) if sys.argv[1:] else RESULTS / "accuracy-time.png")


if __name__ == "__main__":
    main()
