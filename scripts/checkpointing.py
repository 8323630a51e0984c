"""What gradient checkpointing saves and costs on a deep model. Each turn is a process of its own.

python scripts/checkpointing.py
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
from measuring import Figures, measure, print_table, remembered

from sentilab.cli.console import keep_freed_memory
from sentilab.config import ModelConfig
from sentilab.data.batches import Batch
from sentilab.model.fast.heads import PackedLM
from sentilab.tasks.causal_lm import NextToken

SHAPE = {"num_layers": 24, "d_model": 256, "num_heads": 4}
VOCABULARY, TEXTS, TOKENS = 8000, 8, 512
ROUNDS, STEPS = 2, 2


def turn(recompute: bool, gradients: Path) -> None:
    """Forward and backward passes in fp32, with dropout. The first one is not timed."""
    keep_freed_memory()
    torch.manual_seed(0)
    gpt = {"causal": True, "positions": "learned", "norm": "pre", "ffn": "gelu"}
    settings = {"embedding_std": 0.02, "attention_dropout": 0, "gradient_checkpointing": recompute}
    model = PackedLM(ModelConfig(**SHAPE, **gpt, **settings), VOCABULARY, TOKENS)
    ids = torch.randint(VOCABULARY, (TEXTS, TOKENS))
    batch = Batch(ids, torch.full((TEXTS,), TOKENS), torch.zeros(TEXTS))
    seconds = []
    for _ in range(1 + STEPS):
        started = time.perf_counter()
        model.zero_grad()
        NextToken()(model, batch, torch.device("cpu"))[0].backward()
        seconds.append(time.perf_counter() - started)
    torch.save([parameter.grad for parameter in model.parameters()], gradients)
    print(json.dumps(seconds[1:]))


def compared() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        files = {kind: Path(folder, kind) for kind in ("off", "on")}
        rounds = [
            {kind: measure(sys.executable, __file__, kind, files[kind]) for kind in files}
            for _ in range(ROUNDS)
        ]
        pairs = zip(*map(torch.load, files.values()), strict=True)
        figures = {"gap": max(float((off - on).abs().max()) for off, on in pairs)}
    return figures | {
        kind: {
            "seconds": statistics.median(s for r in rounds for s in json.loads(r[kind].stdout)),
            "gigabytes": max(r[kind].gigabytes for r in rounds),
        }
        for kind in files
    }


def main() -> None:
    figures = remembered("checkpointing", compared)
    off, on = figures["off"], figures["on"]
    print_table(
        ["", "Without", "With", "Change"],
        [
            [name, f"{off[key]:.2f}", f"{on[key]:.2f}", f"{on[key] / off[key] - 1:+.0%}"]
            for name, key in (("Peak memory, GB", "gigabytes"), ("Seconds a step", "seconds"))
        ],
    )
    print(f"Largest difference between the gradients: {figures['gap']:g}.")


if __name__ == "__main__":
    turn(sys.argv[1] == "on", Path(sys.argv[2])) if sys.argv[1:] else main()
