"""This script times the tutorial's model built from stock parts, or a matrix product.

python scripts/benchmarks/stock.py pytorch | transformers | matmul
"""

import json
import sys
import tempfile
import time
import timeit
from collections.abc import Callable

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from sentilab.data.splits import load_splits
from sentilab.launch.compose import config_for
from sentilab.model.positions import sinusoidal_table

WARM_UP, STEPS, BATCH, LENGTH = 3, 15, 16, 256


def padded_reviews() -> tuple[Tensor, Tensor, Tensor]:
    """Return the token ids, attention mask and labels of reviews, padded as in the tutorial."""
    config = config_for("experiment=full", f"data.train_size={(WARM_UP + STEPS) * BATCH}")
    reviews = load_splits(config.data).train
    tokenizer = Tokenizer.from_pretrained(config.tokenizer.name)
    tokenizer.enable_truncation(LENGTH)
    tokenizer.enable_padding(length=LENGTH)
    encoded = tokenizer.encode_batch(reviews.texts)
    ids = torch.tensor([review.ids for review in encoded])
    mask = torch.tensor([review.attention_mask for review in encoded])
    return ids, mask, torch.from_numpy(reviews.targets)


def texts_per_second(step: Callable[[slice], object]) -> float:
    """Return the speed at which a function handles batches of rows, after a warm-up."""
    for index in range(WARM_UP + STEPS):
        if index == WARM_UP:
            started = time.perf_counter()
        step(slice(index * BATCH, (index + 1) * BATCH))
    return STEPS * BATCH / (time.perf_counter() - started)


def pytorch() -> dict[str, float]:
    """Return the training and prediction speeds of a model made of nn.TransformerEncoderLayer."""
    ids, _, labels = padded_reviews()
    layers = [nn.TransformerEncoderLayer(128, 8, 512, batch_first=True) for _ in range(2)]
    for layer in layers:
        layer.dropout = nn.Identity()  # The tutorial has no dropout inside the feed-forward layer.
    embedding, head = nn.Embedding(30_522, 128), nn.Linear(128, 2)
    stack, positions = nn.Sequential(nn.Dropout(0.1), *layers), sinusoidal_table(LENGTH, 128)
    model = nn.ModuleList([embedding, stack, head])
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)

    def logits(rows: slice) -> Tensor:
        return head(stack(embedding(ids[rows]) + positions).mean(dim=1))

    def update(rows: slice) -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits(rows), labels[rows]).backward()
        optimizer.step()

    train_rate = texts_per_second(update)
    model.eval()
    with torch.no_grad():
        return {"train_rate": train_rate, "predict_rate": texts_per_second(logits)}


def transformers() -> dict[str, float]:
    """Return the speeds of a random BERT of the same size, trained by the transformers Trainer."""
    import transformers as hf

    ids, mask, labels = padded_reviews()
    sizes = {"hidden_size": 128, "intermediate_size": 512, "max_position_embeddings": LENGTH}
    config = hf.BertConfig(num_hidden_layers=2, num_attention_heads=8, **sizes)
    model, times = hf.BertForSequenceClassification(config), []

    class Clock(hf.TrainerCallback):
        def on_step_end(self, *_: object, **__: object) -> None:
            times.append(time.perf_counter())

    data = torch.utils.data.StackDataset(input_ids=ids, attention_mask=mask, labels=labels)
    with tempfile.TemporaryDirectory() as folder:
        arguments = hf.TrainingArguments(
            folder, num_train_epochs=1, per_device_train_batch_size=BATCH, save_strategy="no"
        )
        hf.Trainer(model, arguments, train_dataset=data, callbacks=[Clock()]).train()
    train_rate = STEPS * BATCH / (times[-1] - times[WARM_UP - 1])
    model.eval()
    with torch.no_grad():
        predict_rate = texts_per_second(lambda rows: model(ids[rows], mask[rows]))
    return {"train_rate": train_rate, "predict_rate": predict_rate}


def matmul() -> dict[str, float]:
    """Return the best rate of a large matrix product, in FLOP/s, for fp32 and bf16."""
    rates = {}
    for name, dtype in (("fp32", torch.float32), ("bf16", torch.bfloat16)):
        x = torch.randn(1024, 1024).to(dtype)
        rates[name] = 2 * 1024**3 / min(timeit.repeat(lambda x=x: x @ x, number=1, repeat=30))
    return rates


if __name__ == "__main__":
    timed = {"pytorch": pytorch, "transformers": transformers, "matmul": matmul}[sys.argv[1]]
    print(json.dumps(timed()))
