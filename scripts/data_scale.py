"""Accuracy and the "but" probe against the number of labels: docs/more-data.md.

python scripts/data_scale.py [PLOT.png]        with any runs of scripts/reproduce.py
"""

import statistics
import sys
from collections import defaultdict

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter
from measuring import RESULTS, Figures, installed, measure, print_table, remembered
from scipy import stats

from sentilab import Predictor, metrics
from sentilab.analysis.probing import probe
from sentilab.data.imdb import TUTORIAL_SENTENCES
from sentilab.data.splits import load_splits
from sentilab.launch.compose import plan
from sentilab.runs.folder import RunFolder, finished_runs

TEST = "data.test_size=5000"
MEASURES = {"accuracy": "Test accuracy", "but": '"but" pairs passed', "negation": "Negation pairs"}


def sweep(recipe: str) -> list[RunFolder]:
    folder = RESULTS / f"data-scale-{recipe}"
    settings = f"recipe={recipe}", TEST, "hydra/launcher=joblib", f"hydra.sweep.dir={folder}"
    measure(installed("train"), "sweep=data_scale", *settings)
    return finished_runs([folder])


def examine(run: RunFolder) -> Figures:
    """Each measure as a share and the number of its trials."""
    predictor, result = Predictor.load(run.path), run.read_finished()
    accuracy, rows = result.test_accuracy, 5000
    if result.n_test != rows:  # the tutorial's experiments have test rows of their own
        test = load_splits(plan([TEST], sweeping=False)[0].config.data).test
        tokens = predictor.spec.tokenizer.encode(test.texts)
        accuracy = metrics.accuracy(predictor.probabilities(tokens), test.targets)
    figures = {suite.suite: (suite.rate, suite.cases) for suite in probe(predictor)}
    return figures | {
        "accuracy": (accuracy, rows),
        "labels": result.n_train + result.n_val,
        "sentence": predictor.predict(TUTORIAL_SENTENCES[2])[0].label,
    }


def with_interval(trials: list[tuple[float, int]]) -> tuple[float, float, float]:
    """The mean, and the wider of two 95% intervals: over the rows, and over the seeds."""
    shares = [share for share, _ in trials]
    mean = statistics.fmean(shares)
    low, high = metrics.wilson_interval(mean, trials[0][1])
    reach = stats.t.ppf(0.975, len(shares) - 1) * stats.sem(shares) if shares[1:] else 0
    return mean, max(0, min(low, mean - reach)), min(1, max(high, mean + reach))


def main() -> None:
    runs = {recipe: sweep(recipe) for recipe in ("fast", "nbsvm")}
    tutorial = (RunFolder(RESULTS / name) for name in ("sampled", "full"))
    if found := [run for run in tutorial if run.result.exists()]:
        runs["reference"] = found
    figure, rows = Figure(figsize=(9, 3.6), layout="constrained"), []
    panels = dict(zip(MEASURES, figure.subplots(1, 2), strict=False))
    for recipe, folders in runs.items():
        by_size = defaultdict(list)
        for run in folders:
            seen = remembered(f"probed-{recipe}-{run.path.name}", lambda run=run: examine(run))
            by_size[seen["labels"]].append(seen)
        points = {
            name: [with_interval([seed[name] for seed in seeds]) for seeds in by_size.values()]
            for name in MEASURES
        }
        for index, (size, seeds) in enumerate(by_size.items()):
            cells = ["{:.1%} ({:.1%} to {:.1%})".format(*points[name][index]) for name in MEASURES]
            right = sum(seed["sentence"] == "negative" for seed in seeds)
            rows.append([f"`{recipe}`", f"{size:,}", *cells, f"{right} of {len(seeds)}"])
        for name, axes in panels.items():
            reach = zip(
                *((mean - low, high - mean) for mean, low, high in points[name]), strict=True
            )
            means = [mean for mean, _, _ in points[name]]
            axes.errorbar(list(by_size), means, list(reach), fmt="o-", capsize=3, label=recipe)
    for name, axes in panels.items():
        axes.set(xscale="log", xlabel="Labelled reviews", ylabel=MEASURES[name])
        axes.set_xticks(sizes := [500, 2000, 5000, 25_000], [f"{size:,}" for size in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid(alpha=0.3)
    panels["accuracy"].legend()
    figure.savefig(sys.argv[1] if sys.argv[1:] else RESULTS / "more-data.png", dpi=120)
    print_table(["Recipe", "Labels", *MEASURES.values(), "Runs right on sentence 3"], rows)


if __name__ == "__main__":
    main()
