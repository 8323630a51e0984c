"""The settings that `init_from` takes over from the earlier run."""

from collections.abc import Collection
from dataclasses import replace
from functools import reduce
from pathlib import Path

from sentilab.config import Config, flatten
from sentilab.errors import UserError
from sentilab.runs.folder import RunFolder

# These change how a model trains, and not what its weights mean.
FREE = {f"model.{key}" for key in ("dropout", "attention_dropout", "ffn_dropout")}
FREE |= {"model.gradient_checkpointing"}
OVERWRITING = ("steps.word_vectors", "steps.polarity")


def inherit(config: Config, typed: Collection[str]) -> None:
    """Change `config` to fit its parent. `typed` names the keys and groups that the user set."""
    assert config.init_from is not None
    run = RunFolder(Path(config.init_from))
    parent = run.read_finished().config
    if "nbsvm" in (parent.model.kind, config.model.kind):
        raise UserError("init_from needs a Transformer on both sides, and nbsvm is linear.")
    if config.task != "classification" and config.task != parent.task:
        raise UserError(
            f"{run} has task={parent.task}, so it cannot go on as task={config.task}. "
            "Leave the recipe out to fine-tune a classifier."
        )
    theirs, ours = flatten(parent), flatten(config)
    theirs["model.d_ff"] = parent.model.ffn_width
    ours["model.d_ff"] = replace(config.model, d_model=parent.model.d_model).ffn_width
    fixed = {key: theirs[key] for key in theirs if _is_fixed(key, parent)}
    for key, value in (fixed | dict.fromkeys(OVERWRITING, False)).items():
        by_group = key.partition(".")[0] in typed and (key == "tokenizer.name" or "model." in key)
        if ours[key] != value and (key in typed or by_group):
            raise UserError(
                f"{key}={ours[key]} conflicts with init_from={run}, which needs {key}={value}. "
                "Leave it out."
            )
        *sections, name = key.split(".")
        setattr(reduce(getattr, sections, config), name, value)

    longest = parent.data.max_length
    if "data.max_length" not in typed:
        config.data.max_length = longest
    elif parent.model.positions == "learned" and config.data.max_length > longest:
        raise UserError(
            f"data.max_length={config.data.max_length} conflicts with init_from={run}, "
            f"which has learned {longest} positions."
        )


def _is_fixed(key: str, parent: Config) -> bool:
    if key == "model.pooling":  # a language model has none
        return parent.task == "classification"
    in_tokenizer = key.startswith("tokenizer.") or key == "data.strip_breaks"
    return in_tokenizer or (key.startswith("model.") and key not in FREE)
