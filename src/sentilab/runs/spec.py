"""The description of a model, as its config.json, its checkpoints and its export hold it."""

import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from sentilab.config import DataConfig, ModelConfig, from_dict
from sentilab.config.checks import check_model
from sentilab.config.schema import CLASSIFICATION, DENOISING
from sentilab.data.seen import SeenTexts
from sentilab.data.tokens import TextTokenizer
from sentilab.errors import UserError
from sentilab.runs.custom_code import require_permission, warn_if_changed
from sentilab.tasks import TASKS, labelled_task
from sentilab.tasks.task import LabelledTask

if TYPE_CHECKING:
    from torch import nn

MIN_TEMPERATURE = 1e-6
# The fields that a description holds as they are, and those of its tokenizer.
REQUIRED = "task", "labels", "trained_on", "members", "temperature", "ood_penalty", "class_shares"
OPTIONAL = "cascade", "source_hashes", "family", "calibration_rows"
TEXT = "max_length", "truncation", "keep_padding"


@dataclass
class ModelSpec:
    """Everything about a model but its weights."""

    config: ModelConfig
    tokenizer: TextTokenizer
    labels: list[str]  # a language model has none
    trained_on: str
    task: str = CLASSIFICATION
    # A classifier's ensemble: each member's weights, for the shortest and for the longest texts.
    members: dict[str, list[float]] = field(default_factory=dict)
    temperature: float = 1.0
    ood_penalty: bool = False
    cascade: dict[str, Any] = field(default_factory=dict)  # see ensemble/cascade.py
    decision: dict[str, Any] = field(default_factory=dict)  # the fields of its task
    class_shares: list[float] = field(default_factory=list)  # which an update keeps to
    calibration_rows: int | None = None  # So many held-out rows calibrated it, if that is known.
    seen: SeenTexts | None = None  # by it and its ancestors, if it has a record
    source_hashes: dict[str, str] = field(default_factory=dict)  # of custom blocks
    family: str = ""  # the model_type of the published model that it descends from
    is_midway: bool = False  # It comes from a checkpoint in the middle of training.

    def labelled_task(self, source: Path = Path()) -> LabelledTask:
        """As this model decides it. One of another task is refused, by the name of its `source`."""
        return replace(labelled_task(self.task, source), **self.decision)

    def build_stored(self, source: Path) -> "nn.Module":
        """For a spec that comes from a file."""
        require_permission(self.config, source)
        warn_if_changed(self.source_hashes, self.config)
        return self.build()

    def build(self) -> "nn.Module":
        # Imported here, since an export has a spec and no torch.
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
        """Refuse what training could not have made."""
        temperature = self.temperature
        check_model(self.config, DataConfig(**self.describe()["text"]), self.task)
        self.check_labels()
        if type(temperature) not in (int, float) or not MIN_TEMPERATURE <= temperature < math.inf:
            raise UserError(f"temperature={temperature!r} is not a positive number.")
        for name, (short, long) in self.members.items():
            if not (0 <= short < math.inf and 0 <= long < math.inf):
                raise UserError(f"The weights of the member {name} are not numbers from 0 up.")
        if cascade := self.cascade:
            if not (cascade["scale"] > 0 and 0.5 < cascade["confidence"] < 1):
                raise UserError("A cascade needs a scale above 0, and a confidence from 0.5 to 1.")
            if type(cascade["short"]) is not int:
                raise UserError("A cascade's `short` is a number of tokens.")

    def check_labels(self) -> None:
        """They may have been renamed by hand."""
        labels = self.labels
        if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
            raise UserError("labels must be a list of strings.")
        if len(set(labels)) < len(labels):
            raise UserError("labels must all be different.")
        if isinstance(TASKS.get(self.task), LabelledTask):
            self.labelled_task().check(labels)

    def describe(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in (*REQUIRED, *OPTIONAL)},
            **_decision_of(self.task) | self.decision,
            "text": {name: getattr(self.tokenizer, name) for name in TEXT},
            "model": asdict(self.config),
        }

    @classmethod
    def from_description(cls, stored: dict[str, Any], tokenizer: Tokenizer) -> "ModelSpec":
        return cls(
            from_dict(ModelConfig, stored["model"]),
            TextTokenizer(tokenizer, **stored["text"]),
            decision={name: stored[name] for name in _decision_of(stored["task"])},
            **{name: stored[name] for name in REQUIRED},
            **{name: stored[name] for name in OPTIONAL if name in stored},
        )


def _decision_of(task: str) -> dict[str, Any]:
    """The fields of that task, as they are before any is fitted."""
    return vars(TASKS[task]) if task in TASKS else {}
