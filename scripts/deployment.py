"""What a model costs in use: as an export, behind the server, and on many rows."""

import itertools
import json
import math
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from datafiles import DataSet, find_sets, imdb_set, write_rows
from measuring import Figures, Trained, Words, command_line, measure, remembered, train
from peers import BIGRAMS, Classifier, Row, fit_fasttext, fit_tfidf, read_rows, texts_of
from reporting import duration, print_table
from suite import default_run

from sentilab import Predictor
from sentilab.cli.console import keep_freed_memory

ROUNDS, MOST_TEXTS, SHORT_TEXT = 7, 3000, "A fine film, but too long."
CLIENTS = 1, 16, 64
PIECE_WORDS = 12
BARE_SERVER = """
from fastapi import FastAPI
from sentilab.serving.server import address_of, listen, serve
app, listener = FastAPI(), listen("127.0.0.1", 0)
@app.post("/predict")
async def nothing():
    return {}
print(address_of(listener), flush=True)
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
forked_peer: Classifier  # a pool's processes inherit it, since fastText cannot be pickled


def exported(run: Trained) -> Path:
    folder = run.path / "export"
    if not folder.exists():
        measure("sentilab", "export", run.path, "--output", folder)
    return folder


def median_seconds(ways: list[Callable[[], object]], rounds: int, calls: int = 1) -> np.ndarray:
    """For a call of each. They take turns, so that the machine's drift slows them alike."""
    turns = [[timeit.timeit(way, number=calls) / calls for way in ways] for _ in range(rounds)]
    return np.median(turns, axis=0)


@remembered
def start_up_seconds(model: Path, rounds: int) -> Figures:
    """Of `predict` on one text, and of a bare import of torch."""
    ours, torch = [], []
    for _ in range(rounds):
        ours.append(measure("predict", "--checkpoint", model, SHORT_TEXT).seconds)
        torch.append(measure("python", "-c", "import torch").seconds)
    return {"predict": median(ours), "import": median(torch)}


def ask_forked_peer(texts: list[str]) -> list[str]:
    return forked_peer(texts)


def compare_export(run: Trained, data: DataSet, title: str, peer: Classifier, rounds: int) -> None:
    global forked_peer
    forked_peer, export, cores = peer, exported(run), os.cpu_count() or 1
    every = texts_of(read_rows(data.test))
    texts = every[:: math.ceil(len(every) / MOST_TEXTS)]
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        ours = Predictor.load(export), Predictor.load(run.path)
        shared_out = partial(pool.map, ask_forked_peer, [texts[at::cores] for at in range(cores)])
        many = median_seconds([*(partial(one.predict, texts) for one in ours), shared_out], rounds)
    ways = [*(partial(one.predict, SHORT_TEXT) for one in ours), partial(peer, [SHORT_TEXT])]
    single = median_seconds(ways, rounds, calls=300)
    names = "Export", "`Predictor` on the run", title
    rows = [
        [name, f"{len(texts) / of_many:,.0f}", f"{1000 * of_one:.2f} ms"]
        for name, of_many, of_one in zip(names, many, single, strict=True)
    ]
    print_table([data.name, "Texts/s", "One short text"], rows)

    checked = [*texts[::3], max(every, key=len)]
    answers = [[list(a.probabilities.values()) for a in one.predict(checked)] for one in ours]
    gap = np.abs(np.subtract(*answers)).max()
    megabytes = sum(file.stat().st_size for file in export.iterdir()) / 1e6
    print(f"The export takes {megabytes:.1f} MB, and its probabilities are within {gap:.0e}.")
    start = start_up_seconds(export, rounds)
    print(f"`predict` takes {start['predict']:.2f} s, `import torch` {start['import']:.2f} s.\n")


def exports(
    folder: Path, source: str = "banking77", rounds: int = ROUNDS, overrides: Words = ()
) -> None:
    """Exports beside `Predictor`, and beside fastText on IMDB and TF-IDF on another set."""
    keep_freed_memory()  # as the commands do
    [data], reviews = find_sets(folder, [source]), imdb_set(*overrides)
    brief = BIGRAMS | {"epoch": 2}  # more would not change its speed
    fasttext = fit_fasttext(read_rows(reviews.train), **brief)
    compare_export(train("imdb", *overrides), reviews, "fastText", fasttext, rounds)
    tfidf = fit_tfidf(read_rows(data.train))
    compare_export(default_run(data, overrides), data, "TF-IDF", tfidf, rounds)


@contextmanager
def running(*command: object) -> Iterator[str]:
    """Yields the address of a server's /predict."""
    with subprocess.Popen(command_line(*command), stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            if not address:
                sys.exit("The server did not start.")
            yield f"{address}/predict"
        finally:
            server.terminate()


def under_load(address: str, texts: list[str], clients: int, seconds: int) -> list[str]:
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


def serving(
    folder: Path, source: str = "banking77", seconds: int = 8, overrides: Words = ()
) -> None:
    """`sentilab serve` on an export, beside a FastAPI route that does nothing. It needs wrk."""
    if not shutil.which("wrk"):
        sys.exit("This table needs the load generator wrk on the PATH.")
    [data] = find_sets(folder, [source])
    export, texts = exported(default_run(data, overrides)), texts_of(read_rows(data.test))
    with (
        running("sentilab", "serve", export, "--port=0") as ours,
        running("python", "-c", BARE_SERVER) as bare,
    ):
        for address in (ours, bare):
            under_load(address, texts, max(CLIENTS), seconds=2)  # to warm up
        rows = [
            [n, *under_load(ours, texts, n, seconds), *under_load(bare, texts, n, seconds)]
            for n in CLIENTS
        ]
    latencies = "p50, ms", "p99, ms"
    print_table(["Clients", "Requests/s", *latencies, "Bare: requests/s", *latencies], rows)


@remembered
def scoring_cost(run: Path, file: Path) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        files = "--input", file, "--output", Path(folder, "scored.csv")
        return measure("predict", "--checkpoint", run, *files).cost


def short_pieces(reviews: list[Row]) -> list[Row]:
    """As long as a sentence, each with its review's label."""
    pieces = []
    for text, label in reviews:
        words = text.split()
        for start in range(0, len(words) - PIECE_WORDS, PIECE_WORDS):
            pieces.append((" ".join(words[start : start + PIECE_WORDS]), label))
    return pieces


def print_prediction_times(run: Path, test: Path, rounds: int) -> None:
    start, texts = start_up_seconds(run, rounds), texts_of(read_rows(test))
    tokenizing = timeit.timeit(partial(Predictor.load(run).encode, texts), number=1)
    scoring = scoring_cost(run, test)["seconds"]
    pairs = [
        ('`predict "text"`', start["predict"], '`python -c "import torch"`', start["import"]),
        (f"`predict --input`, {len(texts):,} reviews", scoring, "tokenizing them", tokenizing),
    ]
    rows = [
        [command, f"{ours:.2f}", baseline, f"{theirs:.2f}", f"{ours / theirs:.2f}"]
        for command, ours, baseline, theirs in pairs
    ]
    print_table(["Command", "Seconds", "Baseline", "Seconds", "Ratio"], rows)


def scaling(scale: float = 1.0, rounds: int = ROUNDS, overrides: Words = ()) -> None:
    """How quickly `predict` answers, and time and memory at ten times the rows."""

    def tenfold(rows: int) -> tuple[int, int]:
        return round(scale * rows), round(10 * scale * rows)

    run, test = train("imdb", *overrides).path, imdb_set(*overrides).test
    print_prediction_times(run, test, rounds)

    reviews, runs = read_rows(test), {}
    for size in tenfold(2500):
        sizes = [f"data.{kind}_size={size}" for kind in ("train", "test", "unlabeled")]
        title = f"`fast`, {size:,} reviews of each kind"
        runs[title] = train("scaling", *overrides, *sizes, "trainer.epochs=1")
    pieces = short_pieces(reviews)
    for recipe, size in itertools.product(("fast", "linear"), tenfold(30_000)):
        file = write_rows("pieces", random.Random(0).sample(pieces, size))
        title = f"`{recipe}`, {size:,} short texts"
        runs[title] = train("scaling", f"recipe={recipe}", f"data.path={file}", *overrides)
    rows = [[title, duration(r.seconds), f"{r.gigabytes:.2f} GB"] for title, r in runs.items()]
    print_table(["Training", "Time", "Memory"], rows)

    openings, rows = [(text[:80], label) for text, label in reviews], []
    for size in tenfold(100_000):
        file = write_rows("openings", list(itertools.islice(itertools.cycle(openings), size)))
        rows.append([f"{size:,}", f"{scoring_cost(run, file)['gigabytes']:.2f} GB"])
    print_table(["`predict --input`: rows of 80 characters", "Memory"], rows)
