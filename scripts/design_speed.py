"""What a training step costs with more experts, and with a state-space layer as texts grow.

python scripts/design_speed.py
"""

import statistics
import time
from dataclasses import replace

import torch
from measuring import print_table

from sentilab.cli.console import keep_freed_memory
from sentilab.config import ModelConfig
from sentilab.model.fast.stack import PackedTransformer

TOKENS, VOCABULARY, ROUNDS = 4096, 8000, 7
BASE = ModelConfig(
    d_model=96, num_heads=3, d_ff=192, norm="pre", ffn="gelu", dropout=0, attention_dropout=0
)


def milliseconds(configs: list[ModelConfig], length: int) -> list[float]:
    """The models take turns, so that a slow spell of the machine hits them alike."""
    ids = torch.randint(VOCABULARY, (TOKENS // length, length))
    models = [PackedTransformer(config, VOCABULARY, length) for config in configs]
    optimizers = [torch.optim.AdamW(model.parameters(), fused=True) for model in models]
    times: list[list[float]] = [[] for _ in models]
    for _ in range(ROUNDS):
        for model, optimizer, own in zip(models, optimizers, times, strict=True):
            started = time.perf_counter()
            optimizer.zero_grad()
            model(ids, torch.full((len(ids),), length))[0].square().mean().backward()
            optimizer.step()
            own.append(1000 * (time.perf_counter() - started))
    return [statistics.median(own[1:]) for own in times]


if __name__ == "__main__":
    keep_freed_memory()
    experts = [replace(BASE, ffn="moe", experts=count) for count in (4, 16)]
    dense, few, many = milliseconds([BASE, *experts], 128)
    row = [f"{dense:.0f}", f"{few:.0f}", f"{many:.0f}", f"{many / few:.2f}"]
    print_table(["No experts, ms", "4", "16", "16 / 4"], [row])

    lengths, mixers = [64, 128, 256, 512, 1024, 2048, 4096], ("attention", "ssm")
    columns = [milliseconds([replace(BASE, mixer=name) for name in mixers], n) for n in lengths]
    rows = [[name, *(f"{own[i]:.0f}" for own in columns)] for i, name in enumerate(mixers)]
    print_table([f"ms for {TOKENS:,} tokens, in texts of", *map(str, lengths)], rows)
