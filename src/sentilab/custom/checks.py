"""This module tries a user's own classes before training, and refuses one that misbehaves."""

import torch
from torch import Tensor, nn

from sentilab.config import Config, ModelConfig
from sentilab.custom.permission import trust_custom_classes
from sentilab.errors import UserError
from sentilab.model.custom_blocks import block_class, build_custom_block
from sentilab.training.optimizers import check_custom_optimizer

# These are the check's longest text in tokens, and its relative tolerance.
LONGEST, TOLERANCE = 11, 1e-3


def check_custom_classes(config: Config) -> None:
    """Raise UserError if a user's class misbehaves, and otherwise record it as trusted."""
    check_custom_blocks(config.model, config.data.max_length)
    if not config.model.is_linear:
        check_custom_optimizer(config.trainer)
    trust_custom_classes(config)


class Fault(Exception):
    """A Fault is a defect in a user's block.

    Its message has no subject, since "model.KEY=CLASS" is put in front of it.
    """


def check_custom_blocks(config: ModelConfig, max_length: int) -> None:
    """Run each custom block on a tiny batch, and raise UserError if the block misbehaves.

    The check looks for faults that training would not reveal, such as a dependence on padding.
    """
    for key, name in config.custom_blocks.items():
        block_class(name)  # A failed import has a message of its own.
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                block = build_custom_block(config, key, depth=0)
                _check_block(block, config, min(LONGEST, max_length), pools=key == "pooling")
        except Fault as fault:
            raise UserError(f"model.{key}={name} {fault}") from None
        except Exception as error:  # The user's code may raise anything.
            raise UserError(
                f"model.{key}={name} fails with {type(error).__name__}: {error}. "
                "It is built as Class(config), and called as forward(x, mask)."
            ) from error


def _check_block(block: nn.Module, config: ModelConfig, longest: int, pools: bool) -> None:
    """Raise Fault if the block's output is malformed, or depends on anything that it must not.

    `pools` says that the block is a pooling layer, which returns one vector for each text.
    """
    lengths = [longest, longest // 2, 1]
    x = torch.randn(len(lengths), longest, config.d_model)
    mask = torch.arange(longest) < torch.tensor(lengths)[:, None]
    _check_output(block(x.clone().requires_grad_() + 0, mask), x[:, 0] if pools else x)
    with torch.no_grad():
        # Perturb the weights, since weights that start at 0 would hide a fault.
        for parameter in block.eval().parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))

    @torch.no_grad()
    def run(x: Tensor, mask: Tensor) -> Tensor:
        y = block(given := x.clone(), mask.clone())
        if not torch.equal(given, x):
            raise Fault("changes x in place, which the residual connection still needs.")
        return y if pools else y * mask.unsqueeze(-1)

    def require_close(one: Tensor, other: Tensor, fault: str) -> None:
        if not (one - other).abs().max() <= TOLERANCE * one.abs().max().clamp(min=1):
            raise Fault(fault)

    y, noise = run(x, mask), 5 * torch.randn_like(x)
    require_close(y, run(x, mask), "gives another result each time, even in eval mode.")
    padding = "gives a result that depends on padding. Use the mask, which is True on real tokens."
    require_close(y, run(torch.where(mask.unsqueeze(-1), x, noise), mask), padding)
    for row, length in enumerate(lengths):
        alone = run(x[row, None], mask[row, None])
        require_close(
            y[row], alone[0], "gives a result that depends on the other texts in the batch."
        )
        unpadded = run(x[row, None, :length], mask[row, None, :length])
        require_close(alone if pools else alone[:, :length], unpadded, padding)
    for known in range(1, longest) if config.causal and not pools else ():
        changed = run(torch.cat([x[:, :known], noise[:, known:]], dim=1), mask)
        require_close(
            y[:, :known], changed[:, :known], "looks ahead, which a causal model must not."
        )


def _check_output(y: object, like: Tensor) -> None:
    """Raise Fault unless y is finite and has the shape of `like`, and then try a backward pass."""
    if not isinstance(y, Tensor) or y.shape != like.shape:
        found = f"the shape {list(y.shape)}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
        wanted = "[B, D]" if like.ndim == 2 else "[B, L, D]"
        raise Fault(f"returns {found}, and must return {wanted}, here {list(like.shape)}.")
    if not y.isfinite().all():
        raise Fault("returns NaN or infinity. Even on padding, these would spread to real tokens.")
    if y.requires_grad:
        y.sum().backward()
