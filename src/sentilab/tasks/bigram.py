"""The baseline that a causal model has to beat: guessing each token from the one before it."""

import numpy as np

from sentilab.data.tokens import TokenRows


class Bigram:
    """With interpolated Kneser-Ney smoothing:

    p(w | v) = (max(count(v, w) - d, 0) + d * kinds_after(v) * novelty(w)) / count(v)

    A word's novelty is its share of the distinct pairs, with one added to give every word a chance.
    """

    def __init__(self, rows: TokenRows, vocab_size: int) -> None:
        self.size = vocab_size
        self.pairs, self.counts = np.unique(self._pairs(rows), return_counts=True)
        once, twice = (max(1, int((self.counts == times).sum())) for times in (1, 2))
        self.discount = once / (once + 2 * twice)
        firsts, seconds = np.divmod(self.pairs, vocab_size)
        self.totals = np.bincount(firsts, self.counts, vocab_size)
        self.kinds_after = np.bincount(firsts, minlength=vocab_size)
        kinds_before = np.bincount(seconds, minlength=vocab_size) + 1
        self.novelty = kinds_before / kinds_before.sum()

    def _pairs(self, rows: TokenRows) -> np.ndarray:
        return np.concatenate([row[:-1].astype(np.int64) * self.size + row[1:] for row in rows])

    def probabilities(self, rows: TokenRows) -> np.ndarray:
        """Of each token but the first of each row."""
        pairs = self._pairs(rows)
        firsts, seconds = np.divmod(pairs, self.size)
        found = np.searchsorted(self.pairs, pairs).clip(max=len(self.pairs) - 1)
        kept = np.where(self.pairs[found] == pairs, self.counts[found] - self.discount, 0)
        shared_out = self.discount * self.kinds_after[firsts] * self.novelty[seconds]
        totals = self.totals[firsts]
        return np.where(totals > 0, (kept + shared_out) / totals.clip(min=1), self.novelty[seconds])

    def loss(self, rows: TokenRows) -> float:
        return float(-np.log(self.probabilities(rows)).mean())
