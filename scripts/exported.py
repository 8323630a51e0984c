"""Exported models beside `Predictor`: how far their answers differ, and how quick each is.

python scripts/exported.py RUN...        finished runs on IMDB; benchmark.py calls this too
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
from measuring import Figures, installed, measure, print_table, remembered, stamp
from tokenizers import Tokenizer

from sentilab import Predictor
from sentilab.data.splits import load_splits
from sentilab.runs.folder import RunFolder

REVIEWS, BATCH, ROUNDS = 1000, 16, 3


def measured(run: Path, reviews: list[str]) -> Figures:
    measure(installed("sentilab"), "export", run)
    session = onnxruntime.InferenceSession(run / "export" / "model.onnx")
    tokenizer = Tokenizer.from_file(str(run / "export" / "tokenizer.json"))
    predictor = Predictor.load(run)

    def with_onnx() -> np.ndarray:
        parts = []
        for start in range(0, len(reviews), BATCH):
            batch = tokenizer.encode_batch_fast(reviews[start : start + BATCH])
            ids, mask = [text.ids for text in batch], [text.attention_mask for text in batch]
            parts += session.run(None, {"input_ids": ids, "attention_mask": mask})
        return np.concatenate(parts)

    def with_torch() -> np.ndarray:
        return np.array([[*answer.probabilities.values()] for answer in predictor.predict(reviews)])

    rates: dict[str, list[float]] = {"onnx": [], "torch": []}
    for _ in range(ROUNDS):
        for name, score in (("onnx", with_onnx), ("torch", with_torch)):
            started = time.perf_counter()
            score()
            rates[name].append(len(reviews) / (time.perf_counter() - started))
    gap = float(np.abs(with_onnx() - with_torch()).max())
    return {name: statistics.median(rates[name]) for name in rates} | {"gap": gap}


def print_exports(runs: list[Path]) -> None:
    rows = []
    for run in runs:
        result = RunFolder(run).read_finished()
        result.config.data.test_size = None
        texts = sorted(load_splits(result.config.data).test.texts, key=len)
        reviews = [texts[round(index)] for index in np.linspace(0, len(texts) - 1, REVIEWS)]
        figures = remembered(
            f"{run.name}-onnx", lambda r=run, own=reviews: measured(r, own), stamp(run / "model")
        )
        rates = (f"{figures[name]:,.0f}" for name in ("onnx", "torch"))
        rows.append([f"`{result.choices['recipe']}`", f"{figures['gap']:.1e}", *rates])
    print_table(["Model", "Largest difference", "ONNX, reviews/s", "`Predictor`, reviews/s"], rows)


if __name__ == "__main__":
    print_exports([Path(name) for name in sys.argv[1:]])
