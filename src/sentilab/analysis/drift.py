"""This module tests for drift: whether unlabeled texts differ from the rows that a run held out.

A signal is one or more numbers for each text, such as the model's confidence. For each signal, a
permutation test asks whether the means of the two sets lie further apart than they do when the same
rows are split at random.
"""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from sentilab.config import DataConfig
from sentilab.data.corpus import Rows
from sentilab.data.holdout import assign_groups
from sentilab.data.normalisation import normalise_text
from sentilab.data.seen import SeenTexts
from sentilab.data.targets import FORMS, Scores
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.metrics import rounded
from sentilab.runs.folder import RunFolder, enclosing_run
from sentilab.runs.lineage import splits_of, texts_seen_by
from sentilab.tasks.answers import Answers
from sentilab.tasks.task import TableCells
from sentilab.utils.text import WORD

log = logging.getLogger(__name__)

FALSE_ALARMS = 0.02  # This is the overall false alarm rate. It is divided among the signals.
PERMUTATIONS, PERMUTATIONS_PER_BATCH = 2000, 250
MOST_ROWS, FEW_ROWS = 3000, 200  # These limits apply to each of the two sets of rows.
CANDIDATES_PER_ROW = 10  # More rows are drawn than are needed, since some will share a group.
# Words are read from at most this many training texts, and this many characters of each text.
MOST_TRAINING_TEXTS, CHARACTERS = 100_000, 2000
QUANTILES = 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98
MIN_TEXTS = 3  # A word counts in the wording signal only if this many texts contain it.
SHOWN_CLASSES, SHOWN_WORDS = 5, 8


class NothingToCompare(UserError):
    """Drift cannot be measured, for lack of held-out rows or of new texts."""


@dataclass
class Drift:
    """A Drift is the result of comparing a file of unlabeled texts with a run's held-out rows."""

    data: str
    rows: int  # This counts the compared rows, which are a sample of the file's unseen rows.
    held_out_rows: int
    drifted: bool
    signals: dict[str, dict[str, Any]]  # Each signal has a `p_value` and a `changed` flag.
    held_out_accuracy: float | None
    estimated_accuracy: float | None
    # These are each class's shares of the answers, on the held-out rows and then on the file.
    classes: dict[str, list[float]]
    new_words: list[str]  # These are the file's commonest words that no training text has.

    def tables(self) -> list[TableCells]:
        """Return the tables to print: the verdict, the signals and the classes that moved most."""
        verdict = "The texts differ from the held-out rows by more than chance."
        if not self.drifted:
            verdict = "No drift: the differences from the held-out rows could be chance."
        overall: TableCells = [
            ["Verdict", verdict],
            ["Rows", f"{self.rows:,} without labels, against {self.held_out_rows:,} held out"],
        ]
        if self.estimated_accuracy is not None:
            estimate = f"{self.estimated_accuracy:.0%}, from its confidence"
            overall.append(
                ["Accuracy", f"roughly {estimate}; held out, {self.held_out_accuracy:.1%}"]
            )
        if self.drifted and self.new_words:
            overall.append(["New words", ", ".join(self.new_words)])
        signals: TableCells = [["Signal", "Held out", "This file", "Beyond chance"]]
        for name, signal in self.signals.items():
            form = rounded if name == "score" else "{:.1%}".format
            means = [form(signal[side]) if side in signal else "" for side in ("held_out", "data")]
            title = name.replace("_", " ").capitalize()
            signals.append([title, *means, "yes" if signal["changed"] else "no"])
        moved = sorted(self.classes.items(), key=lambda pair: -abs(pair[1][1] - pair[1][0]))
        classes: TableCells = [["Answers that moved most", "Held out", "This file"]]
        classes += [[name, f"{a:.1%}", f"{b:.1%}"] for name, (a, b) in moved[:SHOWN_CLASSES]]
        return [table for table in (overall, signals, classes) if table[1:]]


def measure_drift(predictor: Predictor, model: Path, data: str, rows: Rows) -> Drift:
    """Return how new rows differ from the rows that the model's run held out.

    Rows that the model has trained on are easier than new rows, so both sets leave them out. The
    test needs independent rows, so it takes only one row of each group or repeated text.
    """
    if (run := enclosing_run(model)) is None or model.is_file():
        raise NothingToCompare(
            f"{data} has no labels. To check it for drift, pass the run folder: "
            f"{model} does not keep the rows to compare with."
        )
    held_out, held_rows, familiar = _reference_data(run)
    seen, held_texts = texts_seen_by(model), []
    if held_rows:
        kept = _new_rows(held_rows, seen, least=FEW_ROWS)
        held_out, held_texts = held_out.take(kept), held_rows.take(kept).texts
    else:
        held_out = held_out.take(np.unique(held_out.groups, return_index=True)[1])
    if not len(kept := _new_rows(rows, seen, least=0)):
        raise NothingToCompare(
            f"The model has trained on every text or group in {data}. Give it new ones."
        )
    texts = rows.take(kept).texts
    result = run.read_result()
    if (column := result.config.data.group_column) and rows.named_groups is None:
        log.warning("%s has no column %r, so a few large groups may look like drift.", data, column)
    if min(len(texts), len(held_out)) < FEW_ROWS:
        log.warning("One of the sets has under %d rows, so only a large change can show.", FEW_ROWS)

    outputs = predictor.probabilities(predictor.spec.tokenizer.encode(texts), "evaluate")
    fresh = predictor.task.answers(outputs, predictor.task.decide(outputs))
    signals, classes = _answer_signals(predictor, held_out, fresh)
    new_words = []
    if held_texts:
        words = [set(_words(text)) for text in held_texts + texts]
        signals["unfamiliar_words"] = np.array([len(w - familiar) / max(1, len(w)) for w in words])
        signals["wording"], vocabulary = _wording(words)
        counts = np.diff(signals["wording"][len(held_out) :].tocsc().indptr)
        commonest = (vocabulary[word] for word in np.argsort(-counts) if counts[word] >= MIN_TEXTS)
        new_words = [word for word in commonest if word not in familiar and "0" not in word]

    level = FALSE_ALARMS / len(signals)
    tested = {
        name: _permutation_test(values, len(held_out), level) for name, values in signals.items()
    }
    drifted = any(signal["changed"] for signal in tested.values())
    # Agreement with a teacher's labels is no accuracy.
    has_accuracy = predictor.task.is_single_label and (result.n_test or not result.n_pseudo_val)
    known, estimate = _accuracies(held_out, fresh) if has_accuracy else (None, None)
    sizes = len(texts), len(held_out)
    return Drift(data, *sizes, drifted, tested, known, estimate, classes, new_words[:SHOWN_WORDS])


def _reference_data(run: RunFolder) -> tuple[Answers, Rows | None, set[str]]:
    """Return a run's answers on its held-out rows, those rows, and its training texts' words.

    If the run's data cannot be read, the rows are None and the set of words is empty.
    """
    result = run.read_finished()
    if not (result.n_test or run.val_predictions.exists()):
        raise NothingToCompare(
            f"{run} held out no rows, so there is nothing to compare new texts with."
        )
    answers = run.read_predictions("test" if result.n_test else "val")
    try:
        splits = splits_of(result, run)
    except UserError as error:
        log.warning("The words are not compared, so a change may be missed. %s", error)
        return answers, None, set()
    if result.n_test:
        held, trained = splits.test, splits.train.texts + splits.val.texts
    else:
        held, trained = splits.val, splits.train.texts
    trained = trained[:: 1 + len(trained) // MOST_TRAINING_TEXTS]
    return answers, held, {word for text in trained for word in _words(text)}


def _new_rows(rows: Rows, record: SeenTexts, least: int) -> np.ndarray:
    """Return the indices of a random sample that has at most one row of each group.

    Rows that the model has trained or validated on are normally left out. They are kept if too few
    rows would remain, which means fewer than `least` and also under half of the sample.
    """
    order = np.random.default_rng(0).permutation(len(rows))[: CANDIDATES_PER_ROW * MOST_ROWS]
    candidates = assign_groups(rows.take(order), DataConfig())
    firsts = np.unique(candidates.originals())[:MOST_ROWS]
    sample, seen = order[firsts], record.unfit_for_test(candidates.take(firsts))
    return np.sort(sample[~seen] if (~seen).sum() >= min(least, len(sample) / 2) else sample)


def _words(text: str) -> list[str]:
    """Return the normalised words at the start of a text, with every digit replaced by 0."""
    return WORD.findall(re.sub(r"\d", "0", normalise_text(text[:CHARACTERS])))


def _answer_signals(
    predictor: Predictor, held_out: Answers, fresh: Answers
) -> tuple[dict[str, Any], dict[str, list[float]]]:
    """Return the signals that come from the model's answers, and each label's share in each set.

    In each signal, the held-out rows come first.
    """
    form, predicted = FORMS[predictor.task.label_form], [held_out.predicted, fresh.predicted]
    if isinstance(form, Scores):
        return {"score": np.concatenate(predicted)}, {}
    given = [form.target_matrix(side, np.arange(len(predictor.labels))) > 0 for side in predicted]
    shares = np.array([side.mean(axis=0) for side in given]).T.tolist()
    signals = {"mix_of_classes": _standardise(np.vstack(given))}
    if predictor.task.is_single_label:
        signals["confidence"] = np.append(held_out.confidence(), fresh.confidence())
    return signals, dict(zip(predictor.labels, shares, strict=True))


def _wording(words: list[set[str]]) -> tuple[sparse.csr_array, list[str]]:
    """Return a sparse matrix [texts, words] of which words each text has, and its vocabulary.

    The entries are weighted so that a rare word counts as much as a common word.
    """
    vocabulary = sorted(set().union(*words))
    numbers, lengths = {word: n for n, word in enumerate(vocabulary)}, [*map(len, words)]
    columns = np.array([numbers[word] for own in words for word in own], dtype=int)
    rows, counts = np.arange(len(words)).repeat(lengths), np.bincount(columns)[columns]
    values = (counts * np.array(lengths)[rows]) ** -0.5
    entries = values[counts >= MIN_TEXTS], (rows[counts >= MIN_TEXTS], columns[counts >= MIN_TEXTS])
    return sparse.csr_array(entries, shape=(len(words), len(vocabulary))), vocabulary


def _standardise(flags: np.ndarray) -> np.ndarray:
    """Scale each column to a standard deviation of 1."""
    return flags / flags.std(axis=0).clip(min=1e-9)


def _permutation_test(values: Any, held_out: int, level: float) -> dict[str, Any]:
    """Run the permutation test on one signal, and return its p-value and whether it has changed.

    The first `held_out` rows of `values` are the held-out rows. `level` is the significance level.
    A signal with one number for each text is compared at several quantiles, and the result then
    includes its mean in each set.
    """
    means = {}
    if values.ndim == 1:
        means = {"held_out": values[:held_out].mean(), "data": values[held_out:].mean()}
        values = _standardise(values[:, None] > np.quantile(values, QUANTILES))
    is_new = np.arange(values.shape[0]) >= held_out
    contrast, rng = is_new - is_new.mean(), np.random.default_rng(0)

    def distances(contrasts: np.ndarray) -> np.ndarray:
        return np.square(values.T @ contrasts.T).sum(axis=0)

    observed, as_far = distances(contrast[None]).round(6), 1
    for _ in range(PERMUTATIONS // PERMUTATIONS_PER_BATCH):
        shuffled = rng.permuted(np.tile(contrast, (PERMUTATIONS_PER_BATCH, 1)), axis=1)
        as_far += int((distances(shuffled).round(6) >= observed).sum())
    p_value = as_far / (PERMUTATIONS + 1)
    return means | {"p_value": p_value, "changed": p_value <= level}


def _accuracies(held_out: Answers, fresh: Answers) -> tuple[float, float]:
    """Return the accuracy on the held-out rows, and an estimate of the accuracy on the new rows.

    The estimate is the average thresholded confidence of Garg et al. (2022). A threshold is chosen
    so that the share of held-out rows above it equals their accuracy. The share of new rows above
    that threshold is the estimate.
    """
    accuracy = held_out.accuracy()
    least = np.quantile(held_out.confidence(), 1 - accuracy)
    return accuracy, float((fresh.confidence() >= least).mean())
