"""Writing out the spans that were cut from a text, as T5 does."""

import shlex
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sentilab.config import Config, TrainerConfig
from sentilab.data.batches import Batch, pad
from sentilab.data.spans import SpanCorruption, with_sentinels
from sentilab.data.tokens import TextTokenizer
from sentilab.recipes.steps.context import RunContext
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result
from sentilab.tasks._language import IGNORE_INDEX, LanguageModelling, TokenObjective


@dataclass
class MissingSpans(TokenObjective):
    name = "denoising"
    corruption: SpanCorruption

    def count(self, batch: Batch) -> int:
        return sum(map(self.corruption.target_length, batch.lengths.tolist()))

    def with_targets(self, batch: Batch) -> Batch:
        """Its targets are [B, T]."""
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        rows = zip(batch.ids.tolist(), batch.lengths.tolist(), strict=True)
        pairs = [self.corruption.corrupt(ids[:length], rng) for ids, length in rows]
        sources, (targets, lengths) = map(pad, zip(*pairs, strict=True))
        after_end = torch.arange(targets.shape[1]) >= lengths[:, None]
        return Batch(*sources, targets.masked_fill(after_end, IGNORE_INDEX))

    def decoder_input(self, batch: Batch, device: torch.device) -> list[Tensor]:
        """Teacher forcing: the right tokens, one place later. The end marker also opens them."""
        shifted = torch.nn.functional.pad(batch.targets[:, :-1], (1, 0), value=self.corruption.end)
        return [shifted.clamp(min=0).to(device, non_blocking=device.type == "cuda")]


class Denoising(LanguageModelling):
    def tokenizer(self, config: Config, texts: list[str]) -> TextTokenizer:
        return with_sentinels(super().tokenizer(config, texts))

    def objective(self, context: RunContext, config: TrainerConfig) -> TokenObjective:
        return MissingSpans(SpanCorruption.of(context.spec.tokenizer, config.token_masking))

    def next_steps(self, result: Result, run: RunFolder) -> list[str]:
        generate = shlex.join(["sentilab", "generate", str(run), "It is one of the ___ ever made."])
        return [f"Try it         {generate}", *super().next_steps(result, run)]


TASK = Denoising()
