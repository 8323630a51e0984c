"""These benchmarks measure accuracy, cost and the behavioural probes on IMDB."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import torch
from datafiles import imdb_set, peer_scores
from measuring import (
    RESULTS,
    Measurements,
    TimedRun,
    Words,
    cache_on_disk,
    measure,
    train,
    train_uncached,
)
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
# Without the limit, this run could take over half an hour on a CPU without bf16.
LIMITED_PRETRAINED = ["recipe=pretrained", "trainer.minutes=25"]
RECIPES = {  # Each recipe has a title and its overrides.
    "fast": ("`fast`", []),
    "fast-2000": ("`fast`, 2,000 labels", [FEW_LABELS]),
    "best": ("`best`", ["recipe=best"]),
    "linear": ("`linear`", ["recipe=linear"]),
    "transformer": ("`transformer`", ["recipe=transformer"]),
    "fast-alone": ("`fast`, labels alone", ["data.unlabeled=false"]),
    "nbsvm": ("`nbsvm`", ["recipe=nbsvm"]),
    "nbsvm-2000": ("`nbsvm`, 2,000 labels", ["recipe=nbsvm", FEW_LABELS]),
    "pretrained": ("`pretrained`", LIMITED_PRETRAINED),
    "pretrained-2000": ("`pretrained`, 2,000 labels", ["recipe=pretrained", FEW_LABELS]),
}
REPEATED = "fast", "fast-2000"  # The other recipes get one seed.
PROBES = {"but": '"but"', "negation": "Negation", "late verdict": "Late verdict"}
MEASURES = "Test accuracy", '"but" pairs passed', "Negation pairs"


@cache_on_disk
def probe(run: Path, sentences: Path | None = None) -> Measurements:
    """Return each probe's pass rate and number of cases for a run, by the probe's title."""
    titles, flags = dict(PROBES), []
    if sentences:
        titles[str(sentences)], flags = "Sentences", ["--cases", sentences]
    answer = json.loads(measure("sentilab", "probe", run, "--json", *flags).stdout)
    suites = {suite["suite"]: (suite["rate"], suite["cases"]) for suite in answer["suites"]}
    return {title: suites[name] for name, title in titles.items()}


def pass_rates(runs: list[TimedRun], sentences: Path | None) -> dict[str, list[float]]:
    """Return each probe's pass rates, one for each run, by the probe's title."""
    probed = [probe(run.path, sentences) for run in runs]
    return {title: [one[title][0] for one in probed] for title in probed[0]}


@cache_on_disk
def predict(run: Path, file: Path, every: int, cascading: bool = True) -> Measurements:
    """Return a run's speed and accuracy on every `every`-th row of a file, from raw text."""
    predictor, rows = Predictor.load(run), read_rows(file)[::every]
    if not cascading:
        predictor.model.cascade = None
    started = time.perf_counter()
    answers = predictor.predict(texts_of(rows))
    rate = len(rows) / (time.perf_counter() - started)
    accuracy = accuracy_score(labels_of(rows), [answer.label for answer in answers])
    return {"rate": rate, "accuracy": accuracy, "rows": len(rows)}


def matmul_share(config: Config, token_rate: float, context: float) -> float:
    """Return the share of the machine's peak matrix-product rate that training reaches.

    The count covers the forward and backward products in the blocks, at the run's precision.
    `context` is the number of keys that each query attends to.
    """
    model = config.model
    weights = 4 * model.d_model**2 + 2 * model.d_model * model.ffn_width
    flops = 6 * model.num_layers * (weights + 2 * context * model.d_model)
    precision = "bf16" if uses_bf16(config.trainer.precision, torch.device("cpu")) else "fp32"
    return flops * token_rate / stock_speed("matmul")[precision]


def recipe_measurements(runs: list[TimedRun], test: Path) -> Measurements:
    """Return the measurements for a recipe's row of the table, from its runs with several seeds."""
    first, result = runs[0], runs[0].result
    measured = {
        "rows": f"{result.n_train:,} + {result.n_val:,}",
        "unlabeled": result.n_unlabeled,
        "accuracy": fmean(run.result.test_accuracy for run in runs),
        "seconds": fmean(run.seconds for run in runs),
        "gigabytes": max(run.gigabytes for run in runs),
        "predict_rate": predict(first.path, test, 5)["rate"],
    }
    if result.linear_test_accuracy is not None:
        measured["linear"] = fmean(run.result.linear_test_accuracy for run in runs)
    # The count assumes a backward pass, which a published model's frozen layers do not take.
    if not result.config.model.is_linear and result.config.init_from is None:
        context = first.setting("model.window") or result.config.data.max_length
        measured["matmul"] = matmul_share(result.config, first.throughput("tokens"), context)
    return measured


def speed_only_measurements(test: Path, rounds: int) -> dict[str, Measurements]:
    """Time three implementations of the tutorial's model, and extrapolate from a few steps."""
    stock, ours = [], []
    for turn in range(rounds):
        stock.append(stock_speed("pytorch", turn))
        run = first_steps(turn)
        texts, tokens = run.throughput("texts"), run.throughput("tokens")
        share = matmul_share(Config(), tokens, context=tokens / texts)
        ours.append({"train_rate": texts, "gigabytes": run.gigabytes, "matmul": share})
    models = {"`reference`": medians(ours) | {"predict_rate": predict(run.path, test, 5)["rate"]}}
    padded = {"Stock PyTorch": medians(stock), "transformers BERT": stock_speed("transformers")}
    for title, measured in padded.items():
        share = matmul_share(Config(), LENGTH * measured["train_rate"], LENGTH)
        models[title] = measured | {"matmul": share}
    return {title: one | {"seconds": extrapolated_seconds(one)} for title, one in models.items()}


def format_cells(measured: Measurements, tutorial: float) -> dict[str, str]:
    """Return a model's table cells by column title. `tutorial` is T, in seconds."""

    def format_if_measured(key: str, form: str) -> str:
        return format(measured[key], form) if key in measured else ""

    remark = "" if "accuracy" in measured else ", extrapolated"
    return {
        "Train + validation": format_if_measured("rows", ""),
        "Unlabeled": format_if_measured("unlabeled", ","),
        "Test accuracy": format_if_measured("accuracy", ".2%") or "speed only",
        "Linear part": format_if_measured("linear", ".2%"),
        "Time": duration(measured["seconds"]) + remark,
        "T / time": f"{tutorial / measured['seconds']:,.1f}",
        "Memory": f"{measured['gigabytes']:.1f} GB",
        "Predicts, reviews/s": f"{measured['predict_rate']:,.0f}",
        "Matrix-product rate": format_if_measured("matmul", ".0%"),
    }


def imdb(
    sentences: Path | None = None,
    models: Words = (*RECIPES, "fasttext", "speed-only"),
    seeds: int = 3,
    rounds: int = ROUNDS,
    plot: Path = RESULTS / "accuracy-time.png",
    overrides: Words = (),
) -> None:
    """Compare the recipes and their peers on IMDB by accuracy, cost and the probes.

    It also plots accuracy against time, in units of T, the tutorial's time on this machine.
    """
    data = imdb_set(*overrides)
    measured, reading, notes = {}, {}, []
    for name, (title, words) in RECIPES.items():
        if name not in models:
            continue
        runs = [
            train_uncached(f"imdb-{name}", *words, f"seed={seed}", "trainer.device=cpu", *overrides)
            for seed in range(seeds if name in REPEATED else 1)
        ]
        measured[title] = recipe_measurements(runs, data.test)
        reading[title] = pass_rates(runs, sentences)
        accuracies = ", ".join(f"{run.result.test_accuracy:.2%}" for run in runs)
        notes.append([title, accuracies, f"{runs[0].result.test_calibration_error:.3f}"])
    if "fasttext" in models:
        counts = {"rows": f"{len(read_rows(data.train)):,} + 0", "unlabeled": 0}
        measured["fastText"] = counts | peer_scores("fasttext", data, **BIGRAMS)
    tested = dict(measured)
    if "speed-only" in models:
        measured |= speed_only_measurements(data.test, rounds)

    tutorial = tutorial_seconds(rounds)
    print_rows("Model", {title: format_cells(one, tutorial) for title, one in measured.items()})
    print_table(["Model", "Each seed", "Calibration error"], notes)
    for title, rates in reading.items():
        reading[title] = {name: mean_and_range(shares) for name, shares in rates.items()}
    print_rows("Model", reading)
    print(f"T is {duration(tutorial)}.")
    points = {title: (one["seconds"] / tutorial, one["accuracy"]) for title, one in tested.items()}
    plot_against_time("IMDB", points, plot)


def cascade(rows: int = 2500, overrides: Words = ()) -> None:
    """Measure the speed and accuracy of `pretrained` with and without its cascade.

    It scores evenly spaced test reviews.
    """
    words = *LIMITED_PRETRAINED, "seed=0", "trainer.device=cpu", *overrides
    run, test = train_uncached("imdb-pretrained", *words), imdb_set(*overrides).test
    every, table = max(1, run.result.n_test // rows), []
    for title, cascading in (("With the cascade", True), ("The encoder reads all", False)):
        measured = predict(run.path, test, every, cascading)
        table.append([title, f"{measured['accuracy']:.2%}", f"{measured['rate']:,.1f}"])
    print_table(["`pretrained`", "Test accuracy", "Reviews/s"], table)


def mean_with_interval(seeds: Sequence[tuple[float, int]]) -> Interval:
    """Return the mean rate over the seeds, and the bounds of a 95% interval.

    Each item is one seed's rate and number of cases. The bounds cover both the Wilson interval over
    the cases and the t interval over the seeds.
    """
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
    """Tabulate and plot accuracy and the "but" probe against the number of labels.

    The points of `reference` are the two runs of the `reproduce` table.
    """
    common = "data.unlabeled=false", "data.test_size=5000", *overrides
    test = imdb_set(*common).test

    def groups_of_runs(recipe: str) -> list[list[TimedRun]]:
        if recipe == "reference":
            return [[experiment(name, overrides)] for name in ("sampled", "full")]
        words = [[f"recipe={recipe}", *common, f"data.train_size={size}"] for size in sizes]
        return [[train(recipe, *one, f"seed={seed}") for seed in range(seeds)] for one in words]

    def shares(run: TimedRun) -> list[tuple[float, int]]:
        # The stored accuracy will not do, since the tutorial's experiments have other test rows.
        tested, probed = predict(run.path, test, 1), probe(run.path)
        return [(tested["accuracy"], tested["rows"]), probed[PROBES["but"]], probed["Negation"]]

    rows, curves = [], {title: defaultdict(dict) for title in MEASURES}
    for recipe in models:
        for runs in groups_of_runs(recipe):
            size = runs[0].result.n_train + runs[0].result.n_val
            intervals = [mean_with_interval(one) for one in zip(*map(shares, runs), strict=True)]
            for title, interval in zip(MEASURES, intervals, strict=True):
                curves[title][recipe][size] = interval
            cells = ["{:.1%} ({:.1%} to {:.1%})".format(*interval) for interval in intervals]
            right = sum(run.result.sentences[2]["label"] == "negative" for run in runs)
            rows.append([f"`{recipe}`", f"{size:,}", *cells, f"{right} of {len(runs)}"])
    print_table(["Recipe", "Labels", *MEASURES, "Runs right on sentence 3"], rows)
    plot_against_labels({title: curves[title] for title in MEASURES[:2]}, plot)
