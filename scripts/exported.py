"""Exports beside `Predictor` and the peers: how far their answers differ, and how quick each is.

pip install ".[bench]" && python scripts/exported.py RUN...

A run on IMDB stands beside fastText, and any other beside TF-IDF. Both get every core.
"""

import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from measuring import installed, measure, print_table
from peers import fitted_fasttext, words
from suite_peers import fitted_tfidf

from sentilab import Predictor
from sentilab.cli.console import keep_freed_memory
from sentilab.data import imdb
from sentilab.data.splits import Splits
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import splits_of

TEXTS, ROUNDS, SHORT_TEXT = 3000, 7, "A fine film, but too long."
Score = Callable[[list[str]], object]
peer: Score  # which its processes inherit


def by_peer(texts: list[str]) -> object:
    return peer(texts)


def fitted_peer(splits: Splits) -> tuple[str, Score]:
    if splits.name == imdb.NAME:
        model = fitted_fasttext(splits.train, epochs=2)  # more would not change its speed
        return "fastText", lambda texts: model.predict([*map(words, texts)])
    return "TF-IDF", fitted_tfidf(splits.train.texts, splits.train.targets.tolist()).predict


def medians(ways: dict[str, Callable[[], object]], calls: int = 1) -> dict[str, float]:
    """Seconds a call, measured in turn."""
    rounds = [
        [timeit.timeit(way, number=calls) / calls for way in ways.values()] for _ in range(ROUNDS)
    ]
    return dict(zip(ways, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def compare(run: Path, export: Path) -> None:
    global peer
    splits = splits_of(RunFolder(run).read_finished(), RunFolder(run))
    texts, cores = splits.test.texts[:: math.ceil(len(splits.test) / TEXTS)], os.cpu_count() or 1
    name, peer = fitted_peer(splits)
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        ours = {"Export": Predictor.load(export), "`Predictor` on the run": Predictor.load(run)}
        ways = {title: lambda one=one: one.predict(texts) for title, one in ours.items()}
        parts = [texts[core::cores] for core in range(cores)]
        many = medians(ways | {name: lambda: pool.map(by_peer, parts)})
    ways = {title: lambda one=one: one.predict(SHORT_TEXT) for title, one in ours.items()}
    single = medians(ways | {name: lambda: peer([SHORT_TEXT])}, calls=300)
    rows = [[way, f"{len(texts) / many[way]:,.0f}", f"{1000 * single[way]:.2f}"] for way in many]
    print_table([str(run), "Texts a second", "One short text, ms"], rows)

    rows = ours["Export"].spec.tokenizer.encode(["", *texts[::3], max(splits.test.texts, key=len)])
    gap = np.abs(np.subtract(*(one.probabilities(rows) for one in ours.values()))).max()
    command = installed("predict"), "--checkpoint", export, SHORT_TEXT
    starts = [
        (measure(*command), measure(sys.executable, "-c", "import torch")) for _ in range(ROUNDS)
    ]
    own, torch = (
        statistics.median(one.seconds for one in way) for way in zip(*starts, strict=True)
    )
    size = sum(file.stat().st_size for file in export.iterdir()) / 1e6
    print(f"{size:.1f} MB. The largest difference in a probability is {gap:.1e}.")
    print(f"`predict` takes {own:.2f} s, or {own / torch:.2f} times `import torch`.\n")


if __name__ == "__main__":
    keep_freed_memory()  # as the commands do
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            measure(installed("sentilab"), "export", name, "--output", folder)
            compare(Path(name), Path(folder))
