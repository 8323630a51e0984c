"""This benchmark times every command, the Python API and the server, on few rows and on many."""

import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
from datafiles import write_rows
from deployment import SHORT_TEXT, run_server
from measuring import (
    Measurements,
    Words,
    cache_on_disk,
    empty_cache,
    measure,
    train,
    train_uncached,
)
from peers import Row, labels_of, read_rows, texts_of
from reporting import print_table

FEW_ROWS, TEXTS_PER_REQUEST = 300, 100
# In these command lines, a word in capitals stands for a path, or for the overrides.
COMMANDS = {
    "`export`": "sentilab export RUN --output EXPORT --overwrite",
    "`predict`, one text": "predict --checkpoint RUN TEXT",
    "`predict --explain`, one text": "predict --checkpoint RUN --explain TEXT",
    "`predict --input`": "predict --checkpoint RUN --input NEW --output SCORED",
    "`predict --input`, on the export": "predict --checkpoint EXPORT --input NEW --output SCORED",
    "`inspect`": "sentilab inspect OLD",
    "`audit`": "sentilab audit OLD OVERRIDES",
    "`evaluate`": "sentilab evaluate RUN NEW",
    "`evaluate --unlabeled`": "sentilab evaluate RUN NEW --unlabeled",
    "`compare`": "sentilab compare RUN OTHER",
    "`compare --data`": "sentilab compare RUN OTHER --data NEW",
    "`probe --cases`": "sentilab probe RUN --cases NEW",
    "`report`": "sentilab report RUN --output PAGE",
}
# Each program gets the file OLD, the file NEW, the run and then the overrides as its arguments.
PROGRAMS = {
    "`Predictor.predict`": """
import sys, pandas, sentilab
sentilab.Predictor.load(sys.argv[3]).predict(pandas.read_csv(sys.argv[2], na_filter=False).text)
""",
    "`TextClassifier.fit`": """
import sys, pandas, sentilab
rows = pandas.read_csv(sys.argv[1], dtype=str, na_filter=False)
settings = dict(word.split("=", 1) for word in sys.argv[4:])
classifier = sentilab.TextClassifier(settings.pop("recipe", "fast"), overrides=settings)
classifier.fit(rows.text, rows.label)
""",
}


def read_source(folder: Path) -> list[Row]:
    """Return the texts of a folder's training file, each with the first of its labels.

    The labels are in the column that follows `text`. The sign | separates a row's labels.
    """
    files = sorted(folder.glob("train.csv*"))
    if not files:
        sys.exit(f"There is no {folder / 'train.csv'}, nor a compressed one.")
    table = pd.read_csv(files[0], dtype=str, na_filter=False)
    labels = table.iloc[:, table.columns.get_loc("text") + 1]
    return [(text, cell.split("|")[0]) for text, cell in zip(table.text, labels, strict=True)]


def synthetic_rows(source: list[Row], count: int, seed: int) -> list[Row]:
    """Return `count` synthetic rows, with the labels in the proportions of the source.

    Each text joins the first half of one real text to the second half of another of the same label.
    """
    rng, by_label, rows = random.Random(seed), defaultdict(list), []
    for text, label in source:
        by_label[label].append(text.split())
    for text, label in rng.choices(source, k=count):
        first, second = text.split(), rng.choice(by_label[label])
        rows.append((" ".join(first[: len(first) // 2] + second[len(second) // 2 :]), label))
    return rows


@cache_on_disk
def command_cost(line: str, paths: dict[str, list[str]]) -> Measurements:
    """Return the time and memory of a line of COMMANDS, from an empty token cache.

    `paths` gives the words that replace each word in capitals. SCORED and PAGE are temporary.
    """
    with tempfile.TemporaryDirectory() as folder, empty_cache():
        outputs = {"SCORED": "scored.csv", "PAGE": "report.html"}
        words = paths | {key: [str(Path(folder, name))] for key, name in outputs.items()}
        return measure(*(part for word in line.split() for part in words.get(word, [word]))).cost


@cache_on_disk
def program_cost(program: str, *arguments: object) -> Measurements:
    """Return the time and memory of a Python program, from an empty token cache."""
    with empty_cache():
        return measure("python", "-c", program, *arguments).cost


@cache_on_disk
def server_seconds(model: Path, file: Path) -> Measurements:
    """Return how long a server takes to start, and then to answer one client for a file's texts."""
    texts, started = texts_of(read_rows(file)), time.perf_counter()
    with (
        run_server("sentilab", "serve", model, "--port=0") as address,
        closing(HTTPConnection(urlsplit(address).netloc)) as client,
    ):

        def ask(part: list[str]) -> None:
            client.request("POST", "/predict", json.dumps({"texts": part}))
            response = client.getresponse()
            if (body := response.read()) and response.status != 200:
                sys.exit(f"The server answered {response.status}: {body.decode()}")

        ask([SHORT_TEXT])
        ready = time.perf_counter()
        for start in range(0, len(texts), TEXTS_PER_REQUEST):
            ask(texts[start : start + TEXTS_PER_REQUEST])
        return {"start": ready - started, "answer": time.perf_counter() - ready}


def measure_everything(old: Path, new: Path, overrides: Words) -> dict[str, Measurements]:
    """Return the cost of each row of the table, for a model of the file `old` that scores `new`."""
    data = f"data.path={old}", *overrides
    run = train_uncached("commands", *data)
    costs = {"`train`": vars(run)}
    paths = {
        "RUN": [run.path],
        "OTHER": [train("commands-other", *data, "recipe=nbsvm").path],
        "EXPORT": [run.path / "export"],
        "OLD": [old],
        "NEW": [new],
        "TEXT": [SHORT_TEXT],
        "OVERRIDES": [*overrides],
    }
    for title, line in COMMANDS.items():
        costs[title] = command_cost(line, paths)
    for title, program in PROGRAMS.items():
        costs[title] = program_cost(program, old, new, run.path, *overrides)
    served = server_seconds(run.path, new)
    costs["`serve`, until its first answer"] = {"seconds": served["start"]}
    costs[f"`serve`, {TEXTS_PER_REQUEST} texts a request"] = {"seconds": served["answer"]}
    return costs


def format_cost(cost: Measurements) -> list[str]:
    """Return the cells for a time and, if it was measured, a peak memory."""
    memory = f"{cost['gigabytes']:.2f} GB" if "gigabytes" in cost else ""
    return [f"{cost['seconds']:.1f} s", memory]


def commands(
    folder: Path, source: str = "goemotions", rows: int = 100_000, overrides: Words = ()
) -> None:
    """Time every command that reads rows or a classifier, on 300 synthetic rows and on many.

    The Python API and the server are timed too. Each model trains on that many rows, and scores as
    many new ones. The overrides apply only to the larger size.
    """
    real, columns = read_source(folder / source), []
    for count, words in ((FEW_ROWS, ()), (rows, overrides)):
        old = synthetic_rows(real, count, seed=0)
        known = set(labels_of(old))  # `probe` refuses a label that the model lacks.
        new = synthetic_rows([row for row in real if row[1] in known], count, seed=1)
        columns.append(measure_everything(write_rows("old", old), write_rows("new", new), words))
    few, many = columns
    print_table(
        ["", f"{FEW_ROWS} rows", "Memory", f"{rows:,} rows", "Memory"],
        [[title, *format_cost(few[title]), *format_cost(many[title])] for title in few],
    )
