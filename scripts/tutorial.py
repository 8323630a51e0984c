"""The tables of docs/reference.md, and T: how long the tutorial takes with the stock model."""

from statistics import median

from measuring import Figures, Trained, Words, measure_script, remembered, train
from reporting import duration, print_table

REPORTED = {"sampled": (0.3814, 0.742), "full": (0.2347, 0.841)}  # its last loss and accuracy
TEXTS_IN_ALL = 12 * 25_000  # that it trains on, and it tests as many
ROUNDS = 3


def experiment(name: str, overrides: Words) -> Trained:
    return train(name, f"experiment={name}", *overrides)


def reproduce(models: Words = tuple(REPORTED), overrides: Words = ()) -> None:
    """The tutorial's two experiments, with its own figures in brackets."""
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
    """How quickly `reference` and the stock PyTorch model train, measured in turn."""
    rows = []
    for turn in range(rounds):
        stock = stock_speed("pytorch", turn)["train_rate"]
        ours = first_steps(turn).throughput("texts")
        rows.append([turn + 1, f"{stock:.1f}", f"{ours:.1f}", f"{ours / stock:.1f}"])
    print_table(["Round", "Stock, reviews/s", "`reference`, reviews/s", "Ratio"], rows)


def first_steps(turn: int) -> Trained:
    """The first 70 steps of the full experiment."""
    brief = "trainer.epochs=0.0447", "trainer.log_every=10", "data.test_size=16"
    return train(f"first-steps-{turn}", "experiment=full", "trainer.device=cpu", *brief)


@remembered
def stock_speed(name: str, turn: int = 0) -> Figures:
    """Each turn is measured anew."""
    return measure_script("stock.py", name)


def medians(turns: list[Figures]) -> Figures:
    return {key: median(turn[key] for turn in turns) for key in turns[0]}


def extrapolated_seconds(rates: Figures) -> float:
    """The tutorial's twelve epochs of training and testing, at these rates."""
    return TEXTS_IN_ALL / rates["train_rate"] + TEXTS_IN_ALL / rates["predict_rate"]


def tutorial_seconds(rounds: int) -> float:
    """T, the unit in which times from different machines compare."""
    return extrapolated_seconds(medians([stock_speed("pytorch", turn) for turn in range(rounds)]))
