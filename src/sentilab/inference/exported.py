"""A Predictor on an export. Nothing here needs torch."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from sentilab.data.tokens import TokenRows, batches_by_length, padded
from sentilab.inference.predictor import Predictor
from sentilab.runs.export_folder import INPUTS, load_export
from sentilab.utils.progress import progress_bar

BATCH_TOKENS = 2048
TINY = 1e-45  # the least float32


class ExportedPredictor(Predictor):
    def __init__(self, folder: Path) -> None:
        self.spec, self.session = load_export(folder)
        self.labels, self.path = self.spec.labels, folder.absolute()

    def logits(self, rows: TokenRows, description: str | None = None) -> np.ndarray:
        if len(rows) == 1:
            return self._of_batch(rows)
        batches = list(batches_by_length(rows, BATCH_TOKENS))
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # it starts no thread until it is used
            each = pool.map if batches[1:] else map
            parts = each(self._of_batch, ([rows[row] for row in batch] for batch in batches))
            if description:
                parts = progress_bar(description, len(batches), "batch", iterable=parts)
            return np.concatenate(list(parts))[np.argsort(np.concatenate(batches))]

    def _of_batch(self, rows: TokenRows) -> np.ndarray:
        ids, lengths = padded(rows)
        mask = (np.arange(ids.shape[1]) < lengths[:, None]).astype(np.int64)
        [probabilities] = self.session.run(None, dict(zip(INPUTS, (ids, mask), strict=True)))
        return np.log(np.maximum(probabilities, TINY), dtype=np.float64)
