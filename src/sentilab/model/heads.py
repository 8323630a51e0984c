"""What goes on top of the stack: a head that names a class, or one that names tokens."""

from torch import Tensor, nn

from sentilab.model.dropout import Dropout
from sentilab.model.parts import pooling
from sentilab.model.transformer import Transformer, padding_mask


class SequenceClassifier(nn.Module):
    def __init__(self, encoder: Transformer, classes: int) -> None:
        super().__init__()
        config, width = encoder.config, encoder.config.d_model
        self.encoder = encoder
        self.pooling = pooling(config)
        self.hidden = nn.Sequential()
        if config.head != "linear":
            activation = nn.Tanh() if config.head == "tanh" else nn.ReLU()
            self.hidden = nn.Sequential(nn.Linear(width, width), activation)
        self.dropout = Dropout(config.pooling_dropout)
        self.head = nn.Linear(width, classes)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """ids [B, L] and lengths [B] -> logits [B, classes]"""
        pooled = self.pooling(self.encoder(ids, lengths), padding_mask(ids, lengths))
        return self.head(self.dropout(self.hidden(pooled)))


class TransformerLM(nn.Module):
    """GPT if the stack is causal, and BERT if not."""

    def __init__(self, encoder: Transformer) -> None:
        super().__init__()
        self.encoder = encoder

    @property
    def head(self) -> Tensor:
        """[V, D]. Weight tying (Press and Wolf 2017): the embedding also scores the tokens."""
        return self.encoder.embedding.tokens.weight

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """ids [B, L] and lengths [B] -> logits [B, L, V]"""
        return self.encoder(ids, lengths) @ self.head.T
