"""A recipe as a scikit-learn estimator, for classes, several labels or scores."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sentilab.api.guest import as_guest
from sentilab.config.schema import CLASSIFICATION
from sentilab.data.corpus import Corpus, Rows
from sentilab.data.labels import MAX_CLASSES, label_key
from sentilab.data.splits import make_splits
from sentilab.data.targets import SCORE
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor, checked_texts
from sentilab.launch.compose import plan
from sentilab.launch.jobs import run_job
from sentilab.launch.memory import check_memory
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
NOT_HERE |= {"search.trials", "search.minutes", "data.group_column", "data.time_column"}
NOT_HERE |= {"data.split_column"}


class TextEstimator(BaseEstimator):
    """Trains on the rows that it is given, and leaves no files.

    `overrides` holds the command's settings, as in {"trainer.lr": 1e-3}. After `fit` there are
    `result_`, which is what result.json would hold, and `predictor_`.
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

    def _fit(
        self, task: str, labels: list[str], rows: Rows, unlabeled: Iterable[str] | None
    ) -> None:
        extra = [] if unlabeled is None else _as_texts(unlabeled)
        corpus = Corpus(NAME, labels, rows, rows.none(), extra)
        with (
            as_guest(self.verbose),
            allowing_code(self.allow_code),
            read_only_cache(),
            tempfile.TemporaryDirectory() as folder,
        ):
            job = replace(self._job(task, rows.texts), folder=Path(folder))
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

    def _job(self, task: str, texts: list[str]) -> Job:
        settings = {"recipe": self.recipe, "seed": self.seed, **(self.overrides or {})}
        if task != CLASSIFICATION:  # which is the default, unless the recipe is a language model
            settings.setdefault("task", task)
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
        if job.config.data.label_form != get_task(task).label_form:
            raise UserError(f"These labels are for task={task}, not task={job.config.task}.")
        return job

    def _probabilities(self, X: Iterable[str]) -> np.ndarray:
        check_is_fitted(self)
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


class TextClassifier(ClassifierMixin, TextEstimator):
    """`y` has a class for each text, or is a matrix of 0s and 1s with a column for each label.

    After `fit`, `classes_` has the classes, or the columns' names or numbers.
    """

    def fit(
        self,
        X: Iterable[str],
        y: Iterable[Any],
        unlabeled: Iterable[str] | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """A row's weight counts in training, and not in validation. With 0 it is left out."""
        texts = _as_texts(X)
        given: Any = y.toarray() if hasattr(y, "toarray") else y if hasattr(y, "shape") else list(y)
        if np.asarray(given, dtype=object).shape[1:] not in ((), (1,)):
            rows = _weighted(texts, _as_matrix(given, len(texts)), sample_weight)
            self.classes_ = np.asarray(getattr(given, "columns", range(rows.targets.shape[1])))
            self._fit("multilabel", [str(name) for name in self.classes_], rows, unlabeled)
            return self
        rows = _weighted(texts, _as_labels(given, len(texts)), sample_weight)
        classes, rows.targets = np.unique(rows.targets, return_inverse=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(
                f"A classifier needs 2 to {MAX_CLASSES:,} classes, not {len(classes):,}."
            )
        self._fit(CLASSIFICATION, [str(name) for name in classes], rows, unlabeled)
        self._of_outputs = _as_given(self.predictor_.labels, classes)
        self.classes_ = np.sort(self._of_outputs)
        return self

    def predict_proba(self, X: Iterable[str]) -> np.ndarray:
        """[texts, classes], in the order of `classes_`."""
        probabilities = self._probabilities(X)
        if self.predictor_.task.exclusive:
            return probabilities[:, np.argsort(self._of_outputs)]
        return self._by_column(probabilities)

    # scikit-learn's scorers take two columns of predict_proba for two classes, but prefer this.
    @available_if(lambda self: hasattr(self, "predictor_") and not self.predictor_.task.exclusive)
    def decision_function(self, X: Iterable[str]) -> np.ndarray:
        """Return each label's log-odds, as [texts, labels]. Only a multi-label model has this."""
        return logit(self.predict_proba(X).clip(1e-15, 1 - 1e-15))

    def predict(self, X: Iterable[str]) -> np.ndarray:
        """In the form of `y`."""
        probabilities = self._probabilities(X)
        answers = self.predictor_.task.decide(probabilities)
        if self.predictor_.task.exclusive:
            return self._of_outputs[answers]
        return self._by_column(answers).astype(int)

    def _by_column(self, outputs: np.ndarray) -> np.ndarray:
        """A column that had no 1 in the training rows is no label of the model's, and gets 0."""
        named = pd.DataFrame(outputs, columns=self.predictor_.labels)
        return named.reindex(columns=[*map(str, self.classes_)], fill_value=0).to_numpy(float)


class TextRegressor(RegressorMixin, TextEstimator):
    """`y` has a score for each text."""

    def fit(
        self,
        X: Iterable[str],
        y: Iterable[float],
        unlabeled: Iterable[str] | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """As `TextClassifier.fit`."""
        texts = _as_texts(X)
        scores = np.asarray(y if hasattr(y, "shape") else list(y), dtype=float).ravel()
        if len(scores) != len(texts) or not np.isfinite(scores).all():
            raise ValueError("y must hold a finite number for each text.")
        self._fit("regression", [SCORE], _weighted(texts, scores, sample_weight), unlabeled)
        return self

    def predict(self, X: Iterable[str]) -> np.ndarray:
        return self._probabilities(X)[:, 0]

    def predict_interval(self, X: Iterable[str]) -> np.ndarray:
        """[texts, 2]: the ends of an interval that holds 90% of held-out rows."""
        return self._probabilities(X)[:, 1:]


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


def _weighted(texts: list[str], targets: np.ndarray, sample_weight: Any) -> Rows:
    weights = np.ones(len(texts)) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (len(texts),) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must hold a finite number, 0 or more, for each text.")
    if not len(kept := np.flatnonzero(weights)):
        raise ValueError("There is no row to train on.")
    # Boosting's weights sum to 1, which would otherwise mean a far stronger regulariser.
    return Rows(texts, targets, weights / weights[kept].mean()).take(kept)


def _as_matrix(given: Any, rows: int) -> np.ndarray:
    matrix = np.asarray(given)
    if matrix.ndim != 2 or len(matrix) != rows or not np.isin(matrix, (0, 1)).all():
        raise ValueError(
            f"For several labels, give a matrix of 0s and 1s with a row for each of the {rows:,} "
            "texts, as scikit-learn's MultiLabelBinarizer makes."
        )
    return matrix.astype(bool)


def _as_labels(given: Any, rows: int) -> np.ndarray:
    cells = np.asarray(given, dtype=object).ravel()
    if len(cells) != rows:
        raise ValueError(f"There are {rows:,} texts and {len(cells):,} labels.")
    if len(missing := np.flatnonzero(pd.isna(cells))):
        raise ValueError(f"Label {missing[0] + 1} is missing. Give such texts as `unlabeled`.")
    if any(isinstance(cell, list | tuple | set) for cell in cells):
        raise ValueError("For several labels, give a matrix, as MultiLabelBinarizer makes.")
    if len({isinstance(cell, str) for cell in cells}) > 1:
        raise ValueError("Some labels are strings and some are not.")
    if fractions := [cell for cell in cells if isinstance(cell, Real) and cell % 1]:
        raise ValueError(
            f"The labels are continuous, as in {fractions[0]}, and a classifier needs classes. "
            "Use TextRegressor, or give them as strings."
        )
    return np.asarray(given).ravel()
