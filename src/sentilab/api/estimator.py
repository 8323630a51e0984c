"""This module wraps a training recipe as a scikit-learn classifier or regressor."""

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

from sentilab.api.guest import preserve_host_state
from sentilab.config.schema import CLASSIFICATION
from sentilab.custom.checks import check_custom_blocks
from sentilab.custom.permission import allow_custom_code
from sentilab.data.corpus import Corpus, Rows
from sentilab.data.labels import MAX_CLASSES, label_key
from sentilab.data.splits import make_splits
from sentilab.data.targets import SCORE
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor, check_texts
from sentilab.launch.compose import plan
from sentilab.launch.jobs import run_job
from sentilab.launch.memory import check_memory
from sentilab.launch.parent.choice import AUTO, choose_encoder
from sentilab.launch.request import starts_several_runs
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import Job
from sentilab.runs.lineage import texts_seen_by_ancestors
from sentilab.runs.saved_model import load_model, save_model
from sentilab.tasks import get_task
from sentilab.utils.devices import choose_device
from sentilab.utils.files import read_only_cache

DATA_NAME = "rows given in Python"  # result.json records this as the name of the data.
# An estimator refuses these settings, since it trains once, in one process, on the given rows.
REFUSED_SETTINGS = {"experiment", "cluster", "data", "data.source", "trainer.devices"}
REFUSED_SETTINGS |= {"data.path", "data.test_path", "data.test_size", "data.unlabeled_path"}
REFUSED_SETTINGS |= {"data.group_column", "data.time_column", "data.split_column"}
REFUSED_SETTINGS |= {"data.classes", "teacher"}


class TextEstimator(BaseEstimator):
    """A TextEstimator trains a recipe on the rows that it is given, and leaves no files behind.

    `overrides` holds settings of the `train` command, such as {"trainer.lr": 1e-3}. `allow_code`
    lets an `init_from` model import its custom blocks. After `fit`, `result_` holds what
    result.json would hold, and `predictor_` holds the Predictor.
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
        self.allow_code = allow_code

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _fit(
        self, task: str, labels: list[str], rows: Rows, unlabeled: Iterable[str] | None
    ) -> None:
        """Train in a temporary run folder, and set `result_` and `predictor_`."""
        extra = [] if unlabeled is None else _as_texts(unlabeled)
        corpus = Corpus(DATA_NAME, labels, rows, rows.empty_copy(), extra)
        with (
            preserve_host_state(self.verbose),
            allow_custom_code(self.allow_code),
            read_only_cache(),
            tempfile.TemporaryDirectory() as folder,
        ):
            job = replace(self._job(task, rows.texts), folder=Path(folder))
            config = job.config
            if extra and not config.data.unlabeled:
                raise UserError(
                    f"recipe={self.recipe} has data.unlabeled=false, so it takes no unlabeled text."
                )
            splits = make_splits(corpus, config.data, inherited=texts_seen_by_ancestors(config))
            check_memory(config, splits)
            check_custom_blocks(config.model, config.data.max_length)
            self.result_ = run_job(job, splits)
            with allow_custom_code(config.model.custom_blocks.values()):
                spec, model = load_model(job.run.model)
            self.predictor_ = Predictor(spec, model.to(choose_device(config.trainer.device)))

    def _job(self, task: str, texts: list[str]) -> Job:
        """Compose the Job for this task, and raise UserError for settings that do not suit it."""
        settings = {"recipe": self.recipe, "seed": self.seed, **(self.overrides or {})}
        # Classification is left unset. It is the default for every recipe but a language model's,
        # which is refused below.
        if task != CLASSIFICATION:
            settings.setdefault("task", task)
        if refused := sorted(
            k for k in settings if k in REFUSED_SETTINGS or starts_several_runs(k)
        ):
            raise UserError(
                f"An estimator trains on the given rows in one process, so it cannot take "
                f"{refused[0]}. Use sentilab.train for that setting."
            )
        by_recipe = AUTO if self.recipe in ("pretrained", "encoder") else None
        if settings.get("init_from", by_recipe) == AUTO:
            settings["init_from"] = choose_encoder(texts)
        words = (f"{key}={'null' if value is None else value}" for key, value in settings.items())
        [job] = plan([*words, "data.source=python"]).jobs
        if not get_task(job.config.task).has_labels:
            raise UserError(f"recipe={self.recipe} makes a language model. Use sentilab.train.")
        if job.config.data.label_form != get_task(task).label_form:
            raise UserError(f"These labels are for task={task}, not task={job.config.task}.")
        return job

    def _outputs(self, X: Iterable[str]) -> np.ndarray:
        """Return the texts' class probabilities, or a regressor's scores and intervals."""
        check_is_fitted(self)
        return self.predictor_.probabilities(self.predictor_.spec.tokenizer.encode(_as_texts(X)))

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Save the fitted model as a run folder without test rows, and return the folder's path.

        The folder must be new, be empty, or hold an earlier save, which is then replaced.
        """
        check_is_fitted(self)
        run = RunFolder(Path(folder).expanduser())
        saved_before = run.result.exists() and run.read_result().data == DATA_NAME
        if not saved_before and (run.path.is_file() or any(run.path.glob("[!.]*"))):
            raise UserError(f"{run} is in use. Choose an empty or a new folder.")
        save_model(run.model, self.predictor_.spec, self.predictor_.model)
        self.result_.write(run.result)
        return run.path


class TextClassifier(ClassifierMixin, TextEstimator):
    """A TextClassifier predicts one class or several labels for each text.

    `y` holds a class for each text, or is a matrix of 0s and 1s with a column for each label. After
    `fit`, `classes_` holds the classes, or the names or numbers of the matrix's columns.
    """

    def fit(
        self,
        X: Iterable[str],
        y: Iterable[Any],
        unlabeled: Iterable[str] | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train on the texts `X` and the labels `y`, and return the estimator.

        `unlabeled` holds extra texts without labels. `sample_weight` applies in training, but not
        in validation. A row with a weight of 0 is left out.
        """
        texts = _as_texts(X)
        given: Any = y.toarray() if hasattr(y, "toarray") else y if hasattr(y, "shape") else list(y)
        if np.asarray(given, dtype=object).shape[1:] not in ((), (1,)):
            rows = _weighted_rows(texts, _as_matrix(given, len(texts)), sample_weight)
            self.classes_ = np.asarray(getattr(given, "columns", range(rows.targets.shape[1])))
            self._fit("multilabel", [str(name) for name in self.classes_], rows, unlabeled)
            return self
        rows = _weighted_rows(texts, _as_labels(given, len(texts)), sample_weight)
        classes, rows.targets = np.unique(rows.targets, return_inverse=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(
                f"A classifier needs 2 to {MAX_CLASSES:,} classes, not {len(classes):,}."
            )
        self._fit(CLASSIFICATION, [str(name) for name in classes], rows, unlabeled)
        self._output_classes = _restore_label_type(self.predictor_.labels, classes)
        self.classes_ = np.sort(self._output_classes)
        return self

    def predict_proba(self, X: Iterable[str]) -> np.ndarray:
        """Return probabilities [texts, classes], with the columns in the order of `classes_`."""
        probabilities = self._outputs(X)
        if self.predictor_.task.is_single_label:
            return probabilities[:, np.argsort(self._output_classes)]
        return self._align_columns(probabilities)

    # scikit-learn's scorers would mistake two labels in predict_proba for two classes. They prefer
    # decision_function, which avoids that mistake.
    @available_if(
        lambda self: hasattr(self, "predictor_") and not self.predictor_.task.is_single_label
    )
    def decision_function(self, X: Iterable[str]) -> np.ndarray:
        """Return each label's log-odds, as [texts, labels]. Only a multi-label model has this."""
        return logit(self.predict_proba(X).clip(1e-15, 1 - 1e-15))

    def predict(self, X: Iterable[str]) -> np.ndarray:
        """Return each text's class, or a matrix of 0s and 1s if `y` was such a matrix."""
        probabilities = self._outputs(X)
        answers = self.predictor_.task.decide(probabilities)
        if self.predictor_.task.is_single_label:
            return self._output_classes[answers]
        return self._align_columns(answers).astype(int)

    def _align_columns(self, outputs: np.ndarray) -> np.ndarray:
        """Reorder the model's outputs to match the columns of `y`.

        A column that had no 1 in the training rows is not among the model's labels, and gets 0.
        """
        named = pd.DataFrame(outputs, columns=self.predictor_.labels)
        return named.reindex(columns=[*map(str, self.classes_)], fill_value=0).to_numpy(float)


class TextRegressor(RegressorMixin, TextEstimator):
    """A TextRegressor predicts a score for each text, with an interval around the score."""

    def fit(
        self,
        X: Iterable[str],
        y: Iterable[float],
        unlabeled: Iterable[str] | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train on the texts `X` and the scores `y`, and return the estimator.

        `unlabeled` and `sample_weight` work as in `TextClassifier.fit`.
        """
        texts = _as_texts(X)
        scores = np.asarray(y if hasattr(y, "shape") else list(y), dtype=float).ravel()
        if len(scores) != len(texts) or not np.isfinite(scores).all():
            raise ValueError("y must hold a finite number for each text.")
        self._fit("regression", [SCORE], _weighted_rows(texts, scores, sample_weight), unlabeled)
        return self

    def predict(self, X: Iterable[str]) -> np.ndarray:
        """Return the predicted score of each text."""
        return self._outputs(X)[:, 0]

    def predict_interval(self, X: Iterable[str]) -> np.ndarray:
        """Return the low and the high end [texts, 2] of each text's 90% interval.

        The interval's width is chosen to contain the true score for 90% of the held-out rows.
        """
        return self._outputs(X)[:, 1:]


def _restore_label_type(labels: list[str], classes: np.ndarray) -> np.ndarray:
    """Return the model's labels as values of the same type as the user's `classes`.

    A model that continues from `init_from` may spell a class differently, or have extra classes.
    """
    known = {label_key(str(value)): value for value in classes} | {
        str(value): value for value in classes
    }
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
    """Return a list, array or one-column table of texts as a checked list of strings."""
    if isinstance(given, str):
        raise ValueError("Give a list of texts, not one str.")
    column = np.asarray(given if hasattr(given, "shape") else list(given), dtype=object)
    if column.shape[1:] not in ((), (1,)):
        raise ValueError(f"Give one column of texts, not an array of the shape {column.shape}.")
    if len(missing := np.flatnonzero(pd.isna(column))):
        raise ValueError(f"Text {missing[0] + 1} is missing. Leave its row out, or fill it in.")
    return [str(text) for text in check_texts(column.ravel().tolist())]


def _weighted_rows(texts: list[str], targets: np.ndarray, sample_weight: Any) -> Rows:
    """Return Rows whose weights have a mean of 1, without the rows whose weight is 0."""
    weights = np.ones(len(texts)) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (len(texts),) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must hold a finite number, 0 or more, for each text.")
    if not len(kept := np.flatnonzero(weights)):
        raise ValueError("There is no row to train on.")
    # Boosting's weights sum to 1, which would otherwise mean a far stronger regulariser.
    return Rows(texts, targets, weights / weights[kept].mean()).take(kept)


def _as_matrix(given: Any, rows: int) -> np.ndarray:
    """Return multi-label targets as booleans [rows, labels], or raise ValueError."""
    matrix = np.asarray(given)
    if matrix.ndim != 2 or len(matrix) != rows or not np.isin(matrix, (0, 1)).all():
        raise ValueError(
            f"For several labels, give a matrix of 0s and 1s with a row for each of the {rows:,} "
            "texts, as scikit-learn's MultiLabelBinarizer makes."
        )
    return matrix.astype(bool)


def _as_labels(given: Any, rows: int) -> np.ndarray:
    """Return one class for each row as an array, or raise ValueError that names the fault."""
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
