"""A run's answers on its test or validation rows, kept to be compared row by row."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sentilab.runs.formats import check_archive, check_version, reading
from sentilab.utils.files import atomic

FORMAT_VERSION = 1


@dataclass
class StoredPredictions:
    probabilities: np.ndarray  # [rows, classes]
    targets: np.ndarray  # [rows]

    def write(self, path: Path) -> None:
        with atomic(path) as temporary, temporary.open("wb") as file:
            np.savez(file, format_version=FORMAT_VERSION, **vars(self))

    @classmethod
    def read(cls, path: Path) -> "StoredPredictions":
        with reading(path):
            check_archive(path)
            with np.load(path) as stored:
                check_version(stored, FORMAT_VERSION, path)
                return cls(stored["probabilities"], stored["targets"])

    def are_right(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1) == self.targets
