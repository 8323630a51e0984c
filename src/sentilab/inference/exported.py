"""A Predictor on an export. Nothing here needs torch."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from sentilab.data.tokens import TokenRows, padded
from sentilab.inference.predictor import Predictor
from sentilab.runs.export_folder import INPUTS, load_export
from sentilab.utils.progress import progress_bar

BATCH_TOKENS, CALL_TOKENS = 2048, 150  # a call costs as much as so many tokens
TINY = 1e-45  # the least float32


class ExportedPredictor(Predictor):
    def __init__(self, folder: Path) -> None:
        self.spec, self.session = load_export(folder)
        self.labels, self.path = self.spec.labels, folder.absolute()

    def logits(self, rows: TokenRows, description: str | None = None) -> np.ndarray:
        return np.log(self.probabilities(rows, description).clip(min=TINY))

    def probabilities(self, rows: TokenRows, description: str | None = None) -> np.ndarray:
        if not rows:
            return np.empty((0, len(self.labels)))
        if len(rows) == 1:
            return self._of_batch(rows)
        batches = [*self._batches(rows)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # it starts no thread until it is used
            each = pool.map if sum(map(len, rows)) > BATCH_TOKENS else map
            parts = each(self._of_batch, ([rows[row] for row in batch] for batch in batches))
            if description:
                parts = progress_bar(description, len(batches), "batch", iterable=parts)
            return np.concatenate(list(parts))[np.argsort(np.concatenate(batches))]

    def _batches(self, rows: TokenRows) -> Iterator[list[int]]:
        """The longest first. One also ends where padding the rest would cost more than a call."""
        step = self.spec.config.window_size or 1
        widths = np.array([-(-max(1, len(row)) // step) * step for row in rows])
        order = np.argsort(-widths, kind="stable")
        while len(order):
            own = widths[order[: max(1, BATCH_TOKENS // widths[order[0]])]]
            saved = (own[0] - own) * np.arange(len(own), 0, -1)
            size = int(saved.argmax()) if saved.max() > CALL_TOKENS else len(own)
            yield order[:size].tolist()
            order = order[size:]

    def _of_batch(self, rows: TokenRows) -> np.ndarray:
        ids, lengths = padded(rows)
        mask = (np.arange(ids.shape[1]) < lengths[:, None]).astype(np.int64)
        [probabilities] = self.session.run(None, dict(zip(INPUTS, (ids, mask), strict=True)))
        return probabilities.astype(np.float64)
