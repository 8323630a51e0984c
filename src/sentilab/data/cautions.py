"""What in the labelled rows will hold a classifier back, said before it trains."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from sentilab.data.corpus import Rows
from sentilab.data.tokens import Examples, TextTokenizer
from sentilab.utils.text import printable

FEW_ROWS = 5
IMBALANCE = 5  # the largest class over the smallest
SHOWN = 5


def about_classes(labels: list[str], rows: Rows, weighted: bool) -> Iterator[str]:
    present, sizes = np.unique(rows.targets, return_counts=True)
    labels = [labels[target] for target in present]
    if small := [f"{labels[t]!r} ({sizes[t]})" for t in np.flatnonzero(sizes < FEW_ROWS)]:
        listing = ", ".join(small if len(small) <= SHOWN else [*small[:SHOWN], "..."])
        yield f"Classes with fewer than {FEW_ROWS} rows: {len(small):,}. They are {listing}."
    if sizes.max() >= IMBALANCE * sizes.min() and not weighted:
        most, least = (labels[t] for t in (sizes.argmax(), sizes.argmin()))
        yield (
            f"The classes are imbalanced: {most!r} has {sizes.max():,} rows and {least!r} has "
            f"{sizes.min():,}. For a better macro-F1, try trainer.class_weights=true, "
            "and choose by it with trainer.metric=macro_f1."
        )
    if torn := texts_with_several_labels(rows):
        example = printable(torn[0], 60)
        yield f"Texts that are repeated with different labels: {len(torn):,}.\nOne is {example!r}."


def texts_with_several_labels(rows: Rows) -> list[str]:
    pairs = dict.fromkeys(zip(rows.texts, rows.targets.tolist(), strict=True))
    return [text for text, labels in Counter(text for text, _ in pairs).items() if labels > 1]


def about_lengths(tokenizer: TextTokenizer, examples: list[Examples]) -> Iterator[str]:
    if cut := sum(part.truncated for part in examples):
        limit = f"data.max_length={tokenizer.max_length}"
        yield f"Texts that are cut to {limit} tokens: {cut:,} of {sum(map(len, examples)):,}."
