"""The key-value cache, with which a causal model computes each token of a text only once."""

import torch
from torch import Tensor

from sentilab.model.fast.layout import AttentionRules, Padded, attention

# By layer, each [B, H, tokens so far, d_k]. A state-space layer keeps its state here instead.
KeysAndValues = dict[int, tuple[Tensor, Tensor]]
TEXT = -1  # in place of a layer: the ids and lengths so far


class Cached(Padded):
    """Only the tokens that `past` lacks pass through the model. They attend to it, and join it."""

    def __init__(self, ids: Tensor, lengths: Tensor, window: int, past: KeysAndValues) -> None:
        super().__init__(ids, lengths, window)
        self.past, self.known = past, past[TEXT][0].shape[1] if past else 0
        past[TEXT] = ids, lengths
        self.everywhere = self.positions[0]
        self.positions, self.lengths, self.real = map(
            self.arrange, (self.positions, self.lengths, self.real)
        )

    def arrange(self, padded: Tensor) -> Tensor:
        return padded[:, self.known :]

    def mask(self, rules: AttentionRules, dtype: torch.dtype) -> Tensor:
        """[new tokens, L]: the last rows of the causal mask."""
        keys, queries = self.everywhere, self.everywhere[self.known :, None]
        hidden = keys > queries
        if self.window:
            hidden |= (keys + rules.shift) // self.window != (queries + rules.shift) // self.window
        return hidden.to(dtype) * -1e9

    def attend(self, qkv: Tensor, rules: AttentionRules) -> Tensor:
        q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind()  # each [B, H, new tokens, d_k]
        if self.known:
            old_k, old_v = self.past[rules.depth]
            k, v = torch.cat([old_k, k], dim=2), torch.cat([old_v, v], dim=2)
        self.past[rules.depth] = k, v
        return attention(q, k, v, self.mask(rules, q.dtype), rules.dropout).transpose(1, 2)
