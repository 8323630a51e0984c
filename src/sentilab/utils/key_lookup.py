"""Sorting and finding n-gram keys, which is nearly all the work of a linear model.

torch does each a key at a time. On a CPU, NumPy's SIMD sort and a hash table give the same results
about ten times as quickly.
"""

import numpy as np
import torch
from torch import Tensor

MANY_KEYS = 1024  # fewer do not repay the making of a hash table
SLOTS_A_KEY = 3  # at least
GOLDEN = 0x9E3779B97F4A7C15  # 2^64 / the golden ratio, for Fibonacci hashing


def suits_numpy(keys: Tensor) -> bool:
    return not torch.compiler.is_exporting() and keys.is_cpu and keys.numel() >= MANY_KEYS


def sorted_by_text(keys: Tensor) -> Tensor:
    """[B, K], with each row in order."""
    return torch.from_numpy(np.sort(keys.numpy())) if suits_numpy(keys) else keys.sort().values


def binary_search(table: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Each key's row in the sorted table, and whether it has one."""
    rows = (torch.searchsorted(table, keys, right=True) - 1).clamp(min=0)
    return rows, table[rows] == keys


class HashIndex:
    """As `binary_search`, in about one step. A key whose slot is taken goes to a smaller index."""

    def __init__(self, table: np.ndarray, rows: np.ndarray, multiplier: int = GOLDEN) -> None:
        """It holds these rows of the table."""
        self.table, self.multiplier = table, multiplier
        self.bits = (SLOTS_A_KEY * len(rows)).bit_length()
        slots = self._slots(table[rows])
        # A slot holds 2 x its row, and 1 more if it is shared. Early rows, the tokens, win.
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
        entries = self.entries.take(self._slots(keys))
        rows = (entries >> 1).astype(np.int64)
        known = self.table.take(rows) == keys
        unsure = np.flatnonzero((entries & 1).astype(bool) & ~known)
        if self.overflow and len(unsure):
            rows[unsure], known[unsure] = self.overflow.find(keys[unsure])
        return rows, known
