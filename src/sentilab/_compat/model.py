"""The model's parts as they were called with a layout."""

from types import ModuleType
from typing import Any

from torch import Tensor


def layers_take_layouts(module: ModuleType) -> None:
    embedding, ngrams = module.Embedding.forward, module.NgramEmbedding.forward

    def embedding_forward(self: Any, ids: Tensor, layout: Any = None, mask: Any = None) -> Tensor:
        from sentilab.model.fast.stack import embed

        given = mask if layout is None else layout
        return (embedding if isinstance(given, Tensor) else embed)(self, ids, given)

    def ngrams_forward(self: Any, ids: Tensor, layout: Any = None) -> Tensor:
        return ngrams(self, ids if layout is None else layout.arrange(module.ngram_hashes(ids)))

    module.Embedding.forward, module.NgramEmbedding.forward = embedding_forward, ngrams_forward


def classifier_has_importance(module: ModuleType) -> None:
    module.PackedClassifier.importance = property(
        lambda own: getattr(own.pooling, "importance", None)
    )
