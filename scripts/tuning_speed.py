"""Fine-tuning in our Trainer and in transformers', on the same encoder, batches and precision.

pip install ".[bench]" && python scripts/tuning_speed.py TRAIN.csv
"""

import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from measuring import print_table
from suite_peers import read

from sentilab.data.batches import collate
from sentilab.launch.compose import plan
from sentilab.launch.starting_point import ENGLISH
from sentilab.model.transformer import padding_mask
from sentilab.runs.loading import load_any
from sentilab.training.callbacks import Callback
from sentilab.training.cross_entropy import Classification
from sentilab.training.trainer import Trainer
from sentilab.utils.devices import uses_bf16

STEPS, WARM_UP, ROUNDS = 14, 2, 3
CPU = torch.device("cpu")
WORDS = ["recipe=pretrained", "trainer.batch_size=32", "trainer.frozen=0.5"]
CONFIG = plan(WORDS, sweeping=False)[0].config


class Clock(Callback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *_: object) -> None:
        self.times.append(time.perf_counter())

    def rate(self) -> float:
        steps = len(self.times) - WARM_UP
        return steps * CONFIG.trainer.batch_size / (self.times[-1] - self.times[WARM_UP - 1])


def ours(batches: list, labels: list[str]) -> float:
    spec, published = load_any(Path(ENGLISH))
    model, clock = replace(spec, config=CONFIG.model, labels=labels).build(), Clock()
    model.encoder.load_state_dict(published.encoder.state_dict())
    model.encoder.freeze(CONFIG.trainer.frozen)
    config = replace(CONFIG.trainer, epochs=1)
    objective = Classification(config, spec.tokenizer, None)
    Trainer(config, CPU, callbacks=[clock]).fit(model, objective, batches)
    return clock.rate()


def theirs(batches: list, labels: list[str]) -> float:
    """As ours: padded to each batch's longest text, without dropout, and frozen as far."""
    model = hf.AutoModelForSequenceClassification.from_pretrained(
        ENGLISH, num_labels=len(labels), hidden_dropout_prob=0, attention_probs_dropout_prob=0
    )
    layers = model.bert.encoder.layer
    for part in (model.bert.embeddings, layers[: int(CONFIG.trainer.frozen * len(layers))]):
        part.requires_grad_(False)
    rows = [
        {"input_ids": b.ids, "attention_mask": padding_mask(b.ids, b.lengths), "labels": b.targets}
        for b in batches
    ]
    clock, bf16 = Clock(), uses_bf16(CONFIG.trainer.precision, CPU)

    class Ticking(hf.TrainerCallback):
        def on_step_end(self, *_: object, **__: object) -> None:
            clock.on_step_end()

    with tempfile.TemporaryDirectory() as folder:
        settings = {"num_train_epochs": 1, "per_device_train_batch_size": 1, "save_strategy": "no"}
        arguments = hf.TrainingArguments(folder, bf16=bf16, use_cpu=True, **settings)
        trainer = hf.Trainer(model, arguments, lambda one: one[0], rows, callbacks=[Ticking()])
        trainer._get_train_sampler = torch.utils.data.SequentialSampler  # our order of batches
        trainer.train()
    return clock.rate()


if __name__ == "__main__":
    texts, names = read(sys.argv[1])
    labels, targets = np.unique(names, return_inverse=True)
    chosen = np.random.default_rng(0).permutation(len(texts))[: STEPS * CONFIG.trainer.batch_size]
    tokens = load_any(Path(ENGLISH))[0].tokenizer.encode(texts)
    batches = [collate([(tokens[r], targets[r]) for r in part]) for part in np.split(chosen, STEPS)]
    rounds = [[way(batches, labels.tolist()) for way in (ours, theirs)] for _ in range(ROUNDS)]
    own, other = map(statistics.median, zip(*rounds, strict=True))
    cells = f"{own:.0f}", f"{other:.0f}", f"{own / other:.2f}"
    print_table(["Ours, texts/s", "transformers, texts/s", "Ratio"], [cells])
