"""The optimisers update the weights, at a learning rate that follows a schedule."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from sentilab.config import TrainerConfig
from sentilab.errors import UserError
from sentilab.model.block import TransformerBlock
from sentilab.model.custom_blocks import user_class

# These are the rows of an embedding table that a batch looked up [N], and their gradients [N, D].
Lookups = tuple[torch.Tensor, torch.Tensor]


def schedule_factor(config: TrainerConfig, global_step: int, total: int) -> float:
    """Return the share of the full learning rate to use at `global_step`, out of `total` steps."""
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
    """RowAdagrad is Adagrad for embedding tables, with one accumulator for each row.

    It changes only the rows that a batch looked up. Repeated lookups of a row are applied
    separately, because merging them needs a sort, which makes the CPU wait for a GPU.
    """

    def __init__(self, tables: list[torch.Tensor], lr: float, eps: float = 1e-4) -> None:
        super().__init__(tables, {"lr": lr, "eps": eps})

    @torch.no_grad()
    def step(self, lookups: dict[torch.Tensor, Lookups]) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for table in group["params"]:
                rows, gradients = lookups[table]
                state = self.state[table]
                if not state:
                    state["squares"] = table.new_zeros(len(table))
                state["squares"].index_add_(0, rows, gradients.square().mean(dim=1))
                rates = -group["lr"] / (state["squares"][rows].sqrt() + group["eps"])
                table.index_add_(0, rows, gradients * rates.unsqueeze(1))


def join_lookups(table: torch.Tensor, lookups: list[Lookups]) -> Lookups:
    """Concatenate the lookups that any number of backward passes made in an embedding table.

    The result is the numbers of the rows that were looked up [N], and their gradients [N, D].
    """
    no_lookups = table.new_zeros(0).long(), table.detach()[:0]
    rows, gradients = zip(no_lookups, *lookups, strict=True)
    return torch.cat(rows), torch.cat(gradients)


def build_optimizers(
    model: nn.Module, weights: list[nn.Parameter], config: TrainerConfig
) -> list[Optimizer]:
    """Return the optimisers that together train these weights. Only Muon needs more than one."""
    assert config.weight_decay is not None  # A recipe replaces null before training starts.
    matrices = _hidden_matrices(model) if config.optimizer == "muon" else set()
    others = [weight for weight in weights if weight not in matrices]
    # Biases and norms do not decay.
    groups = [
        {"params": [p for p in others if p.ndim > 1], "weight_decay": config.weight_decay},
        {"params": [p for p in others if p.ndim <= 1], "weight_decay": 0.0},
    ]
    options: dict[str, Any] = {"lr": config.lr}
    if config.betas:
        options["betas"] = tuple(config.betas)
    if "." in config.optimizer:
        return [user_class(config.optimizer, Optimizer, "torch.optim.Optimizer")(groups, **options)]

    adam = torch.optim.Adam if config.optimizer == "adam" else torch.optim.AdamW
    optimizers: list[Optimizer] = [adam(groups, fused=True, **options)]
    if for_muon := [weight for weight in weights if weight in matrices]:
        # Muon's steps are scaled to the size of AdamW's, so one learning rate suits both.
        scaling = "match_rms_adamw"
        muon = torch.optim.Muon(for_muon, config.lr, config.weight_decay, adjust_lr_fn=scaling)
        optimizers.append(muon)
    return optimizers


def _hidden_matrices(model: nn.Module) -> set[torch.Tensor]:
    """Return the weight matrices of the linear layers in the model's Transformer blocks.

    Muon trains these matrices. If the model has no such block, all of its linear layers count.
    """
    blocks: list[nn.Module] = [
        part for part in model.modules() if isinstance(part, TransformerBlock)
    ]
    layers = (layer for block in blocks or [model] for layer in block.modules())
    return {layer.weight for layer in layers if isinstance(layer, nn.Linear)}


def check_custom_optimizer(config: TrainerConfig) -> None:
    """Take one step with a user's optimiser, so that a fault shows before any long work."""
    if "." not in config.optimizer:
        return
    weights = [nn.Parameter(torch.ones(2, 2)), nn.Parameter(torch.ones(2))]
    try:
        test_config = replace(config, weight_decay=config.weight_decay or 0.0)
        [optimizer] = build_optimizers(nn.Module(), weights, test_config)
        for weight in weights:
            weight.grad = torch.ones_like(weight)
        optimizer.step()
    except UserError:
        raise
    except Exception as error:  # The user's code may raise anything.
        raise UserError(
            f"trainer.optimizer={config.optimizer} fails with {type(error).__name__}: {error}. It "
            "is built as Class(param_groups, lr=...), with betas= if trainer.betas is set."
        ) from error


class Optimizers:
    """This class steps all of a model's optimisers together.

    If `embedding_lr` is set, RowAdagrad trains the embedding tables from sparse gradients. The
    remaining weights are called *dense*, and the optimiser that the config names trains them.
    """

    def __init__(self, model: nn.Module, config: TrainerConfig) -> None:
        self.model, self.config = model, config
        tables: list[torch.Tensor] = []
        for module in model.modules():
            if isinstance(module, nn.Embedding):
                module.sparse = config.embedding_lr is not None
                tables += [module.weight] if module.sparse else []
        self.lookups: dict[torch.Tensor, list[Lookups]] = {table: [] for table in tables}
        trainable = (p for p in model.parameters() if p.requires_grad)
        self.dense = [p for p in trainable if not any(p is table for table in tables)]
        self.parts = build_optimizers(model, self.dense, config)
        self.gradient_norm: torch.Tensor | None = None  # This is the most recently measured norm.
        if tables and config.embedding_lr is not None:
            self.parts.append(RowAdagrad(tables, config.embedding_lr, config.embedding_eps))

    @property
    def learning_rate(self) -> float:
        """Return the main optimiser's learning rate at the latest step."""
        return self.parts[0].param_groups[0]["lr"]

    def collect_sparse_gradients(self) -> None:
        """Move each embedding table's sparse gradient from its `grad` into `self.lookups`.

        Otherwise the next backward pass would merge the repeated lookups of a row, which RowAdagrad
        applies separately.
        """
        for table, lookups in self.lookups.items():
            if table.grad is not None:
                lookups.append((table.grad._indices()[0], table.grad._values()))
                table.grad = None

    def step(self, factor: float, measure: bool = False) -> None:
        """Update the weights at `factor` times the learning rate, and clear their gradients.

        With `measure`, the norm of all gradients before clipping is kept in `gradient_norm`.
        """
        self.collect_sparse_gradients()
        lookups = {table: join_lookups(table, parts) for table, parts in self.lookups.items()}
        self.lookups = {table: [] for table in lookups}
        if measure:
            # Repeated lookups of a row count separately in the norm, as they do in RowAdagrad.
            gradients = [p.grad for p in self.dense if p.grad is not None]
            gradients += [values for _, values in lookups.values()]
            self.gradient_norm = nn.utils.get_total_norm(gradients)
        if self.config.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.dense, self.config.clip_norm)
        for part in self.parts:
            full_rate = part.defaults.get("lr", self.config.lr)
            for group in part.param_groups:
                group["lr"] = full_rate * factor
            if isinstance(part, RowAdagrad):
                part.step(lookups)
            else:
                part.step()
            part.zero_grad()

    def state_dict(self) -> list[dict[str, Any]]:
        """Return the state of each optimiser, for a checkpoint."""
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        """Restore each optimiser from the list that `state_dict` returned."""
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
