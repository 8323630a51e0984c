"""This benchmark measures training on a GPU. Without one it runs on the CPU, slowly."""

import tempfile
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from unittest import mock

import torch
from measuring import Words, last_overrides
from reporting import print_table

import sentilab
from sentilab.config import ModelConfig
from sentilab.data.batches import Batch
from sentilab.model import SequenceClassifier, Transformer, fused_attention
from sentilab.training.objectives import classification_loss
from sentilab.utils.devices import choose_device, uses_bf16

RUNS = {
    "The default": [],
    "`recipe=transformer`": ["recipe=transformer"],
    "`experiment=sampled`": ["experiment=sampled"],
}
BERT_SMALL = ModelConfig(
    d_model=512, num_heads=8, num_layers=4, ffn="gelu", positions="learned", attention="fused"
)
VOCABULARY, SHORTEST, LONGEST = 30_522, 32, 256
PATIENCE = 20  # A timing stops after this many seconds, since cuDNN may need one for each shape.


def gpu(steps: int = 100, rows: int = 32, overrides: Words = ()) -> None:
    """Time attention with and without cuDNN, and train three models on IMDB.

    Each step's batch has `rows` random texts, and is padded to another length. The runs share this
    process, so their times leave out Python's start.
    """
    device = choose_device("auto")
    name = torch.cuda.get_device_name() if device.type == "cuda" else "CPU"
    print(f"{name}, torch {torch.__version__}\n")
    batches = random_batches(steps, rows)
    kernels = {
        "sentilab's choice, without cuDNN": nullcontext(),
        "PyTorch's own choice": mock.patch.object(fused_attention, "_avoid_cudnn", nullcontext),
    }
    print_table(
        ["Attention kernel", "Steps", "Shapes", "Seconds", "Seconds for the same steps again"],
        [[title, *time_steps(batches, device, choice)] for title, choice in kernels.items()],
    )
    print_table(
        ["IMDB", "Test accuracy", "Seconds"],
        [[title, *train_on_imdb([*words, *overrides])] for title, words in RUNS.items()],
    )


def random_batches(steps: int, rows: int) -> list[Batch]:
    """Return a batch of random token ids for each step, each padded to a random length."""
    torch.manual_seed(0)
    batches = []
    for width in torch.randint(SHORTEST, LONGEST + 1, [steps]).tolist():
        lengths = torch.linspace(width, width // 2, rows).long()
        ids, targets = torch.randint(VOCABULARY, [rows, width]), torch.randint(2, [rows])
        batches.append(Batch(ids, lengths, targets))
    return batches


def time_steps(
    batches: list[Batch], device: torch.device, choice: AbstractContextManager[object]
) -> list[object]:
    """Train a new model on the batches twice within `choice`, and return a row of the table."""
    model = SequenceClassifier(Transformer(BERT_SMALL, VOCABULARY, LONGEST), 2).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def train(batches: list[Batch]) -> tuple[list[Batch], float]:
        done, started = [], time.perf_counter()
        for batch in batches:
            with torch.autocast(device.type, torch.bfloat16, uses_bf16("auto", device)):
                loss, _ = classification_loss(model, batch, device)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            done.append(batch)
            if time.perf_counter() - started > PATIENCE:
                break
        loss.item()  # This waits until the GPU has finished.
        return done, time.perf_counter() - started

    with choice:
        train(batches[:1])  # The first step loads the libraries, so it is not timed.
        done, first = train(batches)
        _, again = train(done)
    return [len(done), len({batch.ids.shape for batch in done}), f"{first:.1f}", f"{again:.1f}"]


def train_on_imdb(words: Words) -> list[str]:
    """Train with these overrides, and return the test accuracy and the seconds as text."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        result = sentilab.train(*last_overrides(words), output=Path(folder, "run")).result
        return [f"{result.test_accuracy:.2%}", f"{time.perf_counter() - started:.0f}"]
