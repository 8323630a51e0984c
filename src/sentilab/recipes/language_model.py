"""The one step from tokens to a trained language model."""

from dataclasses import dataclass
from typing import cast

from torch import nn

from sentilab.data.tokens import TokenRows
from sentilab.model.fast.heads import PackedLM
from sentilab.recipes.budget import within_language_budget
from sentilab.recipes.context import Workbench
from sentilab.recipes.pretraining import MaskedTokens
from sentilab.recipes.warm_start import start_from_frequencies
from sentilab.tasks._language import HiddenToken, NextToken, TokenObjective
from sentilab.training.trainer import Metrics


@dataclass
class TrainedLanguageModel:
    model: nn.Module
    objective: TokenObjective
    seen: TokenRows  # the budget may end before the text does


def train_language_model(bench: Workbench) -> TrainedLanguageModel:
    rows, trainer = bench.train.tokens, bench.config.trainer
    objective: TokenObjective = NextToken()
    if bench.config.task == "masked_lm":
        masking = MaskedTokens.for_text(bench.spec.tokenizer, rows, trainer.token_masking, None)
        objective = HiddenToken(masking)

    def evaluate(model: nn.Module) -> Metrics:
        return {"val_loss": objective.held_out_loss(model, bench.val.tokens)} if bench.val else {}

    model = cast(PackedLM, bench.new_model())
    if not (bench.parent and bench.config.init_weights):
        start_from_frequencies(model.encoder, rows)
    config = within_language_budget(trainer, rows)
    batches = bench.fit("train", config, model, objective, bench.train, evaluate)
    return TrainedLanguageModel(model, objective, [rows[index] for index in batches.rows_used()])
