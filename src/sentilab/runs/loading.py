"""This module loads a model from any path that a user might give."""

import logging
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from sentilab.config import Config
from sentilab.data.tokens import TextTokenizer
from sentilab.errors import DamagedFile, UserError
from sentilab.published.source import PublishedModel, is_published
from sentilab.runs.checkpoints import load_checkpoint_model
from sentilab.runs.folder import RunFolder, enclosing_run
from sentilab.runs.saved_model import CONFIG, WEIGHTS, load_model
from sentilab.runs.spec import ModelSpec
from sentilab.utils.files import short_path

log = logging.getLogger(__name__)


def load_any_model(path: Path) -> tuple[ModelSpec, nn.Module]:
    """Return the spec and the model that a path names.

    The path may name a run, a model folder, a checkpoint, or a published model's folder or hub id.
    """
    if is_published(path):
        return _load_published(path)
    run = enclosing_run(path)
    if run and path.parent.name != run.checkpoints.name:
        with run.offer_repair():
            return _load_from_run(path, run)
    try:
        return _load(path)
    except DamagedFile as error:
        raise DamagedFile(f"{error} {_damage_advice(run)}") from error


def _load_published(path: Path) -> tuple[ModelSpec, nn.Module]:
    """Load a published model's weights into sentilab's own blocks."""
    from sentilab.published.weights import assign_weights, read_tokenizer, read_weights

    source = PublishedModel(path)
    if source.unsupported_head:
        log.warning(
            "%s has a %s head, which is not loaded. Only the layers below it can be used, "
            "with init_from.",
            path,
            source.unsupported_head,
        )
    weights = read_weights(source)
    tokenizer = TextTokenizer(read_tokenizer(source), source.max_length, "head", keep_padding=False)
    members = {"transformer": [1.0, 1.0]} if source.labels else {}
    spec = ModelSpec(source.config, tokenizer, source.labels, source.name, source.task, members)
    spec.family = source.kind
    spec.check()
    with torch.device("meta"):  # This draws no random weights, which would only be replaced.
        model = spec.build()
    assign_weights(model, source, weights)
    return spec, model.eval()


def _damage_advice(run: RunFolder | None) -> str:
    """Return the advice for a damaged checkpoint of `run`, or for a damaged model outside a run."""
    if run is None:
        return "Copy it again from the run that made it."
    if run.is_finished():
        return f"The run's finished model does not need that file, so pass {run} instead."
    return f"To make it again: {run.resume_command}"


def _load_from_run(path: Path, run: RunFolder) -> tuple[ModelSpec, nn.Module]:
    """Load a model from a path inside a run, and refuse a run that has no model yet."""
    if path.absolute() not in (run.path, run.model):
        return _load(path)
    if not run.model.is_dir() and not run.is_finished():
        raise UserError(
            f"{run} has not finished. Name a file in its checkpoints/ folder, "
            f"or go on with it: {run.resume_command}"
        )
    return load_model(Path(short_path(run.model)))


def _load(path: Path) -> tuple[ModelSpec, nn.Module]:
    """Load a checkpoint file, a model folder, or the model folder inside `path`."""
    if not path.exists():
        raise UserError(
            f"{path} does not exist. Name a run, its model folder, a checkpoint, or a model on "
            "the hub as OWNER/NAME."
        )
    if path.is_file():
        return load_model(path.parent) if path.name == WEIGHTS else load_checkpoint_model(path)
    if (path / CONFIG).exists() or (path / WEIGHTS).exists():
        return load_model(path)
    if (model := RunFolder(path).model).is_dir():  # This is a run that has lost its result.json.
        return load_model(model)
    raise UserError(f"{path} holds no model. Name one run, its model folder or a checkpoint.")


def config_of_model(path: Path, child: Config) -> Config:
    """Build a stand-in Config for a parent model that has no run to supply the real one.

    The model at `path` gives the task, the model settings and `data.max_length`. The tokenizer and
    the other data settings come from `child`, the config of the run that starts from this model.
    """
    spec, _ = load_any_model(path)
    data = replace(child.data, max_length=spec.tokenizer.max_length)
    return Config(data=data, tokenizer=child.tokenizer, model=spec.config, task=spec.task)
