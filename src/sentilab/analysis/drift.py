"""Whether texts without labels are like the rows that a run held out.

Each signal is a few numbers for each text. A permutation test asks whether their means in the two
sets lie further apart than those of two random parts of the same rows.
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
from sentilab.data.holdout import grouped
from sentilab.data.normalisation import normalised
from sentilab.data.seen import SeenTexts
from sentilab.data.targets import FORMS, Scores
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.metrics import rounded
from sentilab.runs.folder import RunFolder, run_around
from sentilab.runs.lineage import seen_by, splits_of
from sentilab.tasks.answers import Answers
from sentilab.tasks.task import Table
from sentilab.utils.text import WORD

log = logging.getLogger(__name__)

FALSE_ALARMS = 0.02  # in all, which the signals share
PERMUTATIONS, AT_A_TIME = 2000, 250
MOST_ROWS, FEW_ROWS = 3000, 200  # of either set
CANDIDATES_A_ROW = 10  # More rows are drawn than are needed, since some will share a group.
MOST_TRAINING_TEXTS, CHARACTERS = 100_000, 2000  # whose words are read
QUANTILES = 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98
MIN_TEXTS = 3  # that have a word, for it to count in the wording
SHOWN_CLASSES, SHOWN_WORDS = 5, 8


@dataclass
class Drift:
    data: str
    rows: int  # that were compared: a sample of those that the model has not trained on
    held_out_rows: int
    drifted: bool
    signals: dict[str, dict[str, Any]]  # each with its p_value, and whether it has `changed`
    held_out_accuracy: float | None
    estimated_accuracy: float | None
    classes: dict[str, list[float]]  # each one's share of the answers: held out, and here
    new_words: list[str]  # the commonest of those that training never saw

    def tables(self) -> list[Table]:
        verdict = "The texts differ from the held-out rows by more than chance."
        if not self.drifted:
            verdict = "No drift: the differences from the held-out rows could be chance."
        overall: Table = [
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
        signals: Table = [["Signal", "Held out", "This file", "Beyond chance"]]
        for name, signal in self.signals.items():
            form = rounded if name == "score" else "{:.1%}".format
            means = [form(signal[side]) if side in signal else "" for side in ("held_out", "data")]
            title = name.replace("_", " ").capitalize()
            signals.append([title, *means, "yes" if signal["changed"] else "no"])
        moved = sorted(self.classes.items(), key=lambda pair: -abs(pair[1][1] - pair[1][0]))
        classes: Table = [["Answers that moved most", "Held out", "This file"]]
        classes += [[name, f"{a:.1%}", f"{b:.1%}"] for name, (a, b) in moved[:SHOWN_CLASSES]]
        return [table for table in (overall, signals, classes) if table[1:]]


def measure_drift(predictor: Predictor, model: Path, data: str, rows: Rows) -> Drift:
    """Return how new rows differ from those that the model's run held out.

    Rows that the model has trained on are easier than new ones, and count on neither side. The
    test needs independent rows, so one row stands for each group, and for each repeated text.
    """
    if (run := run_around(model)) is None or model.is_file():
        raise UserError(
            f"{data} has no labels, and {model} no rows to hold it against. Name its run."
        )
    held_out, held_rows, familiar = _reference(run)
    seen, held_texts = seen_by(model), []
    if held_rows:
        kept = _new_rows(held_rows, seen, least=FEW_ROWS)
        held_out, held_texts = held_out.take(kept), held_rows.take(kept).texts
    else:
        held_out = held_out.take(np.unique(held_out.groups, return_index=True)[1])
    if not len(kept := _new_rows(rows, seen, least=0)):
        raise UserError(
            f"The model has trained on every text or group in {data}. Give it new ones."
        )
    texts = rows.take(kept).texts
    if (column := run.read_result().config.data.group_column) and rows.named_groups is None:
        log.warning("%s has no column %r, so a few large groups may pass for drift.", data, column)
    if min(len(texts), len(held_out)) < FEW_ROWS:
        log.warning("With under %d rows on one side, only a large change can show.", FEW_ROWS)

    outputs = predictor.probabilities(predictor.spec.tokenizer.encode(texts), "evaluate")
    fresh = predictor.task.answers(outputs, predictor.task.decide(outputs))
    signals, classes = _of_answers(predictor, held_out, fresh)
    new_words = []
    if held_texts:
        words = [set(_words(text)) for text in held_texts + texts]
        signals["unfamiliar_words"] = np.array([len(w - familiar) / max(1, len(w)) for w in words])
        signals["wording"], vocabulary = _wording(words)
        counts = np.diff(signals["wording"][len(held_out) :].tocsc().indptr)
        commonest = (vocabulary[word] for word in np.argsort(-counts) if counts[word] >= MIN_TEXTS)
        new_words = [word for word in commonest if word not in familiar and "0" not in word]

    level = FALSE_ALARMS / len(signals)
    tested = {name: _tested(values, len(held_out), level) for name, values in signals.items()}
    drifted = any(signal["changed"] for signal in tested.values())
    known, estimate = _accuracies(held_out, fresh) if predictor.task.exclusive else (None, None)
    sizes = len(texts), len(held_out)
    return Drift(data, *sizes, drifted, tested, known, estimate, classes, new_words[:SHOWN_WORDS])


def _reference(run: RunFolder) -> tuple[Answers, Rows | None, set[str]]:
    """The answers on held-out rows. If the data is at hand, those rows and the training words."""
    result = run.read_finished()
    if not (result.n_test or run.val_predictions.exists()):
        raise UserError(f"{run} held out no rows, so there is nothing to hold new texts against.")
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
    """Return a sample with one row of each group.

    Rows that the model has trained on are left out, unless fewer than `least` would remain.
    """
    order = np.random.default_rng(0).permutation(len(rows))[: CANDIDATES_A_ROW * MOST_ROWS]
    candidates = grouped(rows.take(order), DataConfig())
    firsts = np.unique(candidates.originals())[:MOST_ROWS]
    sample, seen = order[firsts], record.unfit_for_test(candidates.take(firsts))
    return np.sort(sample[~seen] if (~seen).sum() >= min(least, len(sample) / 2) else sample)


def _words(text: str) -> list[str]:
    return WORD.findall(re.sub(r"\d", "0", normalised(text[:CHARACTERS])))


def _of_answers(
    predictor: Predictor, held_out: Answers, fresh: Answers
) -> tuple[dict[str, Any], dict[str, list[float]]]:
    """-> the signals, with the held-out rows first, and each label's share of the two sets"""
    form, predicted = FORMS[predictor.task.label_form], [held_out.predicted, fresh.predicted]
    if isinstance(form, Scores):
        return {"score": np.concatenate(predicted)}, {}
    given = [form.goals(side, np.arange(len(predictor.labels))) > 0 for side in predicted]
    shares = np.array([side.mean(axis=0) for side in given]).T.tolist()
    signals = {"mix_of_classes": _standardised(np.vstack(given))}
    if predictor.task.exclusive:
        signals["confidence"] = np.append(held_out.confidence(), fresh.confidence())
    return signals, dict(zip(predictor.labels, shares, strict=True))


def _wording(words: list[set[str]]) -> tuple[sparse.csr_array, list[str]]:
    """[texts, words]: which words each text has, weighted so that rare ones count as much."""
    vocabulary = sorted(set().union(*words))
    numbers, lengths = {word: n for n, word in enumerate(vocabulary)}, [*map(len, words)]
    columns = np.array([numbers[word] for own in words for word in own], dtype=int)
    rows, counts = np.arange(len(words)).repeat(lengths), np.bincount(columns)[columns]
    values = (counts * np.array(lengths)[rows]) ** -0.5
    entries = values[counts >= MIN_TEXTS], (rows[counts >= MIN_TEXTS], columns[counts >= MIN_TEXTS])
    return sparse.csr_array(entries, shape=(len(words), len(vocabulary))), vocabulary


def _standardised(flags: np.ndarray) -> np.ndarray:
    return flags / flags.std(axis=0).clip(min=1e-9)


def _tested(values: Any, held_out: int, level: float) -> dict[str, Any]:
    """`values` has the held-out rows first. A single number is compared along its quantiles."""
    means = {}
    if values.ndim == 1:
        means = {"held_out": values[:held_out].mean(), "data": values[held_out:].mean()}
        values = _standardised(values[:, None] > np.quantile(values, QUANTILES))
    is_new = np.arange(values.shape[0]) >= held_out
    contrast, rng = is_new - is_new.mean(), np.random.default_rng(0)

    def distances(contrasts: np.ndarray) -> np.ndarray:
        return np.square(values.T @ contrasts.T).sum(axis=0)

    observed, as_far = distances(contrast[None]).round(6), 1
    for _ in range(PERMUTATIONS // AT_A_TIME):
        shuffled = rng.permuted(np.tile(contrast, (AT_A_TIME, 1)), axis=1)
        as_far += int((distances(shuffled).round(6) >= observed).sum())
    p_value = as_far / (PERMUTATIONS + 1)
    return means | {"p_value": p_value, "changed": p_value <= level}


def _accuracies(held_out: Answers, fresh: Answers) -> tuple[float, float]:
    """Held out, and estimated as by Garg et al. (2022).

    That is the share of the rows above the confidence which gives the right share when held out.
    """
    accuracy = held_out.accuracy()
    least = np.quantile(held_out.confidence(), 1 - accuracy)
    return accuracy, float((fresh.confidence() >= least).mean())
