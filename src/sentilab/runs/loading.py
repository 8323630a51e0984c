"""A model by any path that a user might name: a run, its model folder or a checkpoint."""

from dataclasses import replace
from pathlib import Path

from torch import nn

from sentilab.config import Config
from sentilab.errors import UserError
from sentilab.runs.checkpoints import load_checkpoint_model
from sentilab.runs.folder import RunFolder
from sentilab.runs.formats import require_task
from sentilab.runs.saved_model import CONFIG, WEIGHTS, ModelSpec, load_model


def load_for_task(path: Path, task: str) -> tuple[ModelSpec, nn.Module]:
    spec, model = _load(path)
    require_task(task, spec.task, path)
    return spec, model


def _load(path: Path) -> tuple[ModelSpec, nn.Module]:
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a run, its model folder or a checkpoint.")
    if path.is_file():
        return load_model(path.parent) if path.name == WEIGHTS else load_checkpoint_model(path)
    if (path / CONFIG).exists() or (path / WEIGHTS).exists():
        return load_model(path)
    run = RunFolder(path)
    if run.model.is_dir():
        return load_model(run.model)
    if run.result.exists():
        raise UserError(
            f"{run} has not finished. Name a file in its checkpoints/ folder, "
            f"or go on with it: {run.resume_command}"
        )
    raise UserError(f"{path} holds no model. Name one run, its model folder or a checkpoint.")


def model_folder(path: Path) -> Path:
    """Of a run, or the path itself if it is one."""
    return path if (path / CONFIG).exists() else RunFolder(path).model


def config_of_model(path: Path, child: Config) -> Config:
    """What a copied model folder shows of its run's config. Its tokenizer.json has the rest."""
    spec, _ = load_model(path)
    data = replace(child.data, max_length=spec.tokenizer.max_length)
    return Config(data=data, tokenizer=child.tokenizer, model=spec.config, task=spec.task)
