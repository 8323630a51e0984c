"""This module defines a model's spec, which is everything about the model except its weights.

A *description* is a spec as a dictionary, without the tokenizer's vocabulary. A model's
config.json, its checkpoints and its export each store the description.
"""

import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from sentilab.config import Config, DataConfig, ModelConfig, from_dict
from sentilab.config.checks import check_model
from sentilab.config.schema import CLASSIFICATION, DENOISING
from sentilab.custom.permission import require_permission, warn_if_changed
from sentilab.data.seen import SeenTexts
from sentilab.data.tokens import TextTokenizer
from sentilab.errors import UserError
from sentilab.tasks import TASKS, labelled_task
from sentilab.tasks.task import LabelledTask

if TYPE_CHECKING:
    from torch import nn

MIN_TEMPERATURE = 1e-6
# A description copies these fields from the spec, and the TEXT fields from the tokenizer.
REQUIRED = "task", "labels", "trained_on", "members", "temperature", "ood_penalty", "class_shares"
OPTIONAL = "cascade", "source_hashes", "family", "calibration_rows"
TEXT = "max_length", "truncation", "keep_padding"


@dataclass
class ModelSpec:
    """A ModelSpec holds everything about a model except its weights."""

    config: ModelConfig
    tokenizer: TextTokenizer
    labels: list[str]  # A language model has no labels.
    trained_on: str
    task: str = CLASSIFICATION
    # Each member of a classifier's ensemble has two weights, for the shortest and longest texts.
    members: dict[str, list[float]] = field(default_factory=dict)
    temperature: float = 1.0
    ood_penalty: bool = False
    cascade: dict[str, Any] = field(default_factory=dict)  # See ensemble/cascade.py.
    # These are the task's fitted fields, such as thresholds, which turn logits into answers.
    decision: dict[str, Any] = field(default_factory=dict)
    # This is each class's share of the training rows. An update of the model keeps these shares.
    class_shares: list[float] = field(default_factory=list)
    calibration_rows: int | None = None  # This many held-out rows calibrated the model, if known.
    # These are the texts that the model and its ancestors have seen, if there is a record.
    seen: SeenTexts | None = None
    # Each custom block has a hash of its source code.
    source_hashes: dict[str, str] = field(default_factory=dict)
    family: str = ""  # This is the model_type of the published model that this model descends from.
    is_midway: bool = False  # The model comes from a checkpoint in the middle of training.

    @classmethod
    def untrained(
        cls, config: Config, tokenizer: TextTokenizer, labels: list[str], data: str, **fields: Any
    ) -> "ModelSpec":
        """Return the spec of a model that `config` is about to train on the data named `data`."""
        from sentilab.model.custom_blocks import source_hashes  # This imports torch.

        hashes = source_hashes(config.model)
        return cls(
            config.model, tokenizer, labels, data, config.task, source_hashes=hashes, **fields
        )

    def labelled_task(self, source: Path = Path()) -> LabelledTask:
        """Return the model's task, with the values that training fitted for it, such as thresholds.

        A model without labels raises UserError. The message names `source`, the model's path.
        """
        return replace(labelled_task(self.task, source), **self.decision)

    def build_stored(self, source: Path) -> "nn.Module":
        """Build the model of a spec that was read from `source`, if its custom code is allowed."""
        require_permission(self.config, source)
        warn_if_changed(self.source_hashes, self.config)
        return self.build()

    def build(self) -> "nn.Module":
        """Return a new ensemble or language model of this spec, with untrained weights."""
        # These imports are local, since an export uses its spec without torch.
        from sentilab.ensemble.cascade import Cascade
        from sentilab.ensemble.ensemble import MEMBERS, Ensemble, OutOfDistributionPenalty
        from sentilab.model.encoder_decoder import EncoderDecoder
        from sentilab.model.heads import TransformerLM
        from sentilab.model.transformer import Transformer

        config, text = self.config, self.tokenizer
        if not self.members:
            language_model = EncoderDecoder if self.task == DENOISING else TransformerLM
            return language_model(Transformer(config, text.vocab_size, text.max_length))
        members = {name: MEMBERS[name](config, text, len(self.labels)) for name in self.members}
        penalty = OutOfDistributionPenalty(text.vocab_size) if self.ood_penalty else None
        cascade = Cascade(**self.cascade) if self.cascade else None
        return Ensemble(members, self.members, self.temperature, penalty, cascade)

    def check(self) -> None:
        """Raise UserError if the spec holds a value that training could not have produced."""
        temperature = self.temperature
        check_model(self.config, DataConfig(**self.describe()["text"]), self.task)
        self.check_labels()
        if type(temperature) not in (int, float) or not MIN_TEMPERATURE <= temperature < math.inf:
            raise UserError(f"temperature={temperature!r} is not a positive number.")
        for name, (short, long) in self.members.items():
            if not (0 <= short < math.inf and 0 <= long < math.inf):
                raise UserError(f"The weights of the member {name} must be finite and 0 or more.")
        if cascade := self.cascade:
            if not (cascade["scale"] > 0 and 0.5 < cascade["confidence"] < 1):
                raise UserError("A cascade needs a scale above 0, and a confidence from 0.5 to 1.")
            if type(cascade["short"]) is not int:
                raise UserError("A cascade's `short` is a number of tokens.")

    def check_labels(self) -> None:
        """Raise UserError if the labels are invalid, as they may be after an edit by hand."""
        labels = self.labels
        if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
            raise UserError("labels must be a list of strings.")
        if len(set(labels)) < len(labels):
            raise UserError("labels must all be different.")
        if isinstance(TASKS.get(self.task), LabelledTask):
            self.labelled_task().check(labels)

    def describe(self) -> dict[str, Any]:
        """Return the spec as a dictionary that can be stored as JSON."""
        return {
            **{name: getattr(self, name) for name in (*REQUIRED, *OPTIONAL)},
            **_default_decision(self.task) | self.decision,
            "text": {name: getattr(self.tokenizer, name) for name in TEXT},
            "model": asdict(self.config),
        }

    @classmethod
    def from_description(cls, stored: dict[str, Any], tokenizer: Tokenizer) -> "ModelSpec":
        """Return the spec that a stored description and its tokenizer define."""
        return cls(
            from_dict(ModelConfig, stored["model"]),
            TextTokenizer(tokenizer, **stored["text"]),
            decision={name: stored[name] for name in _default_decision(stored["task"])},
            **{name: stored[name] for name in REQUIRED},
            **{name: stored[name] for name in OPTIONAL if name in stored},
        )


def _default_decision(task: str) -> dict[str, Any]:
    """Return the defaults of the task's fields that training fits, such as its thresholds."""
    return vars(TASKS[task]) if task in TASKS else {}
