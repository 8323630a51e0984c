"""This module runs an export's ONNX graph on many texts, without torch."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sentilab.data.tokens import TokenRows, pad_to_array
from sentilab.runs.export_folder import INPUTS, LOGITS, OUTPUT
from sentilab.utils.progress import progress_bar

# A batch holds about BATCH_TOKENS tokens at most. The overhead of one call to the graph equals the
# work on CALL_TOKENS tokens.
BATCH_TOKENS, CALL_TOKENS = 2048, 150
# Attention in windows takes little memory, so its batches can be larger. That pays with a cascade,
# whose graph runs the Transformer on at least one text of every batch.
WINDOWED_BATCH_TOKENS = 8192


@dataclass
class Graph:
    """A Graph runs an onnxruntime session on rows of tokens, in batches of similar length."""

    session: Any  # This is an onnxruntime.InferenceSession.
    window: int  # The graph pads each batch to a multiple of this attention window, unless it is 0.
    output: str = OUTPUT

    def with_logits_output(self) -> "Graph | None":
        """Return a copy that outputs the logits, or None if the graph has no such output."""
        has_logits = any(output.name == LOGITS for output in self.session.get_outputs())
        return replace(self, output=LOGITS) if has_logits else None

    def probabilities(self, rows: TokenRows, description: str | None = None) -> np.ndarray:
        """Return the graph's output for each row, in order, using several threads for many rows.

        If `description` is given, a progress bar with that title is shown.
        """
        if len(rows) == 1:
            return self.run_batch(rows)
        batches = [*self._batches(rows)]
        # The pool starts no thread until it is used.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            each = pool.map if sum(map(len, rows)) > BATCH_TOKENS else map
            parts = each(self.run_batch, ([rows[row] for row in batch] for batch in batches))
            if description:
                parts = progress_bar(description, len(batches), "batch", iterable=parts)
            return np.concatenate(list(parts))[np.argsort(np.concatenate(batches))]

    def _batches(self, rows: TokenRows) -> Iterator[list[int]]:
        """Yield batches of row indices, with the longest rows first.

        A batch ends early where padding the shorter rows would cost more than another call.
        """
        multiple, tokens = self.window or 1, WINDOWED_BATCH_TOKENS if self.window else BATCH_TOKENS
        widths = np.array([-(-max(1, len(row)) // multiple) * multiple for row in rows])
        order = np.argsort(-widths, kind="stable")
        while len(order):
            candidates = widths[order[: max(1, tokens // widths[order[0]])]]
            saved = (candidates[0] - candidates) * np.arange(len(candidates), 0, -1)
            size = int(saved.argmax()) if saved.max() > CALL_TOKENS else len(candidates)
            yield order[:size].tolist()
            order = order[size:]

    def run_batch(self, rows: TokenRows) -> np.ndarray:
        """Pad the rows into one batch, and return the graph's output for it."""
        ids, lengths = pad_to_array(rows)
        mask = (np.arange(ids.shape[1]) < lengths[:, None]).astype(np.int64)
        [outputs] = self.session.run([self.output], dict(zip(INPUTS, (ids, mask), strict=True)))
        return outputs.astype(np.float64)
