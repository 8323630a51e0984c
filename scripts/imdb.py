"""Tables on IMDB: accuracy, cost, and how well the models read."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import torch
from datafiles import imdb_set, peer_scores
from measuring import RESULTS, Figures, Trained, Words, measure, remembered, train, train_uncached
from peers import BIGRAMS, labels_of, read_rows, texts_of
from reporting import (
    Interval,
    duration,
    mean_and_range,
    plot_against_labels,
    plot_against_time,
    print_rows,
    print_table,
)
from scipy import stats
from sklearn.metrics import accuracy_score
from stock import LENGTH
from tutorial import (
    ROUNDS,
    experiment,
    extrapolated_seconds,
    first_steps,
    medians,
    stock_speed,
    tutorial_seconds,
)

from sentilab import Predictor, metrics
from sentilab.config import Config
from sentilab.utils.devices import uses_bf16

FEW_LABELS = "data.train_size=2000"
RECIPES = {  # a title, and the words
    "fast": ("`fast`", []),
    "fast-2000": ("`fast`, 2,000 labels", [FEW_LABELS]),
    "best": ("`best`", ["recipe=best"]),
    "linear": ("`linear`", ["recipe=linear"]),
    "transformer": ("`transformer`", ["recipe=transformer"]),
    "fast-alone": ("`fast`, labels alone", ["data.unlabeled=false"]),
    "nbsvm": ("`nbsvm`", ["recipe=nbsvm"]),
    "nbsvm-2000": ("`nbsvm`, 2,000 labels", ["recipe=nbsvm", FEW_LABELS]),
    "pretrained": ("`pretrained`", ["recipe=pretrained"]),
    "pretrained-2000": ("`pretrained`, 2,000 labels", ["recipe=pretrained", FEW_LABELS]),
}
REPEATED = "fast", "fast-2000"  # the others get one seed
PROBES = {"but": '"but"', "negation": "Negation", "late verdict": "Late verdict"}
MEASURES = "Test accuracy", '"but" pairs passed', "Negation pairs"


@remembered
def probe(run: Path, sentences: Path | None = None) -> Figures:
    """By title, the share of each probe's cases that the run passes, and their number."""
    titles, flags = dict(PROBES), []
    if sentences:
        titles[str(sentences)], flags = "Sentences", ["--cases", sentences]
    answer = json.loads(measure("sentilab", "probe", run, "--json", *flags).stdout)
    suites = {suite["suite"]: (suite["rate"], suite["cases"]) for suite in answer["suites"]}
    return {title: suites[name] for name, title in titles.items()}


def pass_rates(runs: list[Trained], sentences: Path | None) -> dict[str, list[float]]:
    probed = [probe(run.path, sentences) for run in runs]
    return {title: [one[title][0] for one in probed] for title in probed[0]}


@remembered
def predict(run: Path, file: Path, every: int, cascading: bool = True) -> Figures:
    """From raw text."""
    predictor, rows = Predictor.load(run), read_rows(file)[::every]
    if not cascading:
        predictor.model.cascade = None
    started = time.perf_counter()
    answers = predictor.predict(texts_of(rows))
    rate = len(rows) / (time.perf_counter() - started)
    accuracy = accuracy_score(labels_of(rows), [answer.label for answer in answers])
    return {"rate": rate, "accuracy": accuracy, "rows": len(rows)}


def matmul_share(config: Config, token_rate: float, context: float) -> float:
    """Forward and backward products in the blocks, over the machine's rate in that precision."""
    model = config.model
    weights = 4 * model.d_model**2 + 2 * model.d_model * model.ffn_width
    flops = 6 * model.num_layers * (weights + 2 * context * model.d_model)
    precision = "bf16" if uses_bf16(config.trainer.precision, torch.device("cpu")) else "fp32"
    return flops * token_rate / stock_speed("matmul")[precision]


def recipe_figures(runs: list[Trained], test: Path) -> Figures:
    first, result = runs[0], runs[0].result
    figures = {
        "rows": f"{result.n_train:,} + {result.n_val:,}",
        "unlabeled": result.n_unlabeled,
        "accuracy": fmean(run.result.test_accuracy for run in runs),
        "seconds": fmean(run.seconds for run in runs),
        "gigabytes": max(run.gigabytes for run in runs),
        "predict_rate": predict(first.path, test, 5)["rate"],
    }
    if result.linear_test_accuracy is not None:
        figures["linear"] = fmean(run.result.linear_test_accuracy for run in runs)
    # A published model's frozen layers take no backward pass, which the count assumes.
    if not result.config.model.is_linear and result.config.init_from is None:
        context = first.setting("model.window") or result.config.data.max_length
        figures["matmul"] = matmul_share(result.config, first.throughput("tokens"), context)
    return figures


def speed_only_figures(test: Path, rounds: int) -> dict[str, Figures]:
    """The tutorial's model, built in three ways, and extrapolated from a few timed steps."""
    stock, ours = [], []
    for turn in range(rounds):
        stock.append(stock_speed("pytorch", turn))
        run = first_steps(turn)
        texts, tokens = run.throughput("texts"), run.throughput("tokens")
        share = matmul_share(Config(), tokens, context=tokens / texts)
        ours.append({"train_rate": texts, "gigabytes": run.gigabytes, "matmul": share})
    models = {"`reference`": medians(ours) | {"predict_rate": predict(run.path, test, 5)["rate"]}}
    padded = {"Stock PyTorch": medians(stock), "transformers BERT": stock_speed("transformers")}
    for title, figures in padded.items():
        share = matmul_share(Config(), LENGTH * figures["train_rate"], LENGTH)
        models[title] = figures | {"matmul": share}
    return {title: one | {"seconds": extrapolated_seconds(one)} for title, one in models.items()}


def formatted(figures: Figures, tutorial: float) -> dict[str, str]:
    def if_measured(key: str, form: str) -> str:
        return format(figures[key], form) if key in figures else ""

    remark = "" if "accuracy" in figures else ", extrapolated"
    return {
        "Train + validation": if_measured("rows", ""),
        "Unlabeled": if_measured("unlabeled", ","),
        "Test accuracy": if_measured("accuracy", ".2%") or "speed only",
        "Linear part": if_measured("linear", ".2%"),
        "Time": duration(figures["seconds"]) + remark,
        "T / time": f"{tutorial / figures['seconds']:,.1f}",
        "Memory": f"{figures['gigabytes']:.1f} GB",
        "Predicts, reviews/s": f"{figures['predict_rate']:,.0f}",
        "Matrix-product rate": if_measured("matmul", ".0%"),
    }


def imdb(
    sentences: Path | None = None,
    models: Words = (*RECIPES, "fasttext", "speed-only"),
    seeds: int = 3,
    rounds: int = ROUNDS,
    plot: Path = RESULTS / "accuracy-time.png",
    overrides: Words = (),
) -> None:
    """Recipes and their peers on IMDB: accuracy, cost, the probes, T and the plot."""
    data = imdb_set(*overrides)
    figures, reading, notes = {}, {}, []
    for name, (title, words) in RECIPES.items():
        if name not in models:
            continue
        runs = [
            train_uncached(f"imdb-{name}", *words, f"seed={seed}", "trainer.device=cpu", *overrides)
            for seed in range(seeds if name in REPEATED else 1)
        ]
        figures[title] = recipe_figures(runs, data.test)
        reading[title] = pass_rates(runs, sentences)
        accuracies = ", ".join(f"{run.result.test_accuracy:.2%}" for run in runs)
        notes.append([title, accuracies, f"{runs[0].result.test_calibration_error:.3f}"])
    if "fasttext" in models:
        counts = {"rows": f"{len(read_rows(data.train)):,} + 0", "unlabeled": 0}
        figures["fastText"] = counts | peer_scores("fasttext", data, **BIGRAMS)
    tested = dict(figures)
    if "speed-only" in models:
        figures |= speed_only_figures(data.test, rounds)

    tutorial = tutorial_seconds(rounds)
    print_rows("Model", {title: formatted(one, tutorial) for title, one in figures.items()})
    print_table(["Model", "Each seed", "Calibration error"], notes)
    for title, rates in reading.items():
        reading[title] = {name: mean_and_range(shares) for name, shares in rates.items()}
    print_rows("Model", reading)
    print(f"T is {duration(tutorial)}.")
    points = {title: (one["seconds"] / tutorial, one["accuracy"]) for title, one in tested.items()}
    plot_against_time("IMDB", points, plot)


def cascade(rows: int = 2500, overrides: Words = ()) -> None:
    """What the cascade of `pretrained` saves and costs, on an even sample of the test reviews."""
    words = "recipe=pretrained", "seed=0", "trainer.device=cpu", *overrides
    run, test = train_uncached("imdb-pretrained", *words), imdb_set(*overrides).test
    every, table = max(1, run.result.n_test // rows), []
    for title, cascading in (("With the cascade", True), ("The encoder reads all", False)):
        figures = predict(run.path, test, every, cascading)
        table.append([title, f"{figures['accuracy']:.2%}", f"{figures['rate']:,.1f}"])
    print_table(["`pretrained`", "Test accuracy", "Reviews/s"], table)


def with_interval(seeds: Sequence[tuple[float, int]]) -> Interval:
    """The mean share, and the wider of two 95% intervals: over the cases, and over the seeds."""
    shares = [share for share, _ in seeds]
    mean, (_, cases) = fmean(shares), seeds[0]
    low, high = metrics.wilson_interval(mean, cases)
    reach = stats.t.ppf(0.975, len(shares) - 1) * stats.sem(shares) if len(shares) > 1 else 0
    return mean, max(0, min(low, mean - reach)), min(1, max(high, mean + reach))


def data_scale(
    models: Words = ("fast", "nbsvm", "reference"),
    sizes: Sequence[int] = (500, 1000, 2000, 5000, 10_000, 25_000),
    seeds: int = 3,
    plot: Path = RESULTS / "more-data.png",
    overrides: Words = (),
) -> None:
    """Accuracy and the "but" probe against the number of labels, with the plot.

    `reference` stands for the two runs of `reproduce`.
    """
    common = "data.unlabeled=false", "data.test_size=5000", *overrides
    test = imdb_set(*common).test

    def groups_of_runs(recipe: str) -> list[list[Trained]]:
        if recipe == "reference":
            return [[experiment(name, overrides)] for name in ("sampled", "full")]
        words = [[f"recipe={recipe}", *common, f"data.train_size={size}"] for size in sizes]
        return [[train(recipe, *one, f"seed={seed}") for seed in range(seeds)] for one in words]

    def shares(run: Trained) -> list[tuple[float, int]]:
        # Not the stored accuracy, since the tutorial's experiments have test rows of their own.
        tested, probed = predict(run.path, test, 1), probe(run.path)
        return [(tested["accuracy"], tested["rows"]), probed[PROBES["but"]], probed["Negation"]]

    rows, curves = [], {title: defaultdict(dict) for title in MEASURES}
    for recipe in models:
        for runs in groups_of_runs(recipe):
            size = runs[0].result.n_train + runs[0].result.n_val
            intervals = [with_interval(one) for one in zip(*map(shares, runs), strict=True)]
            for title, interval in zip(MEASURES, intervals, strict=True):
                curves[title][recipe][size] = interval
            cells = ["{:.1%} ({:.1%} to {:.1%})".format(*interval) for interval in intervals]
            right = sum(run.result.sentences[2]["label"] == "negative" for run in runs)
            rows.append([f"`{recipe}`", f"{size:,}", *cells, f"{right} of {len(runs)}"])
    print_table(["Recipe", "Labels", *MEASURES, "Runs right on sentence 3"], rows)
    plot_against_labels({title: curves[title] for title in MEASURES[:2]}, plot)
