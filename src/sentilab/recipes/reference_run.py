"""This file fits the tutorial's recipe into a run, so that the recipe needs no extension.

One rule here decides whether `reference.py` can train a config. If it cannot, `transformer.py`
does, which trains the same model with every extension at hand.
"""

from dataclasses import dataclass

from sentilab.config import Config, flatten, keys_like
from sentilab.config.keys import as_word
from sentilab.data.corpus import TrainingData
from sentilab.data.tokens import TextTokenizer
from sentilab.model.custom_blocks import source_hashes
from sentilab.recipes.preparation import class_shares, tokenize_data
from sentilab.recipes.recipe import Fitted
from sentilab.recipes.steps.ensembling import WHOLE, FittedMember, fit_ensemble, val_logits
from sentilab.recipes.steps.training import stage_record
from sentilab.recipes.steps.validation_curve import ValidationCurve
from sentilab.recipes.store import Store
from sentilab.runs.checkpoints import RunCheckpoints
from sentilab.runs.spec import ModelSpec
from sentilab.training import collectives
from sentilab.training.callbacks import Callback
from sentilab.training.checkpoint_format import CheckpointFormat
from sentilab.training.run_files import RunFiles, TrainedClassifier

# The tutorial's recipe honours these keys. Any other key must be at its default, so a new feature
# goes to transformer.py until it is listed here.
CORE_KEYS = keys_like("seed", "data.*", "tokenizer.*", "steps.logit_adjustment") - {
    "data.unlabeled"
}
CORE_KEYS |= {
    f"model.{name}"
    for name in (
        *("d_model", "num_heads", "num_layers", "d_ff", "causal", "mixer", "attention", "ffn"),
        *("norm", "norm_eps", "first_norm", "gradient_checkpointing", "options", "state_size"),
        *("embedding_std", "scale_embeddings", "embedding_norm", "positions", "rotary_base"),
        *("local_rotary_base", "window", "reach", "global_every", "pooling", "head"),
        *("norm_type", "bias", "kv_heads", "qk_norm", "depth_aware"),
        *("dropout", "attention_dropout", "ffn_dropout", "pooling_dropout"),
    )
}
CORE_KEYS |= {
    f"trainer.{name}"
    for name in (
        *("epochs", "batch_size", "accumulation", "metric", "keep", "patience", "optimizer", "lr"),
        *("schedule", "warmup", "weight_decay", "clip_norm", "embedding_lr", "embedding_eps"),
        *("betas", "max_steps", "keep_epochs"),
        *("device", "threads", "precision", "checkpoint_minutes", "log_every", "test_every_epoch"),
    )
}
# With these values, even those keys need an extension: null follows the data, and a mixture of
# experts adds a loss of its own.
BEYOND_THE_CORE = {
    "trainer.epochs": None,
    "trainer.batch_size": None,
    "trainer.weight_decay": None,
    "model.window": None,
    "model.ffn": "moe",
}


def extensions_needed(config: Config, data: TrainingData) -> list[str]:
    """Return whatever in this run needs more than the core. With nothing, `reference.py` runs."""
    defaults = flatten(Config())
    needs = [
        f"{key}={as_word(value)}"
        for key, value in flatten(config).items()
        if (key, value) in BEYOND_THE_CORE.items()
        or (key not in CORE_KEYS and value != defaults[key])
    ]
    if data.train.weights is not None and (data.train.weights != 1).any():
        needs.append("weighted rows")
    if collectives.world_size() > config.trainer.devices:  # torchrun has started them.
        needs.append("several processes")
    return needs


@dataclass
class StoredRunFiles(RunFiles):
    """These files lie in a run folder, and their checkpoint can predict by itself."""

    data: TrainingData
    config: Config
    store: Store

    @classmethod
    def of(cls, data: TrainingData, config: Config, store: Store) -> "StoredRunFiles":
        return cls(store.file("train"), store.folder.tensorboard, data, config, store)

    def checkpoint_format(self, tokenizer: TextTokenizer) -> CheckpointFormat:
        return RunCheckpoints(self._spec(tokenizer))

    def extra_callbacks(self, tokenizer: TextTokenizer) -> list[Callback]:
        spec = self._spec(tokenizer)
        return [ValidationCurve(spec.config), *self.store.callbacks_for(spec)]

    def _spec(self, tokenizer: TextTokenizer) -> ModelSpec:
        data, config = self.data, self.config
        return ModelSpec(
            config.model,
            tokenizer,
            data.labels,
            data.name,
            config.task,
            {"transformer": WHOLE},
            class_shares=class_shares(data).tolist(),
            source_hashes=source_hashes(config.model),
        )


def as_ensemble(
    trained: TrainedClassifier, data: TrainingData, config: Config, store: Store
) -> Fitted:
    """Wrap a lone classifier as an ensemble of one, calibrated on the validation rows if any."""
    tokenized = tokenize_data(data, config, trained.tokenizer, store)
    record = stage_record("train", trained.history, config.trainer)
    member = FittedMember(
        "transformer", trained.model, val_logits(trained.model, tokenized), record
    )
    return fit_ensemble([member], tokenized, config)
