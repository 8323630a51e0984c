"""What goes on top of the stack: a head that names a class, or one that names tokens."""

from torch import Tensor, nn

from sentilab.data.batches import truncated
from sentilab.model.custom_blocks import block_class
from sentilab.model.dropout import Dropout
from sentilab.model.head_loss import head_loss
from sentilab.model.layouts import Layout, Padded, padding_mask
from sentilab.model.member import Member
from sentilab.model.pooling import POOLINGS
from sentilab.model.transformer import Transformer


class SequenceClassifier(Member):
    def __init__(self, encoder: Transformer, classes: int, tail: int = 0) -> None:
        """Of a text beyond its `context`, it reads the last `tail` tokens, and the start."""
        super().__init__()
        config, width = encoder.config, encoder.config.d_model
        self.encoder, self.tail = encoder, tail
        self.pooling = (POOLINGS.get(config.pooling) or block_class(config.pooling))(config)
        self.hidden = nn.Sequential()
        if config.head == "gelu_norm":
            norm = nn.LayerNorm(width, config.norm_eps)
            self.hidden = nn.Sequential(nn.Linear(width, width), nn.GELU(), norm)
        elif config.head != "linear":
            activation = nn.Tanh() if config.head == "tanh" else nn.ReLU()
            self.hidden = nn.Sequential(nn.Linear(width, width), activation)
        self.dropout = Dropout(config.pooling_dropout)
        self.head = nn.Linear(width, classes)

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        """ids [B, L] and lengths [B] -> logits [B, classes]"""
        if context := self.encoder.config.context:
            ids, lengths = truncated(ids, lengths, context, self.tail)
        layout = layout or self.encoder.layout_for(ids, lengths)
        return self.classify(self.encoder.embedding(ids, layout), layout)

    def classify(self, embedded: Tensor, layout: Layout) -> Tensor:
        return self.head(self.dropout(self.text_vectors(embedded, layout)))

    def text_vectors(self, embedded: Tensor, layout: Layout) -> Tensor:
        """Embeddings [..., D] -> what the head reads, [B, D]."""
        x = self.encoder.encode(embedded, layout)
        if type(self.pooling) in POOLINGS.values():
            return self.hidden(self.pooling(x, layout))
        return self.hidden(self.pooling(*layout.unpack(x)))  # a custom one gets [B, L, D]

    def describe(self) -> str:
        return self.encoder.describe()


class TransformerLM(nn.Module):
    """GPT if the stack is causal, and BERT if not."""

    def __init__(self, encoder: Transformer) -> None:
        super().__init__()
        self.encoder = encoder

    @property
    def head(self) -> Tensor:
        """[V, D]. Weight tying (Press and Wolf 2017): the embedding also scores the tokens."""
        return self.encoder.embedding.tokens.weight

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        """ids [B, L] and lengths [B] -> logits [B, L, V]"""
        layout = layout or Padded(padding_mask(ids, lengths))
        return self.encoder(ids, lengths, layout) @ self.head.T

    def loss(
        self, ids: Tensor, lengths: Tensor, places: Tensor, answers: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The summed cross-entropy of answers [M] at places [M, (text, position)], and the hits."""
        return head_loss(self.encoder.vectors_at(ids, lengths, places), self.head, answers)


class MaskedTokenModel(nn.Module):
    """In-batch negatives: a hidden token is scored against those hidden with it, not all V."""

    def __init__(self, encoder: Transformer) -> None:
        super().__init__()
        self.encoder = encoder
        self.transform = nn.Linear(encoder.config.d_model, encoder.config.d_model)

    def forward(self, ids: Tensor, lengths: Tensor, places: Tensor, answers: Tensor) -> Tensor:
        """places [M, (text, position)] and their true ids [M] -> logits [M, M]"""
        states = self.encoder.vectors_at(ids, lengths, places)
        choices = self.encoder.embedding.tokens(answers)
        count = len(answers)
        if ids.is_cpu and count > 64 and count % 64:  # with few shapes, bf16 kernels get reused
            states = nn.functional.pad(states, (0, 0, 0, -count % 64))
            choices = nn.functional.pad(choices, (0, 0, 0, -count % 64))
        return (self.transform(states) @ choices.T)[:count, :count]
