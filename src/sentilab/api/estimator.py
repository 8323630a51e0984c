"""A recipe as a scikit-learn estimator."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from sentilab.api.guest import as_guest
from sentilab.data.corpus import Corpus, Rows
from sentilab.data.labels import MAX_CLASSES, label_key
from sentilab.data.splits import make_splits
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor, checked_texts
from sentilab.launch.compose import plan
from sentilab.launch.jobs import run_job
from sentilab.launch.preflight import check_memory
from sentilab.launch.starting_point import AUTO, encoder_for
from sentilab.model.custom_blocks import check_custom_blocks
from sentilab.runs.custom_code import allowing_code
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import Job
from sentilab.runs.lineage import seen_by_ancestors
from sentilab.runs.saved_model import load_model, save_model
from sentilab.tasks import get_task
from sentilab.utils.devices import choose_device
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
        self,
        X: Iterable[str],
        y: Iterable[Any],
        unlabeled: Iterable[str] | None = None,
        sample_weight: Any = None,
    ) -> "TextClassifier":
        """A row's weight counts in training, and not in validation. With 0 it is left out."""
        texts = _as_texts(X)
        classes, rows = _as_rows(texts, y, sample_weight)
        no_rows = Rows.without_labels([])
        extra = [] if unlabeled is None else _as_texts(unlabeled)
        corpus = Corpus(NAME, [str(name) for name in classes], rows, no_rows, extra)
        with (
            as_guest(self.verbose),
            allowing_code(self.allow_code),
            read_only_cache(),
            tempfile.TemporaryDirectory() as folder,
        ):
            job = replace(self._job(texts), folder=Path(folder))
            config = job.config
            if extra and not config.data.unlabeled:
                raise UserError(
                    f"recipe={self.recipe} has data.unlabeled=false, so it takes no unlabeled text."
                )
            splits = make_splits(corpus, config.data, inherited=seen_by_ancestors(config))
            check_memory(config, splits)
            check_custom_blocks(config.model, config.data.max_length)
            self.result_ = run_job(job, splits)
            with allowing_code(config.model.custom_blocks.values()):
                spec, model = load_model(job.run.model)
            self.predictor_ = Predictor(spec, model.to(choose_device(config.trainer.device)))
        self._of_outputs = _as_given(self.predictor_.labels, classes)
        self.classes_ = np.sort(self._of_outputs)
        return self

    def _job(self, texts: list[str]) -> Job:
        settings = {"recipe": self.recipe, "seed": self.seed, **(self.overrides or {})}
        if refused := sorted(NOT_HERE & settings.keys()):
            raise UserError(
                f"{refused[0]} is for sentilab.train: this fits the rows given, in one process."
            )
        by_recipe = AUTO if self.recipe in ("pretrained", "encoder") else None
        if settings.get("init_from", by_recipe) == AUTO:
            settings["init_from"] = encoder_for(texts)
        words = (f"{key}={'null' if value is None else value}" for key, value in settings.items())
        [job] = plan([*words, "data.source=python"]).jobs
        if not get_task(job.config.task).labelled:
            raise UserError(f"recipe={self.recipe} makes a language model. Use sentilab.train.")
        return job

    def predict_proba(self, X: Iterable[str]) -> np.ndarray:
        """[texts, classes], in the order of `classes_`."""
        check_is_fitted(self)
        return self._probabilities(X)[:, np.argsort(self._of_outputs)]

    def predict(self, X: Iterable[str]) -> np.ndarray:
        check_is_fitted(self)
        return self._of_outputs[self.predictor_.task.decide(self._probabilities(X))]

    def _probabilities(self, X: Iterable[str]) -> np.ndarray:
        return self.predictor_.probabilities(self.predictor_.spec.tokenizer.encode(_as_texts(X)))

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


def _as_given(labels: list[str], classes: np.ndarray) -> np.ndarray:
    """The model's labels in the user's type. A parent may spell one otherwise, or add one."""
    known = {label_key(str(one)): one for one in classes} | {str(one): one for one in classes}
    found = [known.get(label, known.get(label_key(label), label)) for label in labels]
    if classes.dtype.kind not in "biuf":
        return np.array(found, dtype=object if classes.dtype == object else None)
    try:
        return pd.to_numeric(np.array(found, dtype=object)).astype(classes.dtype)
    except ValueError:
        raise UserError(
            f"These labels are numbers, and the earlier model's are {', '.join(labels[:10])}. "
            "Give them as strings, or set init_labels to False."
        ) from None


def _as_texts(given: Any) -> list[str]:
    if isinstance(given, str):
        raise ValueError("Give a list of texts, not one str.")
    column = np.asarray(given if hasattr(given, "shape") else list(given), dtype=object)
    if column.shape[1:] not in ((), (1,)):
        raise ValueError(f"Give one column of texts, not an array of the shape {column.shape}.")
    if len(missing := np.flatnonzero(pd.isna(column))):
        raise ValueError(f"Text {missing[0] + 1} is missing. Leave its row out, or fill it in.")
    return [str(text) for text in checked_texts(column.ravel().tolist())]


def _as_rows(texts: list[str], labels: Any, sample_weight: Any) -> tuple[np.ndarray, Rows]:
    """The distinct labels, in their own type, and the rows with their indices among them."""
    labels = _as_labels(labels, len(texts))
    weights = np.ones(len(texts)) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (len(texts),) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must hold a finite number, 0 or more, for each text.")
    kept = np.flatnonzero(weights)
    classes, targets = np.unique(labels[kept], return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(f"A classifier needs 2 to {MAX_CLASSES:,} classes, not {len(classes):,}.")
    # Boosting's weights sum to 1, which would otherwise mean a far stronger regulariser.
    weights = weights[kept] / weights[kept].mean()
    return classes, Rows([texts[row] for row in kept], targets, weights)


def _as_labels(given: Any, rows: int) -> np.ndarray:
    given = given if hasattr(given, "shape") else list(given)
    cells = np.asarray(given, dtype=object).ravel()
    if len(cells) != rows:
        raise ValueError(f"There are {rows:,} texts and {len(cells):,} labels.")
    if len(missing := np.flatnonzero(pd.isna(cells))):
        raise ValueError(f"Label {missing[0] + 1} is missing. Give such texts as `unlabeled`.")
    if len({isinstance(cell, str) for cell in cells}) > 1:
        raise ValueError("Some labels are strings and some are not.")
    if fractions := [cell for cell in cells if isinstance(cell, Real) and cell % 1]:
        raise ValueError(
            f"The labels are continuous, as in {fractions[0]}, and a classifier needs classes. "
            "Round or bin them, or give them as strings."
        )
    return np.asarray(given).ravel()
