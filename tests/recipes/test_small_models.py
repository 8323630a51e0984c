"""A saved model is rounded and packed, and asks its Transformer only where that may matter."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from support import result_of

from sentilab import Predictor
from sentilab.model.heads import SequenceClassifier
from sentilab.recipes.stages import rounding
from sentilab.runs.packed_tensors import MIN_PACKED_ELEMENTS, pack_tensors, unpack_tensors


@pytest.mark.parametrize("bits", [0, 3, 7, 8, 15, 16, 24])
def test_packed_tensors_unpack_unchanged(bits):
    torch.manual_seed(bits)
    tensors = {
        "rounded": torch.randint(-(2**bits) + 1, 2**bits, (MIN_PACKED_ELEMENTS, 3)) * 2.0**-9,
        "exact": torch.randn(MIN_PACKED_ELEMENTS),
        "broken": torch.tensor([float("nan"), float("inf")]).repeat(MIN_PACKED_ELEMENTS),
        "keys": torch.randint(2**40, (MIN_PACKED_ELEMENTS,)).sort().values,
        "unsorted": torch.randint(-(2**40), 2**40, (MIN_PACKED_ELEMENTS,)),
    }
    stored = pack_tensors(tensors)
    torch.testing.assert_close(unpack_tensors(stored), tensors, atol=0, rtol=0, equal_nan=True)
    assert ("rounded" in stored) == (bits > 15)


def write_topics(name, rows, seed):
    """Write synthetic texts in 12 classes, each of which favours different words."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(12, size=rows)
    numbers = rng.zipf(1.3, size=(rows, 9)) + 40 * labels[:, None] * (rng.random((rows, 9)) < 0.3)
    texts = [" ".join(f"w{number % 600}" for number in row) for row in numbers]
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])
    return texts


@pytest.fixture
def train(cli):
    write_topics("train.csv", 1500, 0)
    write_topics("test.csv", 500, 1)
    words = "data.path=train.csv data.test_path=test.csv tokenizer=trained trainer.epochs=1"
    return lambda run, *more: cli("train", *words.split(), *more, f"hydra.run.dir={run}").ok()


def test_rounding_saves_room_and_changes_little(cli, train, monkeypatch):
    for run, large in (("exact", 10**9), ("rounded", 1000)):
        monkeypatch.setattr(rounding, "LARGE_TABLE", large)
        train(run)
    exact, rounded = (Path(run, "model/model.safetensors") for run in ("exact", "rounded"))
    assert rounded.stat().st_size < exact.stat().st_size / 3
    figures = result_of("rounded")
    assert figures["test_loss"] == pytest.approx(result_of("exact")["test_loss"], abs=0.01)
    [again] = cli("sentilab", "evaluate", "rounded", "test.csv", "--json").json_lines()
    assert again["accuracy"] == figures["test_accuracy"]


def test_the_default_model_skips_its_transformer_for_confident_texts(train, monkeypatch):
    train("run")
    asked, forward = [], SequenceClassifier.forward
    monkeypatch.setattr(
        SequenceClassifier, "forward", lambda *given: asked.append(len(given[1])) or forward(*given)
    )
    Predictor.load("run").predict(write_topics("test.csv", 500, 1))
    assert 0 < sum(asked) < 450
    assert sum(asked) / 500 == pytest.approx(result_of("run")["transformer_share"])
