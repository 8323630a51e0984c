"""The few test texts that a run keeps, so that its report does not depend on the data file."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sentilab.runs.formats import check_version, reading
from sentilab.runs.predictions import StoredPredictions
from sentilab.utils.files import write_atomically

FORMAT_VERSION = 1
WORST, PAIRS, EXAMPLES = 20, 10, 2
LONGEST = 40_000  # characters: a longer text keeps its two ends


def wrong_rows(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The most confident first."""
    order = np.argsort(-probabilities.max(axis=1), kind="stable")
    return order[(probabilities.argmax(axis=1) != targets)[order]]


def confused_pairs(probabilities: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
    """The wrong rows of each of the commonest pairs of a true and a predicted class."""
    rows = wrong_rows(probabilities, targets)
    cells = targets[rows] * probabilities.shape[1] + probabilities[rows].argmax(axis=1)
    return [rows[cells == cell] for cell, _ in Counter(cells.tolist()).most_common(PAIRS)]


@dataclass
class KeptMistakes:
    texts: dict[int, str]  # by test row, from 0
    words: list[int]  # the length of every test text

    @classmethod
    def of(cls, answers: StoredPredictions, texts: list[str]) -> "KeptMistakes":
        both = answers.probabilities, answers.targets
        examples = [row for rows in confused_pairs(*both) for row in rows[:EXAMPLES]]
        kept = {int(row): _ends(texts[row]) for row in [*wrong_rows(*both)[:WORST], *examples]}
        return cls(kept, [len(text.split()) for text in texts])

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps({"format_version": FORMAT_VERSION, **vars(self)}))

    @classmethod
    def read(cls, path: Path) -> "KeptMistakes":
        with reading(path):
            stored = json.loads(path.read_bytes())
            check_version(stored, FORMAT_VERSION, path)
            return cls({int(row): text for row, text in stored["texts"].items()}, stored["words"])


def _ends(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2]} […] {text[-LONGEST // 2 :]}"
