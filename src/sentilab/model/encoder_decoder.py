"""This module is the whole Transformer of Vaswani et al. (2017), with an encoder and a decoder.

As in T5 (Raffel et al. 2020), the decoder knows positions only by distance, and one table of
embeddings serves the encoder, the decoder and the head. In a shape, T is the number of tokens that
the decoder has written. The encoder's output is called the memory.
"""

from dataclasses import replace

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.attention import MultiHeadAttention, attend
from sentilab.model.dropout import Dropout
from sentilab.model.feed_forward import FeedForward
from sentilab.model.fused_attention import fused_attend
from sentilab.model.head_loss import head_loss
from sentilab.model.heads import TransformerLM
from sentilab.model.layouts import MASKED_SCORE, padding_mask, text_lengths
from sentilab.model.norms import build_norm
from sentilab.model.transformer import Transformer


class CrossAttention(nn.Module):
    """This layer lets each of the decoder's tokens attend to the encoder's output.

    It computes softmax(Q K^T / sqrt(d_k)) V, with Q from the decoder, and K and V from the encoder.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.num_heads = config.num_heads
        self.query = nn.Linear(config.d_model, config.d_model, config.bias)
        self.key_value = nn.Linear(config.d_model, 2 * config.d_model, config.bias)
        self.output = nn.Linear(config.d_model, config.d_model, config.bias)
        self.kernel = fused_attend if config.attention == "fused" else attend

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        """Return new vectors for x [B, T, D], given the memory [B, L, D] and its mask [B, L]."""
        q, k, v = (
            part.unflatten(-1, (self.num_heads, -1)).transpose(1, 2)
            for part in (self.query(x), *self.key_value(memory).chunk(2, dim=-1))
        )
        heads = self.kernel(q, k, v, MASKED_SCORE * (~mask)[:, None, None, :].to(q.dtype))
        return self.output(heads.transpose(1, 2).flatten(2))


class DecoderBlock(nn.Module):
    """This Pre-LN block applies causal self-attention, cross-attention and a feed-forward."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        config = replace(config, causal=True, window=0, positions="relative")
        self.attention, self.cross_attention = MultiHeadAttention(config), CrossAttention(config)
        self.feed_forward, self.dropout = FeedForward(config), Dropout(config.dropout)
        self.norms = nn.ModuleList(build_norm(config) for _ in range(3))

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        # Padding comes last, where the causal mask hides it from every real token.
        everywhere = mask.new_ones(x.shape[:2])
        x = x + self.dropout(self.attention(self.norms[0](x), everywhere))
        x = x + self.dropout(self.cross_attention(self.norms[1](x), memory, mask))
        return x + self.dropout(self.feed_forward(self.norms[2](x)))


class EncoderDecoder(TransformerLM):
    """This language model encodes one text, and writes another text token by token."""

    def __init__(self, encoder: Transformer) -> None:
        super().__init__(encoder)
        config = encoder.config
        self.decoder = nn.ModuleList(DecoderBlock(config) for _ in range(config.decoder_layers))
        self.norm = build_norm(config)

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None, written: Tensor) -> Tensor:  # type: ignore[override]
        """Return logits [B, T, V] for the token after each one that is `written` [B, T] so far."""
        mask = padding_mask(input_ids, text_lengths(input_ids, attention_mask))
        return self.decode(written, self.encoder(input_ids, attention_mask), mask) @ self.head.T

    def loss(  # type: ignore[override]
        self, ids: Tensor, lengths: Tensor, places: Tensor, answers: Tensor, written: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the summed cross-entropy of M guesses, and the number of right guesses.

        A row of `places` is (text, position) in the decoder's input, `written` [B, T].
        """
        x = self.decode(written, *self.encode(ids, lengths))
        return head_loss(x[places[:, 0], places[:, 1]], self.head, answers)

    def encode(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return the memory [B, L, D] for the texts in ids [B, L], and its mask [B, L]."""
        layout = self.encoder.fastest_layout(ids, lengths)
        return self.encoder(ids, lengths, layout), padding_mask(ids, lengths)

    def decode(self, written: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        """Return the decoder's hidden states [B, T, D] for the tokens `written` [B, T] so far."""
        x = self.encoder.embedding.tokens(written) * self.encoder.embedding.scale
        for block in self.decoder:
            x = block(x, memory, mask)
        return self.norm(x)
