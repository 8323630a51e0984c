"""This module finds the settings that a user's block ignores but a built-in block would obey.

Each setting is tried with two values on a tiny batch. If both values give the same output, the
block ignores the setting.
"""

from collections import UserDict
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from sentilab.config import Config, ModelConfig
from sentilab.config.schema import DENOISING, OPTIONS
from sentilab.model.attention import MultiHeadAttention, attend
from sentilab.model.custom_blocks import build_custom_block
from sentilab.model.fused_attention import fused_attend

LENGTH = 12  # The tiny batch has this many tokens in a text, so it spans several windows.


class RecordedOptions(UserDict[str, Any]):
    """This dictionary notes which of its keys have been looked up."""

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self.read.add(str(key))
        return super().__contains__(key)


def unused_block_settings(config: Config, try_blocks: bool) -> dict[str, str]:
    """Return the unused settings that concern custom blocks, each mapped to the reason.

    A setting is unused if the user's blocks ignore it, or if it needs a custom block that the
    config lacks. The user's blocks are run only if `try_blocks` is true.
    """
    blocks, unused = config.model.custom_blocks, {}
    if not blocks:
        unused[OPTIONS] = "it is for blocks of your own"
    if not {"mixer", "ffn"} & blocks.keys():
        unused["model.depth_aware"] = "it is for blocks of your own"
    # A denoising model's decoder reads the settings that a user's block might ignore.
    if blocks and try_blocks and config.task != DENOISING:
        return _ignored_by_blocks(config.model) | unused
    return unused


def _ignored_by_blocks(config: ModelConfig) -> dict[str, str]:
    """Return the settings that the user's blocks ignore, each mapped to the reason.

    A setting is left out if a built-in part of the model still reads it.
    """
    ignored = dict.fromkeys(_unread_options(config), "none of your blocks reads it")
    for key, name in config.custom_blocks.items():
        for setting, values in _trial_values(config, key).items():
            configs = [replace(config, **{setting: value}) for value in values]
            if all(_has_equal_outputs(configs, any_key) for any_key in config.custom_blocks):
                ignored[f"model.{setting}"] = f"{name} ignores it"
    if "mixer" in config.custom_blocks and not _uses_our_kernel(config):
        ignored["model.attention"] = f"{config.mixer} has its own kernel"
    return ignored


def _trial_values(config: ModelConfig, key: str) -> dict[str, tuple[Any, Any]]:
    """Return two values to try for each setting that only the block `model.KEY` would read."""
    if key == "ffn":
        return {"d_ff": (4, 8), "ffn_dropout": (0.0, 0.5)}
    if key != "mixer":
        return {}
    values: dict[str, tuple[Any, Any]] = {
        "num_heads": (1, config.num_heads if config.num_heads > 1 else 2),
        "kv_heads": (1, config.num_heads),
        "qk_norm": (False, True),
        "attention_dropout": (0.0, 0.5),
        "window": (2, 4),
        "reach": (0, 1),
        "global_every": (1, 2),
        "rotary_base": (10.0, 1000.0),
        "local_rotary_base": (10.0, 1000.0),
        "state_size": (2, 4),
        "depth_aware": (False, True),
    }
    if config.positions == "rotary":  # The embedding applies every other kind of position.
        values["positions"] = "rotary", "sinusoidal"
    return values


def _has_equal_outputs(configs: list[ModelConfig], key: str) -> bool:
    """Return whether the block `model.KEY` gives the same output under both configs."""
    one, other = (_output(config, key) for config in configs)
    return one is not None and other is not None and torch.equal(one, other)


def _output(config: ModelConfig, key: str) -> Tensor | None:
    """Return a block's outputs in the first two layers, or None if it refuses this config."""
    outputs = []
    for depth in range(2 if config.num_layers > 1 else 1):
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            x, mask = torch.randn(2, LENGTH, config.d_model), torch.ones(2, LENGTH).bool()
            try:
                block = build_custom_block(config, key, depth)
                for weight in block.parameters():  # Weights that start at 0 would hide an effect.
                    weight.add_(0.05 * torch.randn_like(weight))
                outputs += [block.train()(x, mask), block.eval()(x, mask)]
            # The user's code may raise anything. An error suggests that it read the setting.
            except Exception:
                return None
    return torch.stack(outputs)


def _unread_options(config: ModelConfig) -> list[str]:
    """Return the keys under `model.options` that none of the user's blocks looks up."""
    options = RecordedOptions(config.options)
    recording = replace(config, options=cast(dict[str, Any], options))
    if any(_output(recording, key) is None for key in config.custom_blocks):
        return []
    return [f"{OPTIONS}.{name}" for name in config.options if name not in options.read]


def _uses_our_kernel(config: ModelConfig) -> bool:
    """Return whether the user's mixer contains an attention layer with a built-in kernel."""
    with torch.random.fork_rng(devices=[]):
        parts = build_custom_block(config, "mixer", depth=0).modules()
    layers = (part for part in parts if isinstance(part, MultiHeadAttention))
    return any(layer.kernel in (attend, fused_attend) for layer in layers)
