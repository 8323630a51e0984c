"""This module implements span corruption, the pretraining task of T5 (Raffel et al. 2020).

Each hidden span of the text is replaced by a sentinel token, and the model writes the spans out:

    text    Thank you for inviting me to your party.
    source  Thank you <0> me to your <1>.
    target  <0> for inviting <1> party <end>
"""

from dataclasses import dataclass

import numpy as np

from sentilab.data.tokens import TextTokenizer

SENTINELS = [f"<extra_id_{number}>" for number in range(32)]
MEAN_SPAN = 3


@dataclass
class SpanCorruption:
    """A SpanCorruption hides random spans of a text's token ids behind sentinel tokens."""

    sentinels: list[int]
    end: int
    share: float  # This share of a text's tokens is hidden.

    @classmethod
    def from_tokenizer(cls, tokenizer: TextTokenizer, share: float = 0.15) -> "SpanCorruption":
        """Build a SpanCorruption from the ids of a tokenizer's sentinels and end marker."""
        backend = tokenizer.backend
        ids = backend.get_vocab()
        return cls([ids[token] for token in SENTINELS], backend.encode("").ids[-1], share)

    def sizes(self, length: int) -> tuple[int, int, int]:
        """Return the numbers of maskable tokens, hidden tokens and spans for a text's length.

        The first and the last token are markers, and are never hidden.
        """
        inner = max(1, length - 2)
        hidden = max(1, round(self.share * inner))
        spans = min(round(hidden / MEAN_SPAN), inner - hidden + 1, len(self.sentinels))
        return inner, hidden, max(1, spans)

    def target_length(self, length: int) -> int:
        """Return the target's length, which counts hidden tokens, sentinels and the end marker."""
        _, hidden, spans = self.sizes(length)
        return hidden + spans + 1

    def corrupt(self, ids: list[int], rng: np.random.Generator) -> tuple[list[int], list[int]]:
        """Hide random spans of `ids`, and return the source and the target sequence."""
        inner, hidden, spans = self.sizes(len(ids))
        # `kept` counts the visible tokens before each span. The counts all differ, so no two spans
        # touch.
        kept = np.sort(rng.permutation(inner - hidden + 1)[:spans]) + 1
        cuts = [0, *np.sort(rng.permutation(hidden - 1)[: spans - 1] + 1), hidden]
        source, target, done = [], [], 0
        for number, sentinel in enumerate(self.sentinels[:spans]):
            start, stop = kept[number] + cuts[number], kept[number] + cuts[number + 1]
            source += [*ids[done:start], sentinel]
            target += [sentinel, *ids[start:stop]]
            done = stop
        return source + ids[done:], [*target, self.end]
