"""Text from a causal language model, one token at a time."""

import logging
import math
import os
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from sentilab.config import Sampling
from sentilab.inference.predictor import checked_texts
from sentilab.model.fast.cache import Cached, KeysAndValues
from sentilab.model.fast.heads import PackedLM
from sentilab.runs.loading import load_for_task
from sentilab.runs.spec import ModelSpec
from sentilab.utils.devices import choose_device

log = logging.getLogger(__name__)


def sample(logits: Tensor, sampling: Sampling, randomness: torch.Generator) -> int:
    """One draw from softmax(logits / temperature), among the top k."""
    if sampling.temperature == 0:
        return int(logits.argmax())
    best, tokens = logits.double().topk(min(sampling.top_k or len(logits), len(logits)))
    chances = ((best - best[0]) / sampling.temperature).softmax(dim=0)
    return int(tokens[torch.multinomial(chances, 1, generator=randomness)])


class TextGenerator:
    TASK = "causal_lm"

    def __init__(self, spec: ModelSpec, model: PackedLM) -> None:
        self.spec, self.model = spec, model.eval()
        backend = spec.tokenizer.backend
        self.end = backend.encode("").ids[spec.tokenizer.opening]
        added = backend.get_added_tokens_decoder()
        self.markers = [token for token in added if added[token].special and token != self.end]

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "cpu") -> "TextGenerator":
        """From a run, its model folder, a checkpoint file or a published GPT-2."""
        spec, model = load_for_task(Path(path).expanduser(), cls.TASK)
        return cls(spec, cast(PackedLM, model.to(choose_device(device))))

    def generate(self, prompt: str, sampling: Sampling | None = None) -> str:
        """The prompt and what follows it, until the model ends the text or the tokens run out."""
        sampling, tokenizer = sampling or Sampling(), self.spec.tokenizer
        prompt = prompt.rstrip(" ")  # a space belongs to the token after it
        ids = next(tokenizer.tokenize(checked_texts([prompt])))[: -tokenizer.closing].tolist()
        ids = ids or [self.end]  # GPT-2 has no opening marker: a text begins where another ends
        if len(ids) > tokenizer.max_length:
            log.warning("The model reads only the prompt's last %d tokens.", tokenizer.max_length)
        tokens = islice(self.tokens_after(ids, sampling, cache=True), sampling.max_tokens)
        new = list(takewhile(lambda token: token != self.end, tokens))
        # Whether a token brings a space depends on the one before it, so decode them together.
        decode = tokenizer.backend.decode
        continuation = decode(ids + new)[len(decode(ids)) :]
        return prompt + continuation if prompt else continuation.lstrip()

    @torch.no_grad()
    def tokens_after(self, prompt: list[int], sampling: Sampling, cache: bool) -> Iterator[int]:
        longest, window = self.spec.tokenizer.max_length, self.spec.config.window_size
        randomness = torch.Generator().manual_seed(sampling.seed)
        context = prompt[-longest:]
        past: KeysAndValues = {}
        while True:
            ids = torch.tensor([context], device=self.model.head.device)
            lengths = torch.tensor([len(context)])
            layout = Cached(ids, lengths, window, past) if cache else None
            logits = self.model(ids, lengths, layout)[0, -1].cpu()
            logits[self.markers] = -math.inf
            context.append(sample(logits, sampling, randomness))
            yield context[-1]
            if len(context) > longest:
                # Moving a token changes its position and so voids the cache: do it rarely.
                context, past = context[longest // 2 :], {}
