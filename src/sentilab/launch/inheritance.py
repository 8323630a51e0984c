"""The settings that `init_from` takes over from the earlier run."""

from collections.abc import Collection
from dataclasses import replace

from sentilab.config.keys import flatten, with_values
from sentilab.config.schema import DENOISING, ENCODER, LANGUAGE_TASKS, OPTIONS, Config
from sentilab.errors import UserError

# These change how a model trains, and not what its weights mean.
FREE = {f"model.{key}" for key in ("dropout", "attention_dropout", "ffn_dropout")}
FREE |= {"model.gradient_checkpointing", "model.pooling_dropout", "model.attention"}
FREE |= {"model.context", OPTIONS}  # each option by itself is not
# From a parent's kind to a child's, where the Transformer gains or loses a linear member.
CHANGES_OF_KIND = {
    ("transformer", "wide_and_deep"),
    ("transformer", "cascade"),
    ("cascade", "transformer"),
}


def inherited(
    config: Config, parent: Config, run: str, typed: Collection[str], published: bool = False
) -> Config:
    """`config`, made to fit that of `run`. `typed` names the keys and groups that the user set."""
    if "nbsvm" in (parent.model.kind, config.model.kind):
        raise UserError("init_from does not go with nbsvm. It does with recipe=linear.")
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
    theirs, ours = flatten(parent), flatten(config)
    theirs["model.d_ff"] = parent.model.ffn_width
    ours["model.d_ff"] = replace(config.model, d_model=parent.model.d_model).ffn_width
    fixed = {key: theirs[key] for key in theirs if _is_fixed(key, parent)}
    if (parent.model.kind, config.model.kind) in CHANGES_OF_KIND:
        del fixed["model.kind"], fixed["model.pair_window"]
    if parent.task == ENCODER and "model.pooling" not in typed:
        fixed["model.pooling"] = parent.model.pooling
    if "model.attention" not in typed:
        config = with_values(config, {"model.attention": parent.model.attention})
    for name, value in parent.model.options.items():
        key = f"{OPTIONS}.{name}"
        fixed[key], ours[key] = value, config.model.options.get(name, value)
    for key, value in fixed.items():
        by_group = key.partition(".")[0] in typed and (key == "tokenizer.name" or "model." in key)
        if ours[key] != value and (key in typed or by_group):
            raise UserError(
                f"{key}={ours[key]} conflicts with init_from={run}, which needs {key}={value}. "
                "Leave it out."
            )

    fixed = {key: value for key, value in fixed.items() if not key.startswith(OPTIONS)}
    fixed[OPTIONS] = parent.model.options | config.model.options
    return _with_lengths(with_values(config, fixed), parent, run, typed, published)


def length_key(config: Config) -> str:
    """The setting that says how many tokens the Transformer reads."""
    return "model.context" if config.model.context else "data.max_length"


def _with_lengths(
    config: Config, parent: Config, run: str, typed: Collection[str], published: bool
) -> Config:
    """The Transformer reads as much as the parent's, and no more than it has learned to."""
    if parent.model.context and config.model.kind != "transformer":  # beside a linear member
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
    read_only_pieces = parent.task == DENOISING and config.task != DENOISING  # of its texts
    if "data.max_length" in typed:  # it goes for every member
        length = min(longest, config.data.max_length) if learned else config.data.max_length
    elif published:
        length = min(longest, length)
    elif learned or not read_only_pieces:
        length = longest
    return with_values(config, {key: length})


def _is_fixed(key: str, parent: Config) -> bool:
    if key in ("model.pooling", "model.head"):  # a language model has neither
        return parent.task not in (*LANGUAGE_TASKS, ENCODER)
    in_tokenizer = key.startswith("tokenizer.") or key in ("data.strip_breaks", "data.normalise")
    return in_tokenizer or (key.startswith("model.") and key not in FREE)
