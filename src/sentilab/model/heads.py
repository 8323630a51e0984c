"""An output head turns the Transformer's hidden states into logits, for classes or for tokens.

An output head is unrelated to the heads of attention.
"""

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.custom_blocks import build_custom_block
from sentilab.model.dropout import Dropout
from sentilab.model.head_loss import head_loss
from sentilab.model.layouts import Layout, text_lengths, truncate
from sentilab.model.norms import build_norm
from sentilab.model.pooling import POOLINGS
from sentilab.model.transformer import Transformer, padded_layout


class SequenceClassifier(nn.Module):
    """This model encodes a text, pools its tokens into one vector, and scores each class."""

    def __init__(self, encoder: Transformer, classes: int, tail: int = 0) -> None:
        """Put a head for this number of `classes` on top of the encoder.

        In an ensemble, `model.context` may limit this model to fewer tokens than the others read.
        A longer text is then cut in the middle, so that its start and its last `tail` tokens stay.
        """
        super().__init__()
        config = encoder.config
        self.encoder, self.tail = encoder, tail
        if config.pooling in POOLINGS:
            self.pooling: nn.Module = POOLINGS[config.pooling](config)
        else:
            self.pooling = build_custom_block(config, "pooling", depth=0)
        self.hidden = build_hidden_layer(config)
        self.dropout = Dropout(config.pooling_dropout)
        self.head = nn.Linear(config.d_model, classes)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, layout: Layout | None = None
    ) -> Tensor:
        """Return logits [B, classes] for the texts in input_ids [B, L].

        `attention_mask` [B, L] is 1 on real tokens, and 0 on the padding after them. You may pass
        the texts' lengths [B] instead. A `layout` is optional, and can skip the padding for speed.
        """
        ids, lengths = self._cut_to_context(input_ids, text_lengths(input_ids, attention_mask))
        layout = layout or padded_layout(ids, lengths)
        return self.classify(self.encoder.embedding(ids, layout), layout)

    def classify(self, embedded: Tensor, layout: Layout) -> Tensor:
        """Return logits [B, classes] for texts whose tokens are already embedded as [..., D]."""
        text_vectors = self.pool(self.encoder.encode(embedded, layout), layout)
        return self.head(self.dropout(self.hidden(text_vectors)))

    def pool(self, hidden_states: Tensor, layout: Layout) -> Tensor:
        """Reduce each text's hidden states to one vector [B, D]. The tutorial takes their mean."""
        if type(self.pooling) in POOLINGS.values():
            return self.pooling(hidden_states, layout)
        return self.pooling(*layout.unpack(hidden_states))  # A user's class gets [B, L, D].

    def fast_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return the same logits as a direct call, but skip the padding when that is faster."""
        ids, lengths = self._cut_to_context(ids, lengths)
        return self(ids, lengths, self.encoder.fastest_layout(ids, lengths))

    def embed(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """Return the pooled vector [B, D] of each text in input_ids [B, L]."""
        ids, lengths = self._cut_to_context(input_ids, text_lengths(input_ids, attention_mask))
        layout = self.encoder.fastest_layout(ids, lengths.cpu())
        return self.pool(self.encoder.encode(self.encoder.embedding(ids, layout), layout), layout)

    def _cut_to_context(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        context = self.encoder.config.context
        return truncate(ids, lengths, context, self.tail) if context else (ids, lengths)


def build_hidden_layer(config: ModelConfig) -> nn.Sequential:
    """Return the dense layer that BERT has before its head. The tutorial gets an identity."""
    width = config.d_model
    if config.head == "linear":
        return nn.Sequential()
    if config.head == "gelu_norm":
        norm = build_norm(config)
        return nn.Sequential(nn.Linear(width, width), nn.GELU(), norm)
    return nn.Sequential(nn.Linear(width, width), nn.Tanh() if config.head == "tanh" else nn.ReLU())


class TransformerLM(nn.Module):
    """This language model scores every token of the vocabulary, at each position in a text.

    With a causal Transformer it guesses the next token, as GPT does. Otherwise it guesses masked
    tokens, as BERT does.
    """

    def __init__(self, encoder: Transformer) -> None:
        super().__init__()
        self.encoder = encoder

    @property
    def head(self) -> Tensor:
        """Return the token embeddings [V, D], which double as the head (Press and Wolf 2017)."""
        return self.encoder.embedding.tokens.weight

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, layout: Layout | None = None
    ) -> Tensor:
        """Return logits [B, L, V] for the texts in input_ids [B, L]."""
        return self.encoder(input_ids, attention_mask, layout) @ self.head.T

    def loss(
        self, ids: Tensor, lengths: Tensor, places: Tensor, answers: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the summed cross-entropy of M guesses, and the number of right guesses.

        A row of `places` is (text, position), and `answers` [M] has the right token there.
        """
        return head_loss(self.encoder.vectors_at(ids, lengths, places), self.head, answers)
