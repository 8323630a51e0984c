"""These benchmarks measure a model's cost in use: exported, served, and on many rows."""

import json
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
import timeit
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from datafiles import DataSet, find_sets, imdb_set, write_rows
from measuring import (
    Measurements,
    TimedRun,
    Words,
    cache_on_disk,
    command_line,
    measure,
    train,
    train_uncached,
)
from peers import BIGRAMS, Classifier, Row, fit_fasttext, fit_tfidf, read_rows, texts_of
from reporting import duration, print_table
from suite import default_run

from sentilab import Predictor
from sentilab.runs.folder import RunFolder
from sentilab.utils.threads import use_threads

ROUNDS, MAX_TEXTS, SHORT_TEXT = 7, 3000, "A fine film, but too long."
CLIENTS = 1, 16, 64
PIECE_WORDS = 10
BARE_SERVER = """
from fastapi import FastAPI
from sentilab.serving.server import listen, serve, server_url
app, listener = FastAPI(), listen("127.0.0.1", 0)
@app.post("/predict")
async def nothing():
    return {}
print(server_url(listener), flush=True)
serve(app, listener)
"""
WRK_SCRIPT = """
local requests, turn = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(all, latency)
  local e = all.errors
  print(all.requests, all.duration, latency:percentile(50), latency:percentile(99),
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


def export_folder(run: TimedRun) -> Path:
    """Return the folder of a run's ONNX export, and write the export if it is missing."""
    folder = run.path / "export"
    if not folder.exists():
        measure("sentilab", "export", run.path, "--output", folder)
    return folder


def median_seconds(
    functions: list[Callable[[], object]], rounds: int, calls: int = 1
) -> np.ndarray:
    """Return the median time of one call to each function.

    The functions take turns, so that a drift in the machine's speed affects them all alike.
    """
    turns = [
        [timeit.timeit(function, number=calls) / calls for function in functions]
        for _ in range(rounds)
    ]
    return np.median(turns, axis=0)


@cache_on_disk
def start_up_seconds(model: Path, rounds: int) -> Measurements:
    """Return the median times of `predict` on one text and of a bare `import torch`."""
    ours, torch = [], []
    for _ in range(rounds):
        ours.append(measure("predict", "--checkpoint", model, SHORT_TEXT).seconds)
        torch.append(measure("python", "-c", "import torch").seconds)
    return {"predict": median(ours), "import": median(torch)}


def megabytes(folder: Path) -> float:
    """Return the total size of the files that are directly in a folder."""
    return sum(file.stat().st_size for file in folder.iterdir()) / 1e6


def compare_speeds(
    data: DataSet, runs: dict[str, TimedRun], peers: dict[str, Classifier], rounds: int
) -> None:
    """Print how quickly the runs, the first run's export and the peers predict on one core."""
    every = texts_of(read_rows(data.test))
    texts = every[:: math.ceil(len(every) / MAX_TEXTS)]
    folders = {title: RunFolder(run.path).model for title, run in runs.items()}
    folders["Its export"] = export_folder(first := next(iter(runs.values())))
    functions = {title: Predictor.load(folder).predict for title, folder in folders.items()} | peers
    with pin_to_one_core():
        many = median_seconds([partial(function, texts) for function in functions.values()], rounds)
        single = median_seconds(
            [partial(function, [SHORT_TEXT]) for function in functions.values()], rounds, 300
        )
    rows = []
    for title, batch_seconds, single_seconds in zip(functions, many, single, strict=True):
        size = f"{megabytes(folders[title]):.1f}" if title in folders else ""
        rows.append(
            [title, f"{len(texts) / batch_seconds:,.0f}", f"{1000 * single_seconds:.2f} ms", size]
        )
    print_table([data.name, "Texts/s", "One short text", "MB"], rows)
    for model in (first.path, folders["Its export"]):
        start = start_up_seconds(model, rounds)
        print(f"`predict` on {model}: {start['predict']:.2f} s; torch: {start['import']:.2f} s.")


@contextmanager
def pin_to_one_core() -> Iterator[None]:
    """Confine all threads of this process, and any that they start, to one core."""
    threads, cores = [int(name) for name in os.listdir("/proc/self/task")], os.sched_getaffinity(0)
    for thread in threads:
        os.sched_setaffinity(thread, {min(cores)})
    with use_threads(1):
        yield
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)


def prediction_speed(
    folder: Path, source: str = "banking77", rounds: int = ROUNDS, overrides: Words = ()
) -> None:
    """Time prediction on one core, beside fastText on IMDB and TF-IDF on another data set.

    The time runs from raw text to label. This table needs Linux.
    """
    [data], reviews = find_sets(folder, [source]), imdb_set(*overrides)
    brief = BIGRAMS | {"epoch": 2}  # More epochs would not change the speed of prediction.
    peers = {
        "fastText": fit_fasttext(read_rows(reviews.train), **brief),
        "fastText, on text as it is": fit_fasttext(read_rows(reviews.train), str, **brief),
    }
    runs = {
        "The default": train("imdb", *overrides),
        "`linear`": train("imdb", "recipe=linear", *overrides),
    }
    compare_speeds(reviews, runs, peers, rounds)
    peers = {"TF-IDF": fit_tfidf(read_rows(data.train))}
    compare_speeds(data, {"The default": default_run(data, overrides)}, peers, rounds)


@contextmanager
def run_server(*command: object) -> Iterator[str]:
    """Start a server with this command, yield the address of its /predict, and then stop it."""
    with subprocess.Popen(command_line(*command), stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            if not address:
                sys.exit("The server did not start.")
            yield f"{address}/predict"
        finally:
            server.terminate()


def measure_load(address: str, texts: list[str], clients: int, seconds: int) -> list[str]:
    """Load a server with wrk, and return cells for requests a second and p50 and p99 latency."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "load.lua").write_text(WRK_SCRIPT)
        Path(folder, "bodies").write_text("\n".join(json.dumps({"texts": [t]}) for t in texts))
        command = "wrk", "-t1", f"-c{clients}", f"-d{seconds}", "-s", "load.lua", address
        printed = subprocess.check_output([*command, "--", "bodies"], cwd=folder, text=True)
    requests, microseconds, p50, p99, errors = map(float, printed.splitlines()[-1].split())
    rate = f"{1e6 * requests / microseconds:,.0f}"
    if errors:
        rate += f", with {errors:,.0f} errors"
    return [rate, f"{p50 / 1000:.1f}", f"{p99 / 1000:.1f}"]


def serving_speed(
    folder: Path, source: str = "banking77", seconds: int = 8, overrides: Words = ()
) -> None:
    """Load `sentilab serve` on an export, and a FastAPI route that does nothing, with wrk."""
    if not shutil.which("wrk"):
        sys.exit("This table needs the load generator wrk on the PATH.")
    [data] = find_sets(folder, [source])
    export, texts = export_folder(default_run(data, overrides)), texts_of(read_rows(data.test))
    with (
        run_server("sentilab", "serve", export, "--port=0") as ours,
        run_server("python", "-c", BARE_SERVER) as bare,
    ):
        for address in (ours, bare):
            measure_load(address, texts, max(CLIENTS), seconds=2)  # This warms the server up.
        rows = [
            [n, *measure_load(ours, texts, n, seconds), *measure_load(bare, texts, n, seconds)]
            for n in CLIENTS
        ]
    latencies = "p50, ms", "p99, ms"
    print_table(["Clients", "Requests/s", *latencies, "Bare: requests/s", *latencies], rows)


@cache_on_disk
def scoring_cost(run: Path, file: Path) -> Measurements:
    """Return the time and memory that `predict --input` takes on a file."""
    with tempfile.TemporaryDirectory() as folder:
        files = "--input", file, "--output", Path(folder, "scored.csv")
        return measure("predict", "--checkpoint", run, *files).cost


def synthetic_texts(reviews: list[Row], count: int, words: int) -> list[Row]:
    """Return `count` rows, each of which joins random pieces of reviews that share its label."""
    pieces, rng = defaultdict(list), random.Random(0)
    for text, label in reviews:
        parts = text.split()
        for start in range(0, len(parts) - PIECE_WORDS, PIECE_WORDS):
            pieces[label].append(" ".join(parts[start : start + PIECE_WORDS]))
    labels = rng.choices(sorted(pieces), k=count)
    return [(" ".join(rng.choices(pieces[one], k=words // PIECE_WORDS)), one) for one in labels]


def scaling_cost(scale: float = 1.0, overrides: Words = ()) -> None:
    """Measure the time and memory to train on a million texts and to score five million.

    Both are also measured on a tenth as many texts.
    """
    reviews, rows = read_rows(imdb_set(*overrides).train), []

    def add_row(title: str, cost: Measurements) -> None:
        rows.append([title, duration(cost["seconds"]), f"{cost['gigabytes']:.2f} GB"])

    test = write_rows("test", synthetic_texts(read_rows(imdb_set(*overrides).test), 10_000, 50))
    for size in (round(scale * 100_000), round(scale * 1_000_000)):
        data = DataSet("scaling", write_rows("long", synthetic_texts(reviews, size, 50)), test)
        run = train_uncached(data.name, *data.words, *overrides)
        add_row(f"`train`, {size:,} texts of 50 words", vars(run))
    for size in (round(scale * 500_000), round(scale * 5_000_000)):
        file = write_rows("short", synthetic_texts(reviews, size, 10))
        add_row(f"`predict --input`, {size:,} texts of 10 words", scoring_cost(run.path, file))
    print_table(["Command", "Time", "Memory"], rows)
