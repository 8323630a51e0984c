"""What a user might pick instead, each with its default settings. Prints one JSON line.

python scripts/peers.py stock | transformers | fasttext | matmul
"""

import json
import os
import random
import re
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measuring import Figures

from sentilab.data.corpus import Rows
from sentilab.data.splits import load_splits
from sentilab.launch.compose import plan

WARM_UP, STEPS, BATCH, LENGTH = 3, 15, 16, 256


def padded_reviews() -> tuple:
    """Real reviews as the tutorial feeds them: ids, labels and the id of [PAD]."""
    import numpy as np
    import torch

    from sentilab.data.vocabulary import build_tokenizer

    rows = f"data.train_size={(WARM_UP + STEPS) * BATCH}"
    config = plan(["experiment=full", "data.keep_padding=true", rows], sweeping=False)[0].config
    train, tokenizer = load_splits(config.data).train, build_tokenizer(config, [])
    ids = torch.from_numpy(np.stack(tokenizer.encode(train.texts))).long()
    return ids, torch.from_numpy(train.targets), tokenizer.pad_id


def texts_a_second(step: Callable[[slice], object]) -> float:
    for index in range(WARM_UP + STEPS):
        if index == WARM_UP:
            started = time.perf_counter()
        step(slice(index * BATCH, (index + 1) * BATCH))
    return STEPS * BATCH / (time.perf_counter() - started)


def stock() -> Figures:
    """The tutorial's model, from nn.TransformerEncoderLayer."""
    import torch
    from torch import nn

    from sentilab.model.positions import sinusoidal_table

    ids, labels, _ = padded_reviews()
    layers = [nn.TransformerEncoderLayer(128, 8, 512, batch_first=True) for _ in range(2)]
    for layer in layers:
        layer.dropout = nn.Identity()  # the tutorial has none inside the feed-forward
    embedding, head = nn.Embedding(30_522, 128), nn.Linear(128, 2)
    stack, positions = nn.Sequential(nn.Dropout(0.1), *layers), sinusoidal_table(LENGTH, 128)
    model = nn.ModuleList([embedding, stack, head])
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)

    def logits(rows: slice) -> torch.Tensor:
        return head(stack(embedding(ids[rows]) + positions).mean(dim=1))

    def update(rows: slice) -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits(rows), labels[rows]).backward()
        optimizer.step()

    training = texts_a_second(update)
    model.eval()
    with torch.no_grad():
        return {"train_rate": training, "predict_rate": texts_a_second(logits)}


def transformers() -> Figures:
    """A randomly initialised BERT of the tutorial's size, in the transformers Trainer."""
    import torch
    import transformers as hf

    ids, labels, pad = padded_reviews()
    sizes = {"hidden_size": 128, "intermediate_size": 512, "max_position_embeddings": LENGTH}
    config = hf.BertConfig(num_hidden_layers=2, num_attention_heads=8, **sizes)
    model, mask, times = hf.BertForSequenceClassification(config), ids != pad, []

    class Clock(hf.TrainerCallback):
        def on_step_end(self, *_: object, **__: object) -> None:
            times.append(time.perf_counter())

    names = "input_ids", "attention_mask", "labels"
    rows = [dict(zip(names, row, strict=True)) for row in zip(ids, mask, labels, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        arguments = hf.TrainingArguments(
            folder, num_train_epochs=1, per_device_train_batch_size=BATCH, save_strategy="no"
        )
        hf.Trainer(model, arguments, train_dataset=rows, callbacks=[Clock()]).train()
    model.eval()
    with torch.no_grad():
        predicting = texts_a_second(lambda part: model(ids[part], mask[part]))
    return {
        "train_rate": STEPS * BATCH / (times[-1] - times[WARM_UP - 1]),
        "predict_rate": predicting,
    }


def words(text: str) -> str:
    return " ".join(re.findall(r"\w+|[^\w\s]", text.replace("<br />", " ").lower()))


def fitted_fasttext(rows: Rows, epochs: int = 25) -> Any:
    """With bigrams, and the 25 epochs at rate 0.5 that small data sets need. Not tuned further."""
    import fasttext

    pairs = zip(rows.texts, rows.targets, strict=True)
    lines = [f"__label__{target} {words(text)}\n" for text, target in pairs]
    random.Random(0).shuffle(lines)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "train.txt")).write_text("".join(lines), encoding="utf-8")
        options = {"wordNgrams": 2, "lr": 0.5, "thread": os.cpu_count(), "verbose": 0}
        return fasttext.train_supervised(str(file), epoch=epochs, **options)


def fasttext() -> Figures:
    splits = load_splits(plan(["recipe=nbsvm"], sweeping=False)[0].config.data)
    model = fitted_fasttext(splits.train)
    started = time.perf_counter()
    guesses, _ = model.predict([words(text) for text in splits.test.texts])
    rate = len(guesses) / (time.perf_counter() - started)
    right = [
        guess == [f"__label__{t}"] for guess, t in zip(guesses, splits.test.targets, strict=True)
    ]
    counts = {"n_train": len(splits.train), "n_val": 0, "n_unlabeled": 0}
    return {"test_accuracy": sum(right) / len(right), "predict_rate": rate, **counts}


def matmul() -> Figures:
    """The best rate of a large matrix product, in FLOP/s."""
    import torch

    rates = {}
    for name, dtype in (("fp32", torch.float32), ("bf16", torch.bfloat16)):
        x = torch.randn(1024, 1024).to(dtype)
        rates[name] = 2 * 1024**3 / min(timeit.repeat(lambda x=x: x @ x, number=1, repeat=30))
    return rates


if __name__ == "__main__":
    peers = {peer.__name__: peer for peer in (stock, transformers, fasttext, matmul)}
    print(json.dumps(peers[sys.argv[1]]()))
