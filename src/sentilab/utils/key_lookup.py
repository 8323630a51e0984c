"""This module sorts and looks up n-gram keys, which is nearly all the work of a linear model.

A key is the int64 hash of an n-gram. torch sorts and searches one key at a time. On a CPU, NumPy's
SIMD sort and a hash table give the same results about ten times as quickly.
"""

import numpy as np
import torch
from torch import Tensor

MANY_KEYS = 1024  # For fewer keys, building a hash table takes longer than it saves.
SLOTS_PER_KEY = 3  # A hash table has at least this many slots for each key.
GOLDEN = 0x9E3779B97F4A7C15  # Fibonacci hashing multiplies by 2^64 / the golden ratio.


def suits_numpy(keys: Tensor) -> bool:
    """Return whether there are enough keys on a CPU for NumPy to be quicker than torch.

    The answer is False during an export, which can trace only torch's operations.
    """
    return not torch.compiler.is_exporting() and keys.is_cpu and keys.numel() >= MANY_KEYS


def sort_each_row(keys: Tensor) -> Tensor:
    """Return the keys [B, K] with each text's keys in ascending order."""
    return torch.from_numpy(np.sort(keys.numpy())) if suits_numpy(keys) else keys.sort().values


def binary_search(table: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Return each key's row in a sorted table, and a mask of the keys that were found."""
    rows = (torch.searchsorted(table, keys, right=True) - 1).clamp(min=0)
    return rows, table[rows] == keys


class HashIndex:
    """A HashIndex finds keys as `binary_search` does, but in about one probe for each key.

    When keys collide in a slot, one keeps the slot. The others go into a smaller HashIndex, called
    `overflow`, which uses a different hash.
    """

    def __init__(self, table: np.ndarray, rows: np.ndarray, multiplier: int = GOLDEN) -> None:
        """Index the keys `table[rows]`."""
        self.table, self.multiplier = table, multiplier
        self.bits = (SLOTS_PER_KEY * len(rows)).bit_length()
        slots = self._slots(table[rows])
        # A slot holds 2 * its key's row, plus 1 if other keys collided there. The earliest row
        # keeps a contested slot, which favours single tokens over longer n-grams.
        self.entries = np.zeros(2**self.bits, dtype=np.int32)
        self.entries[slots[::-1]] = 2 * rows[::-1]
        displaced = table[self.entries[slots] // 2] != table[rows]
        self.entries[slots[displaced]] |= 1
        self.overflow = None
        if displaced.any():
            self.overflow = HashIndex(table, rows[displaced], multiplier * GOLDEN % 2**64)

    def _slots(self, keys: np.ndarray) -> np.ndarray:
        return (keys.view(np.uint64) * self.multiplier >> (64 - self.bits)).view(np.int64)

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each key's row in the table, and a mask of the keys that were found."""
        entries = self.entries.take(self._slots(keys))
        rows = (entries >> 1).astype(np.int64)
        known = self.table.take(rows) == keys
        unsure = np.flatnonzero((entries & 1).astype(bool) & ~known)
        if self.overflow and len(unsure):
            rows[unsure], known[unsure] = self.overflow.find(keys[unsure])
        return rows, known
