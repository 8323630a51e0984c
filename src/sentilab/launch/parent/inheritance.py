"""This module gives a new run the settings that it must share with its parent.

The parent is the earlier run or published model that `init_from` names. Its weights make sense only
with the same architecture and tokenizer.
"""

from collections.abc import Collection
from dataclasses import replace

from sentilab.config.keys import flatten, with_values
from sentilab.config.schema import DENOISING, ENCODER, LANGUAGE_TASKS, OPTIONS, Config
from sentilab.errors import UserError

# A child may change these keys, which affect how a model trains but not what its weights mean.
CHANGEABLE_KEYS = {f"model.{key}" for key in ("dropout", "attention_dropout", "ffn_dropout")}
CHANGEABLE_KEYS |= {"model.gradient_checkpointing", "model.pooling_dropout", "model.attention"}
# A child may add options, but it may not change an option that its parent has set.
CHANGEABLE_KEYS |= {"model.context", OPTIONS}
# These pairs of (parent's, child's) model.kind are allowed. In each, the Transformer gains or loses
# a linear model as its partner in the ensemble.
CHANGES_OF_KIND = {
    ("transformer", "wide_and_deep"),
    ("transformer", "cascade"),
    ("cascade", "transformer"),
}


def inherit_settings(
    config: Config, parent: Config, run: str, typed: Collection[str], published: bool = False
) -> Config:
    """Return the config with the parent's architecture, tokenizer and text length.

    `run` names the parent in messages. `typed` holds the keys and config groups that the user set,
    and a typed value that conflicts with the parent raises UserError. `published` says whether the
    parent is a published model.
    """
    if "nbsvm" in (parent.model.kind, config.model.kind):
        raise UserError("init_from does not go with model.kind=nbsvm. Use recipe=linear instead.")
    if parent.model.is_linear != config.model.is_linear:
        raise UserError(
            f"{run} has model.kind={parent.model.kind}, so it cannot go on as "
            f"{config.model.kind}. Leave the recipe out."
        )
    if config.task in LANGUAGE_TASKS and config.task != parent.task:
        raise UserError(
            f"{run} has task={parent.task}, so it cannot go on as task={config.task}. "
            "Leave the recipe out to fine-tune a classifier."
        )
    parent_values, child_values = flatten(parent), flatten(config)
    parent_values["model.d_ff"] = parent.model.ffn_width
    child_values["model.d_ff"] = replace(config.model, d_model=parent.model.d_model).ffn_width
    fixed = {key: parent_values[key] for key in parent_values if _is_fixed(key, parent)}
    if (parent.model.kind, config.model.kind) in CHANGES_OF_KIND:
        del fixed["model.kind"], fixed["model.pair_window"]
    if parent.task == ENCODER and "model.pooling" not in typed:
        fixed["model.pooling"] = parent.model.pooling
    if "model.attention" not in typed:
        config = with_values(config, {"model.attention": parent.model.attention})
    for name, value in parent.model.options.items():
        key = f"{OPTIONS}.{name}"
        fixed[key], child_values[key] = value, config.model.options.get(name, value)
    for key, value in fixed.items():
        by_group = key.partition(".")[0] in typed and (key == "tokenizer.name" or "model." in key)
        if child_values[key] != value and (key in typed or by_group):
            raise UserError(
                f"{key}={child_values[key]} conflicts with init_from={run}, "
                f"which needs {key}={value}. Leave it out."
            )

    fixed = {key: value for key, value in fixed.items() if not key.startswith(OPTIONS)}
    fixed[OPTIONS] = parent.model.options | config.model.options
    return _with_lengths(with_values(config, fixed), parent, run, typed, published)


def length_key(config: Config) -> str:
    """Return the key of the setting that limits how many tokens the Transformer reads."""
    return "model.context" if config.model.context else "data.max_length"


def _with_lengths(
    config: Config, parent: Config, run: str, typed: Collection[str], published: bool
) -> Config:
    """Return the config with a text length that suits the parent's Transformer.

    The length usually defaults to the parent's. With learned position embeddings, it cannot exceed
    the parent's.
    """
    # Beside a linear model, the Transformer has a separate limit, which is model.context.
    if parent.model.context and config.model.kind != "transformer":
        both = {"model.context": parent.model.context, "data.max_length": parent.data.max_length}
        config = with_values(config, {key: both[key] for key in both if key not in typed})
    key, longest = length_key(config), flatten(parent)[length_key(parent)]
    learned, length = parent.model.positions == "learned", flatten(config)[key]
    if key in typed:
        if learned and length > longest:
            raise UserError(
                f"{key}={length} conflicts with init_from={run}, "
                f"which has learned {longest} positions."
            )
        return config
    # A denoising parent trained on short pieces of its texts, so its length is a poor default.
    trained_on_pieces = parent.task == DENOISING and config.task != DENOISING
    if "data.max_length" in typed:  # A typed length applies to every model in the ensemble.
        length = min(longest, config.data.max_length) if learned else config.data.max_length
    elif published:
        length = min(longest, length)
    elif learned or not trained_on_pieces:
        length = longest
    return with_values(config, {key: length})


def _is_fixed(key: str, parent: Config) -> bool:
    """Return whether a child must keep the parent's value for this key."""
    # Language models and bare encoders have no classification head whose weights depend on these.
    if key in ("model.pooling", "model.head"):
        return parent.task not in (*LANGUAGE_TASKS, ENCODER)
    in_tokenizer = key.startswith("tokenizer.") or key in ("data.strip_breaks", "data.normalise")
    return in_tokenizer or (key.startswith("model.") and key not in CHANGEABLE_KEYS)
