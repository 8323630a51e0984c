"""This package is the Transformer of "Attention Is All You Need" (Vaswani et al. 2017).

Read in this order: embedding, attention, feed_forward, block, transformer and heads. Every recipe
trains and predicts with these modules, so a change to one of them shows in the result.

`layouts` and `packing` arrange a batch's tokens for speed, and can wait for a second reading.
`experts`, `state_space`, `encoder_decoder` and `ngrams` are other designs.

Shapes use these letters: B is the number of texts, L the number of tokens in the longest text,
D the model's width, H the number of heads, d_k a head's width, and V the size of the vocabulary.
In a shape, `...` stands for [B, L], or for [N] when a batch's N tokens are packed without padding.
"""

from sentilab.model.attention import MultiHeadAttention
from sentilab.model.block import TransformerBlock
from sentilab.model.embedding import Embedding
from sentilab.model.experts import MixtureOfExperts
from sentilab.model.feed_forward import FeedForward
from sentilab.model.heads import SequenceClassifier, TransformerLM
from sentilab.model.state_space import StateSpace
from sentilab.model.transformer import Transformer

__all__ = [
    "Embedding",
    "FeedForward",
    "MixtureOfExperts",
    "MultiHeadAttention",
    "SequenceClassifier",
    "StateSpace",
    "Transformer",
    "TransformerBlock",
    "TransformerLM",
]
