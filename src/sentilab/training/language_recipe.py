"""The one step from tokens to a trained language model."""

from dataclasses import dataclass
from typing import cast

from torch import nn

from sentilab.data.tokens import TokenRows
from sentilab.model.language_model import LanguageModel
from sentilab.training.budget import within_language_budget
from sentilab.training.language_objectives import HiddenToken, NextToken, TokenObjective
from sentilab.training.pretraining import MaskedTokens
from sentilab.training.trainer import Figures
from sentilab.training.warm_start import start_from_frequencies
from sentilab.training.workbench import Workbench


@dataclass
class TrainedLanguageModel:
    model: nn.Module
    objective: TokenObjective
    seen: TokenRows  # the budget may end before the text does


def train_language_model(bench: Workbench) -> TrainedLanguageModel:
    rows, trainer = bench.train.tokens, bench.config.trainer
    objective: TokenObjective = NextToken()
    if bench.config.task == "masked_lm":
        masking = MaskedTokens.for_text(bench.spec.encoder, rows, trainer.token_masking, None)
        objective = HiddenToken(masking)

    def evaluate(model: nn.Module) -> Figures:
        return {"val_loss": objective.held_out_loss(model, bench.val.tokens)} if bench.val else {}

    model = cast(LanguageModel, bench.new_model())
    if not (bench.parent and bench.config.init_weights):
        start_from_frequencies(model.encoder, rows)
    config = within_language_budget(trainer, rows)
    batches = bench.fit("train", config, model, objective, bench.train, evaluate)
    return TrainedLanguageModel(model, objective, [rows[index] for index in batches.rows_used()])
