"""The model that a run with `init_from` starts from."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from torch import Tensor, nn

from sentilab.config import Config, ModelConfig
from sentilab.data.labels import label_key
from sentilab.data.splits import Splits
from sentilab.data.tokens import TextTokenizer
from sentilab.data.vocabulary import read_as_space
from sentilab.parallel import collectives
from sentilab.runs.checkpoints import Checkpoint, read_state
from sentilab.runs.folder import RunFolder
from sentilab.runs.loading import load_any
from sentilab.runs.published import is_published
from sentilab.runs.spec import ModelSpec

log = logging.getLogger(__name__)
POSITIONS = "encoder.embedding.positions"


@dataclass
class Parent:
    spec: ModelSpec
    weights: dict[str, Tensor]
    keeps_labels: bool = False
    origin: str | None = None  # of a published model: its folder, or its hub id and revision

    @classmethod
    def of(cls, config: Config, run: RunFolder) -> "Parent":
        """Copied into the run, which then resumes whatever becomes of the original."""

        def copy() -> dict[str, Any]:
            path = run.checkpoints / "parent.pt"
            if not path.exists():
                spec, model = load_any(source := Path(str(config.init_from)))
                origin = spec.trained_on if is_published(source) else None
                if origin and config.data.strip_breaks:
                    read_as_space(spec.tokenizer.backend)
                Checkpoint(path, spec).save({"model": model.state_dict(), "origin": origin})
            return read_state(path)

        state = collectives.broadcast(copy)
        spec = ModelSpec.from_description(state["spec"], Tokenizer.from_str(state["tokenizer"]))
        return cls(spec, state["model"], config.init_labels, state.get("origin"))

    def tokenizer(self, config: Config) -> TextTokenizer:
        data, backend = config.data, self.spec.tokenizer.backend
        return TextTokenizer(backend, data.max_length, data.truncation, data.keep_padding)

    def architecture(self, config: ModelConfig, classes: int = 2) -> ModelConfig:
        """What followed the parent's data stays as it was. Only a third class ends a gate."""
        own = self.spec.config
        kept = "ngram_buckets", "ngram_width", "window", "subwords"
        config = replace(config, **{name: getattr(own, name) for name in kept})
        config = replace(config, pair_window=own.pair_window) if own.has_ngram_svm else config
        gate = bool(own.gate) and classes == 2
        return replace(config, gate=gate, student=own.student and gate)

    def known_classes(self, labels: list[str]) -> list[str]:
        """Those that a child with these labels keeps. With none in common, its task is another."""
        shared = set(map(label_key, labels)) & set(map(label_key, self.spec.labels))
        keeps = (self.keeps_labels and shared) or labels == self.spec.labels
        return self.spec.labels if keeps else []

    def load_pretrained_weights(self, model: nn.Module, labels: list[str]) -> None:
        """Every weight that both models have, and the head's row for each known class."""
        weights, known = model.state_dict(), self.known_classes(labels)
        pairs = [(labels.index(label), row) for row, label in enumerate(known) if label in labels]
        for name in weights.keys() & self.weights.keys():
            if name == POSITIONS:  # the child may read shorter texts
                weights[name] = self.weights[name][: len(weights[name])]
            elif name.startswith("head."):
                for ours, theirs in pairs:
                    weights[name][ours] = self.weights[name][theirs]
            elif not name.startswith(("wide.", "mixture")):  # the linear step takes those
                weights[name] = self.weights[name]
        model.load_state_dict(weights)


def with_parents_classes(config: Config, run: RunFolder, splits: Splits) -> Splits:
    """And say what becomes of them."""
    parent = Parent.of(config, run)
    if not (config.init_weights and parent.spec.labels):
        return splits
    if not (known := parent.known_classes(splits.labels)):
        log.warning("The earlier model's classes are not these, so its head is not used.")
        return splits
    merged = splits.with_classes(known)
    absent, added = len(merged.labels) - len(splits.labels), len(merged.labels) - len(known)
    counts = len(known), absent, added
    log.info("Keeping %d classes, %d of them without rows here, and adding %d.", *counts)
    return merged
