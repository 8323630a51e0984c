"""What language models share. They minimise the cross-entropy of tokens, over all V."""

import logging
import math
import shlex
from abc import ABC, abstractmethod
from typing import ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.config import Config, TrainerConfig
from sentilab.data.batches import Batch, Examples, pad
from sentilab.data.corpus import Rows
from sentilab.data.splits import TrainingData
from sentilab.data.token_cache import cached_tokens
from sentilab.data.tokens import TextTokenizer, TokenRows, batches_by_length
from sentilab.data.vocabulary import build_tokenizer, with_markers
from sentilab.errors import UserError
from sentilab.model.fast.heads import PackedLM
from sentilab.parallel import collectives
from sentilab.recipes.steps.context import RunContext
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result
from sentilab.tasks import BROKEN, Fitted, ResultFields, Task
from sentilab.training.data_parallel import own_rows
from sentilab.training.state import Metrics

log = logging.getLogger(__name__)
IGNORE_INDEX = -1


class TokenObjective(ABC):
    name: ClassVar[str]

    @abstractmethod
    def count(self, batch: Batch) -> int:
        """How many tokens `with_targets` asks for."""

    @abstractmethod
    def with_targets(self, batch: Batch) -> Batch:
        """What the model reads, with targets [B, L]: the token to name there, or IGNORE_INDEX."""

    def decoder_input(self, batch: Batch, device: torch.device) -> list[Tensor]:
        """For a model whose targets are in a second sequence."""
        return []

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        own = own_rows(self.with_targets(batch))
        asked = own.targets != IGNORE_INDEX
        if not asked.any():
            return torch.zeros((), device=device), torch.zeros((), device=device)
        ids, places, answers = (
            tensor.to(device, non_blocking=device.type == "cuda")
            for tensor in (own.ids, asked.nonzero(), own.targets[asked])
        )
        loss, hits = cast(PackedLM, model).loss(
            ids, own.lengths, places, answers, *self.decoder_input(own, device)
        )
        count = self.count(batch)
        return loss / count, hits / count

    @torch.no_grad()
    def held_out_loss(self, model: nn.Module, rows: TokenRows) -> float:
        """In nats a token. Every model gets the same targets."""
        device = next(model.eval().parameters()).device
        total, count = torch.zeros((), device=device), 0
        for number, indices in enumerate(batches_by_length(rows)):
            torch.manual_seed(number)
            batch = Batch(*pad([rows[index] for index in indices]), torch.zeros(len(indices)))
            asked = self.count(batch)
            total += self(model, batch, device)[0] * asked
            count += asked
        return float(collectives.all_reduce(total)) / count


class LanguageModelling(Task):
    labelled = False

    @abstractmethod
    def objective(self, context: RunContext, config: TrainerConfig) -> TokenObjective: ...

    def pipeline(self, config: Config) -> str:
        return "language_model"

    def tokenizer(self, config: Config, texts: list[str]) -> TextTokenizer:
        return with_markers(build_tokenizer(config, texts))

    def examples(self, tokenizer: TextTokenizer, rows: Rows) -> Examples:
        pieces = [p for ids in cached_tokens(tokenizer, rows.texts) for p in tokenizer.pieces(ids)]
        return Examples(pieces, np.zeros(len(pieces)))

    def training_examples(
        self, tokenizer: TextTokenizer, data: TrainingData
    ) -> tuple[Examples, Examples, TokenRows]:
        everything = Rows.without_labels(data.train.texts + data.unlabeled)
        return self.examples(tokenizer, everything), self.examples(tokenizer, data.val), []

    def validate(self, context: RunContext, model: nn.Module) -> Metrics:
        objective = self.objective(context, context.config.trainer)
        return {"val_loss": objective.held_out_loss(model, context.val.tokens)}

    def calibrate(self, context: RunContext, model: nn.Module) -> tuple[float, ResultFields]:
        losses = [epoch["val_loss"] for epoch in context.history["train"]]
        return 1.0, {
            "val_loss": min(losses) if context.config.trainer.keep == "best" else losses[-1]
        }

    def test(self, fitted: Fitted, test: Examples) -> ResultFields:
        context, rows = fitted.context, test.tokens
        loss = self.objective(context, context.config.trainer).held_out_loss(fitted.model, rows)
        if not math.isfinite(loss):
            raise UserError(BROKEN)
        log.info("Test loss: %.4f.", loss)
        return {"test_loss": loss, "n_tokens": sum(map(len, context.seen))}

    def summary(self, result: Result) -> list[str]:
        return [f"Test loss      {result.test_loss:.3f} nats a token"]

    def next_steps(self, result: Result, run: RunFolder) -> list[str]:
        return [f"Fine-tune it   train init_from={shlex.quote(str(run))}"]
