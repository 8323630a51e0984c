"""Weight updates and their schedule."""

import math
from typing import Any

import torch
from torch import nn

from sentilab.config import TrainerConfig
from sentilab.training import collectives
from sentilab.training.data_parallel import sum_gradients


def schedule_factor(config: TrainerConfig, global_step: int, total: int) -> float:
    """The share of the full learning rate for the update at `global_step`."""
    warmup = int(config.warmup * total)
    if global_step < warmup:
        return (global_step + 1) / warmup
    progress = (global_step - warmup) / (total - warmup)
    if config.schedule == "linear":
        return 1 - progress
    if config.schedule == "cosine":
        return (1 + math.cos(math.pi * progress)) / 2
    return 1.0


class RowAdagrad(torch.optim.Optimizer):
    """Adagrad with one accumulator a row, touching only the rows that a batch looked up.

    Each use of a row is an update of its own: merging them needs a sort, and a wait on a GPU.
    """

    def __init__(self, tables: list[torch.Tensor], lr: float, eps: float = 1e-4) -> None:
        super().__init__(tables, {"lr": lr, "eps": eps})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is None:
                    continue
                rows, gradients = table.grad._indices()[0], table.grad._values()
                state = self.state[table]
                if not state:
                    state["squares"] = table.new_zeros(len(table))
                state["squares"].index_add_(0, rows, gradients.square().mean(dim=1))
                rates = -group["lr"] / (state["squares"][rows].sqrt() + group["eps"])
                table.index_add_(0, rows, gradients * rates.unsqueeze(1))


class Optimizers:
    """Adam or AdamW, and RowAdagrad for the embedding tables if `embedding_lr` is set."""

    def __init__(self, model: nn.Module, config: TrainerConfig) -> None:
        self.model, self.config = model, config
        tables: list[torch.Tensor] = []
        for module in model.modules():
            if isinstance(module, nn.Embedding):
                module.sparse = config.embedding_lr is not None
                tables += [module.weight] if module.sparse else []
        self.uses: dict[torch.Tensor, list[torch.Tensor]] = {table: [] for table in tables}
        learning = (p for p in model.parameters() if p.requires_grad)
        self.dense = [p for p in learning if not any(p is table for table in tables)]
        assert config.weight_decay is not None  # within_budget has settled it
        groups = [
            {"params": [p for p in self.dense if p.ndim > 1], "weight_decay": config.weight_decay},
            {"params": [p for p in self.dense if p.ndim <= 1], "weight_decay": 0.0},
        ]
        adam = torch.optim.AdamW if config.optimizer == "adamw" else torch.optim.Adam
        self.parts: list[torch.optim.Optimizer] = [adam(groups, config.lr, fused=True)]
        if tables and config.embedding_lr is not None:
            self.parts.append(RowAdagrad(tables, config.embedding_lr, config.embedding_eps))

    @property
    def learning_rate(self) -> float:
        return self.parts[0].param_groups[0]["lr"]

    def collect_sparse_gradients(self) -> None:
        """Move the sparse gradients aside, or the next backward pass would merge their rows."""
        for table, uses in self.uses.items():
            if table.grad is not None:
                uses.append(table.grad)
                table.grad = None

    def _gather_gradients(self) -> None:
        """From every backward pass of every process."""
        sum_gradients(self.dense)
        self.collect_sparse_gradients()
        for table, uses in self.uses.items():
            rows, values = collectives.all_gather_rows(
                torch.cat([table.new_zeros(0).long(), *(use._indices()[0] for use in uses)]),
                torch.cat([table.detach()[:0], *(use._values() for use in uses)]),
            )
            table.grad = torch.sparse_coo_tensor(
                rows[None], values, table.shape, check_invariants=False
            )
            uses.clear()

    def step(self, factor: float) -> None:
        self._gather_gradients()
        if self.config.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.dense, self.config.clip_norm)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = part.defaults["lr"] * factor
            part.step()
            part.zero_grad()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
