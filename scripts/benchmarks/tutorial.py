"""These benchmarks make the tables of docs/reference.md, and measure T.

T is the time that the tutorial takes with a stock PyTorch model. Times from different machines can
be compared in units of T.
"""

from statistics import median

from measuring import Measurements, TimedRun, Words, cache_on_disk, measure_script, train
from reporting import duration, print_table

# The tutorial reports this last loss and test accuracy for each experiment.
REPORTED = {"sampled": (0.3814, 0.742), "full": (0.2347, 0.841)}
TOTAL_TEXTS = 12 * 25_000  # The tutorial trains on this many texts, and tests as many.
ROUNDS = 3


def experiment(name: str, overrides: Words) -> TimedRun:
    """Return a run of the tutorial's "sampled" or "full" experiment."""
    return train(name, f"experiment={name}", *overrides)


def reproduce(models: Words = tuple(REPORTED), overrides: Words = ()) -> None:
    """Run the tutorial's two experiments, and show its reported results in brackets."""
    columns = []
    for name in models:
        run = experiment(name, overrides)
        result, (loss, accuracy) = run.result, REPORTED[name]
        cells = {
            "Train / test": f"{result.n_train:,} / {result.n_test:,}",
            "Parameters": f"{result.parameters:,}",
            "Last loss": f"{result.train_loss:.4f} ({loss})",
            "Test accuracy": f"**{result.test_accuracy:.2%}** ({accuracy:.2%})",
            "95% interval": "{:.1%} to {:.1%}".format(*result.test_interval),
            "Time, memory": f"{duration(run.seconds)}, {run.gigabytes:.1f} GB",
            "Threads": result.threads,
        }
        for answer in result.sentences:
            cells[f'"{answer["text"]}"'] = f"{answer['label']}, {answer['confidence']:.0%}"
        columns.append(cells)
    rows = [[title, *(cells[title] for cells in columns)] for title in columns[0]]
    print_table(["", *(f"`{name}`" for name in models)], rows)


def speed(rounds: int = ROUNDS) -> None:
    """Measure in turn how quickly `reference` and the stock PyTorch model train."""
    rows = []
    for turn in range(rounds):
        stock = stock_speed("pytorch", turn)["train_rate"]
        ours = first_steps(turn).throughput("texts")
        rows.append([turn + 1, f"{stock:.1f}", f"{ours:.1f}", f"{ours / stock:.1f}"])
    print_table(["Round", "Stock, reviews/s", "`reference`, reviews/s", "Ratio"], rows)


def first_steps(turn: int) -> TimedRun:
    """Return a run of the first 70 steps of the full experiment. Each `turn` is a new run."""
    brief = "trainer.epochs=0.0447", "trainer.log_every=10", "data.test_size=16"
    return train(f"first-steps-{turn}", "experiment=full", "trainer.device=cpu", *brief)


@cache_on_disk
def stock_speed(name: str, turn: int = 0) -> Measurements:
    """Return what stock.py measures for `name`. Each `turn` is a new measurement."""
    return measure_script("stock.py", name)


def medians(turns: list[Measurements]) -> Measurements:
    """Return the median of each measurement over the turns."""
    return {key: median(turn[key] for turn in turns) for key in turns[0]}


def extrapolated_seconds(rates: Measurements) -> float:
    """Return the time of the tutorial's twelve epochs of training and testing at these speeds."""
    return TOTAL_TEXTS / rates["train_rate"] + TOTAL_TEXTS / rates["predict_rate"]


def tutorial_seconds(rounds: int) -> float:
    """Return T, the time that the tutorial takes on this machine with the stock model."""
    return extrapolated_seconds(medians([stock_speed("pytorch", turn) for turn in range(rounds)]))
