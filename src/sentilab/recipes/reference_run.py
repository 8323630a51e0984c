"""This module connects the tutorial's recipe to a run, so that the recipe needs no extension.

`extensions_needed` decides whether `reference.py` can train a config. If it cannot, a recipe from
the registry runs instead. For the tutorial's model that recipe is `transformer.py`, which supports
every extension.
"""

from dataclasses import dataclass

from sentilab.config import Config, flatten, keys_like
from sentilab.config.keys import format_override_value
from sentilab.data.corpus import TrainingData
from sentilab.data.tokens import TextTokenizer
from sentilab.parallel import collectives
from sentilab.recipes.preparation import class_shares, tokenize_data
from sentilab.recipes.recipe import FittedModel
from sentilab.recipes.stages.ensembling import FULL_WEIGHTS, FittedMember, fit_ensemble, val_logits
from sentilab.recipes.stages.training import stage_record
from sentilab.recipes.stages.validation_curve import ValidationCurve
from sentilab.recipes.starting_point import StartingPoint
from sentilab.recipes.store import Store
from sentilab.runs.checkpoints import RunCheckpoints
from sentilab.runs.spec import ModelSpec
from sentilab.training.callbacks import Callback
from sentilab.training.checkpoint_format import CheckpointFormat
from sentilab.training.run_files import RunFiles, TrainedClassifier

# The tutorial's recipe honours these keys. It runs only if every other key is at its default, so a
# new setting sends a run to transformer.py until its key is listed here.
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
# These values of core keys still need an extension. A null value is worked out from the data, and a
# mixture of experts adds a load-balancing loss.
BEYOND_THE_CORE = {
    "trainer.epochs": None,
    "trainer.batch_size": None,
    "trainer.weight_decay": None,
    "model.window": None,
    "model.ffn": "moe",
}


def extensions_needed(config: Config, data: TrainingData) -> list[str]:
    """Return a description of each setting or feature in this run that the core cannot handle.

    An example is ["trainer.token_masking=0.1"]. If the list is empty, `reference.py` runs.
    """
    defaults = flatten(Config())
    needs = [
        f"{key}={format_override_value(value)}"
        for key, value in flatten(config).items()
        if (key, value) in BEYOND_THE_CORE.items()
        or (key not in CORE_KEYS and value != defaults[key])
    ]
    if data.train.weights is not None and (data.train.weights != 1).any():
        needs.append("weighted rows")
    if collectives.world_size() > config.trainer.devices:  # This happens under torchrun.
        needs.append("several processes")
    return needs


@dataclass
class StoredRunFiles(RunFiles):
    """This class directs a recipe's files into a run folder.

    Its checkpoints also hold the tokenizer and the labels, so they can be used to predict.
    """

    data: TrainingData
    config: Config
    store: Store

    @classmethod
    def create(cls, data: TrainingData, config: Config, store: Store) -> "StoredRunFiles":
        """Return the checkpoint and TensorBoard locations of the run that owns `store`."""
        return cls(store.file("train"), store.folder.tensorboard, data, config, store)

    def checkpoint_format(self, tokenizer: TextTokenizer) -> CheckpointFormat:
        return RunCheckpoints(self._spec(tokenizer))

    def extra_callbacks(self, tokenizer: TextTokenizer) -> list[Callback]:
        spec = self._spec(tokenizer)
        return [ValidationCurve(spec.config), *self.store.callbacks_for(spec)]

    def _spec(self, tokenizer: TextTokenizer) -> ModelSpec:
        data, config = self.data, self.config
        return ModelSpec.untrained(
            config,
            tokenizer,
            data.labels,
            data.name,
            members={"transformer": FULL_WEIGHTS},
            class_shares=class_shares(data).tolist(),
        )


def wrap_as_ensemble(
    trained: TrainedClassifier, data: TrainingData, config: Config, store: Store
) -> FittedModel:
    """Wrap a lone classifier as an ensemble of one, and calibrate it on any validation rows."""
    tokenized = tokenize_data(data, config, trained.tokenizer, store, StartingPoint())
    record = stage_record("train", trained.history, config.trainer)
    member = FittedMember(
        "transformer", trained.model, val_logits(trained.model, tokenized), record
    )
    return fit_ensemble([member], tokenized, config)
