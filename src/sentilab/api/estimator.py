"""A recipe as a scikit-learn estimator."""

import os
import tempfile
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from sentilab import experiment
from sentilab.api.guest import as_guest
from sentilab.data.corpus import Corpus, Rows
from sentilab.data.labels import MAX_CLASSES
from sentilab.data.splits import make_splits
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor, checked_texts
from sentilab.launch.compose import plan
from sentilab.launch.overrides import for_hydra
from sentilab.launch.preflight import check_memory
from sentilab.launch.starting_point import AUTO, encoder_for
from sentilab.model.block_check import check_own_blocks
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import seen_by_ancestors
from sentilab.runs.own_code import allowing_code
from sentilab.runs.result import Result
from sentilab.runs.saved_model import save_model
from sentilab.runs.stored_warnings import collecting_warnings
from sentilab.tasks import get_task
from sentilab.utils.devices import using_threads
from sentilab.utils.files import read_only_cache

NAME = "rows given in Python"
NOT_HERE = {"experiment", "sweep", "cluster", "data", "data.source", "trainer.devices"}
NOT_HERE |= {"data.path", "data.test_path", "data.test_size", "data.unlabeled_path"}
NOT_HERE |= {"search.trials", "search.minutes"}


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Trains on the rows that it is given, and leaves no files.

    `overrides` holds the command's settings, as in {"trainer.lr": 1e-3}. After `fit` there are
    `classes_`, `result_`, which is what result.json would hold, and `predictor_`.
    """

    def __init__(
        self,
        recipe: str = "fast",
        seed: int = 0,
        overrides: Mapping[str, Any] | None = None,
        verbose: bool = False,
        allow_code: bool = False,
    ) -> None:
        self.recipe, self.seed, self.overrides, self.verbose = recipe, seed, overrides, verbose
        self.allow_code = allow_code  # for an `init_from` that has blocks of its own

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def fit(
        self, X: Iterable[str], y: Iterable[Any], unlabeled: Iterable[str] | None = None
    ) -> "TextClassifier":
        texts, started = _as_texts(X), time.monotonic()
        classes, targets = _as_classes(y, len(texts))
        rows, no_rows = Rows(texts, targets), Rows.without_labels([])
        extra = [] if unlabeled is None else _as_texts(unlabeled)
        corpus = Corpus(NAME, [str(name) for name in classes], rows, no_rows, extra)
        with (
            as_guest(self.verbose),
            allowing_code(self.allow_code),
            read_only_cache(),
            tempfile.TemporaryDirectory() as folder,
        ):
            request = self._request(texts)
            config = request.config
            if extra and not config.data.unlabeled:
                raise UserError(
                    f"recipe={self.recipe} has data.unlabeled=false, so it takes no unlabeled text."
                )
            splits = make_splits(corpus, config.data, inherited=seen_by_ancestors(config))
            check_memory(config, splits)
            check_own_blocks(config.model, config.data.max_length)
            with using_threads(request.threads), collecting_warnings() as warnings:
                result = experiment.described(request, splits, get_task(config.task))
                fitted = experiment.fit(config, splits.without_test(), RunFolder(Path(folder)))
        seconds, now = time.monotonic() - started, datetime.now(UTC).isoformat()
        result = replace(result, **fitted.metrics, warnings=warnings)
        self.result_ = replace(result, status="finished", seconds=seconds, finished_at=now)
        self.predictor_ = Predictor(fitted.spec, fitted.model.cpu())
        self.classes_ = classes[np.isin(corpus.labels, splits.labels)]
        return self

    def _request(self, texts: list[str]) -> Result:
        settings = {"recipe": self.recipe, "seed": self.seed, **(self.overrides or {})}
        if refused := sorted(NOT_HERE & settings.keys()):
            raise UserError(
                f"{refused[0]} is for sentilab.train: this fits the rows given, in one process."
            )
        if settings.get("init_from", AUTO if self.recipe == "pretrained" else None) == AUTO:
            settings["init_from"] = encoder_for(texts)
        words = (f"{key}={'null' if value is None else value}" for key, value in settings.items())
        overrides = [for_hydra(word, sweeping=False) for word in words]
        [job] = plan([*overrides, "data.source=python"], sweeping=False)
        if not get_task(job.config.task).labelled:
            raise UserError(f"recipe={self.recipe} makes a language model. Use sentilab.train.")
        threads = job.config.trainer.threads or torch.get_num_threads()
        return Result(config=job.config, overrides=overrides, choices=job.choices, threads=threads)

    def predict_proba(self, X: Iterable[str]) -> np.ndarray:
        """[texts, classes], in the order of `classes_`."""
        check_is_fitted(self)
        return self.predictor_.probabilities(self.predictor_.spec.tokenizer.encode(_as_texts(X)))

    def predict(self, X: Iterable[str]) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """As a run without test rows. It replaces an earlier save, and nothing else."""
        check_is_fitted(self)
        run = RunFolder(Path(folder).expanduser())
        saved_before = run.result.exists() and run.read_result().data == NAME
        if not saved_before and (run.path.is_file() or any(run.path.glob("[!.]*"))):
            raise UserError(f"{run} is in use. Choose an empty or a new folder.")
        save_model(run.model, self.predictor_.spec, self.predictor_.model)
        self.result_.write(run.result)
        return run.path


def _as_texts(given: Any) -> list[str]:
    if isinstance(given, str):
        raise ValueError("Give a list of texts, not one str.")
    column = np.asarray(given if hasattr(given, "shape") else list(given), dtype=object)
    if column.shape[1:] not in ((), (1,)):
        raise ValueError(f"Give one column of texts, not an array of the shape {column.shape}.")
    return [str(text) for text in checked_texts(column.ravel().tolist())]


def _as_classes(given: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, in their own type, and each row's index among them."""
    given = given if hasattr(given, "shape") else list(given)
    cells = np.asarray(given, dtype=object).ravel()
    if len(cells) != rows:
        raise ValueError(f"There are {rows:,} texts and {len(cells):,} labels.")
    if len(missing := np.flatnonzero(pd.isna(cells))):
        raise ValueError(f"Label {missing[0] + 1} is missing. Give such texts as `unlabeled`.")
    if len({isinstance(cell, str) for cell in cells}) > 1:
        raise ValueError("Some labels are strings and some are not.")
    classes, targets = np.unique(np.asarray(given).ravel(), return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(f"A classifier needs 2 to {MAX_CLASSES:,} classes, not {len(classes):,}.")
    return classes, targets
