"""Scoring many rows with an export's graph. Nothing here needs torch."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sentilab.data.tokens import TokenRows, padded
from sentilab.runs.export_folder import INPUTS, LOGITS, OUTPUT
from sentilab.utils.progress import progress_bar

BATCH_TOKENS, CALL_TOKENS = 2048, 150  # a call costs as much as so many tokens


@dataclass
class Graph:
    session: Any  # onnxruntime's
    window: int  # it pads each batch to whole attention windows
    output: str = OUTPUT

    def of_logits(self) -> "Graph | None":
        """Return the graph with the logits as its output, if it gives them."""
        has_logits = any(output.name == LOGITS for output in self.session.get_outputs())
        return replace(self, output=LOGITS) if has_logits else None

    def probabilities(self, rows: TokenRows, description: str | None = None) -> np.ndarray:
        if len(rows) == 1:
            return self.of_batch(rows)
        batches = [*self._batches(rows)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # it starts no thread until it is used
            each = pool.map if sum(map(len, rows)) > BATCH_TOKENS else map
            parts = each(self.of_batch, ([rows[row] for row in batch] for batch in batches))
            if description:
                parts = progress_bar(description, len(batches), "batch", iterable=parts)
            return np.concatenate(list(parts))[np.argsort(np.concatenate(batches))]

    def _batches(self, rows: TokenRows) -> Iterator[list[int]]:
        """The longest first. One also ends where padding the rest would cost more than a call."""
        step = self.window or 1
        widths = np.array([-(-max(1, len(row)) // step) * step for row in rows])
        order = np.argsort(-widths, kind="stable")
        while len(order):
            candidates = widths[order[: max(1, BATCH_TOKENS // widths[order[0]])]]
            saved = (candidates[0] - candidates) * np.arange(len(candidates), 0, -1)
            size = int(saved.argmax()) if saved.max() > CALL_TOKENS else len(candidates)
            yield order[:size].tolist()
            order = order[size:]

    def of_batch(self, rows: TokenRows) -> np.ndarray:
        ids, lengths = padded(rows)
        mask = (np.arange(ids.shape[1]) < lengths[:, None]).astype(np.int64)
        [outputs] = self.session.run([self.output], dict(zip(INPUTS, (ids, mask), strict=True)))
        return outputs.astype(np.float64)
