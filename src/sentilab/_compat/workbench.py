"""Workbench, and the functions that filled in a result from one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any

import torch
from torch import nn

from sentilab import experiment
from sentilab.config import Config, TrainerConfig
from sentilab.data.batches import Examples, ShuffledBatches
from sentilab.data.tokens import TokenRows
from sentilab.model.fast.heads import MaskedTokenModel
from sentilab.recipes import language_model
from sentilab.recipes.steps.budget import within_budget
from sentilab.recipes.steps.context import RunContext
from sentilab.recipes.steps.parent import Parent
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result
from sentilab.runs.spec import ModelSpec
from sentilab.tasks import Fitted, get_task
from sentilab.tasks.classification import scores_on
from sentilab.training.callbacks import Callback
from sentilab.training.state import Metrics
from sentilab.training.trainer import Evaluate, Trainer


class Workbench(RunContext):
    displayed: Examples | None

    def __init__(
        self,
        config: Config,
        run: RunFolder,
        spec: ModelSpec,
        device: torch.device,
        train: Examples,
        val: Examples,
        unlabeled: TokenRows,
        displayed: Examples | None = None,
        history: dict[str, list[Metrics]] | None = None,
        parent: Parent | None = None,
    ) -> None:
        super().__init__(
            config, run, spec, device, get_task(config.task), train, val, unlabeled, parent
        )
        self.displayed, self.history = displayed, {} if history is None else history

    def fit(  # type: ignore[override]
        self,
        step: str,
        config: TrainerConfig,
        model: nn.Module,
        objective: Any,
        examples: Examples,
        evaluate: Evaluate = lambda model: {},
    ) -> ShuffledBatches:
        classifying = objective.name == "classification"
        config = within_budget(config, examples.tokens, classifying)
        extra = _Evaluating(self.evaluate if classifying else evaluate)
        _context(self, extra).fit(step, config, model, examples, objective)
        return extra.batches

    def evaluate(self, model: nn.Module) -> Metrics:
        scores = scores_on("val", model, self.val) if self.val else {}
        return scores | (scores_on("test", model, self.displayed) if self.displayed else {})


class _Evaluating(Callback):
    def __init__(self, evaluate: Evaluate) -> None:
        self.evaluate = evaluate

    @contextmanager
    def during_fit(self, trainer: Trainer) -> Iterator[None]:
        self.batches: Any = trainer.batches
        yield

    def epoch_metrics(self, trainer: Trainer) -> Metrics:
        return self.evaluate(trainer.model)


def _context(bench: Workbench, *callbacks: Callback) -> RunContext:
    """It shares the bench's history."""
    own: dict[str, Any] = {item.name: getattr(bench, item.name) for item in fields(RunContext)}
    own["callbacks"] = callbacks
    return RunContext(**own)


def train_classifier(bench: Workbench) -> nn.Module:
    def displayed(model: nn.Module) -> Metrics:
        shown = None if isinstance(model, MaskedTokenModel) else bench.displayed
        return scores_on("test", model, shown) if shown else {}

    recipe = import_module(f"sentilab.recipes.{bench.task.pipeline(bench.config)}")
    model = recipe.train(context := _context(bench, _Evaluating(displayed)))
    bench.calibration = context.calibration
    return model


@dataclass
class TrainedLanguageModel:
    model: nn.Module
    objective: Any
    seen: TokenRows


def train_language_model(bench: Workbench) -> TrainedLanguageModel:
    model = language_model.train(context := _context(bench))
    return TrainedLanguageModel(
        model, bench.task.objective(context, bench.config.trainer), context.seen
    )


def _score(result: Result, bench: Workbench, model: nn.Module, test: Examples) -> None:
    if bench.val or bench.calibration:
        bench.spec.temperature, scores = bench.calibration or bench.task.calibrate(bench, model)
        vars(result).update(scores)
    vars(result).update(bench.task.test(Fitted(bench.spec, model, {}, bench), test))


def score_classifier(result: Result, bench: Workbench, model: nn.Module, test: Examples) -> None:
    _score(result, bench, model, test)


def score_language_model(
    result: Result, bench: Workbench, trained: TrainedLanguageModel, test: Examples
) -> None:
    bench.seen = trained.seen
    _score(result, bench, trained.model, test)


def show_in_tensorboard(result: Result, bench: Workbench) -> None:
    experiment.show_in_tensorboard(result, bench.run)


def train_and_test(result: Result, run: RunFolder) -> None:
    vars(result).update(vars(experiment.run(result, run)))
