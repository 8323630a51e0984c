"""Text, one token at a time: a causal model goes on from a prompt, and a decoder fills blanks."""

import logging
import math
import os
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from sentilab.config import Sampling
from sentilab.errors import UserError
from sentilab.inference.predictor import checked_texts
from sentilab.model.encoder_decoder import EncoderDecoder
from sentilab.model.heads import TransformerLM
from sentilab.model.layouts import Cached, KeyValueCache, padding_mask
from sentilab.runs.custom_code import allowing_code
from sentilab.runs.loading import load_any
from sentilab.runs.spec import ModelSpec
from sentilab.tasks import require_task
from sentilab.tasks.language import CausalLM
from sentilab.tasks.spans import SpanCorruption
from sentilab.utils.devices import choose_device

log = logging.getLogger(__name__)
BLANK = re.compile(r" ?(?:_{3,}|(?<!\w)_+(?!\w)|\[MASK\]|<mask>|<extra_id_\d+>)")


def sample(logits: Tensor, sampling: Sampling, randomness: torch.Generator) -> int:
    """One draw from softmax(logits / temperature), among the top k."""
    if sampling.temperature == 0:
        return int(logits.argmax())
    best, tokens = logits.double().topk(min(sampling.top_k or len(logits), len(logits)))
    chances = ((best - best[0]) / sampling.temperature).softmax(dim=0)
    return int(tokens[torch.multinomial(chances, 1, generator=randomness)])


class TextGenerator:
    def __init__(self, spec: ModelSpec, model: TransformerLM) -> None:
        self.spec, self.model = spec, model.eval()
        backend = spec.tokenizer.backend
        self.end = backend.encode("").ids[spec.tokenizer.opening]
        added = backend.get_added_tokens_decoder()
        self.markers = [token for token in added if added[token].special and token != self.end]

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], device: str = "cpu", allow_code: bool = False
    ) -> "TextGenerator":
        """From a run, its model folder, a checkpoint file or a published GPT-2."""
        with allowing_code(allow_code):
            spec, model = load_any(source := Path(path).expanduser())
        model.to(choose_device(device))
        if isinstance(model, EncoderDecoder):
            return BlankFiller(spec, model)
        require_task(CausalLM, spec.task, source)
        return cls(spec, cast(TransformerLM, model))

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
        longest = self.spec.tokenizer.max_length
        randomness = torch.Generator().manual_seed(sampling.seed)
        context = prompt[-longest:]
        past = KeyValueCache()
        cache = cache and not self.model.encoder.has_custom_parts()
        while True:
            ids = torch.tensor([context], device=self.model.head.device)
            lengths = torch.tensor([len(context)])
            layout = Cached(padding_mask(ids, lengths), past) if cache else None
            logits = self.model(ids, lengths, layout)[0, -1].cpu()
            logits[self.markers] = -math.inf
            context.append(sample(logits, sampling, randomness))
            yield context[-1]
            if len(context) > longest:
                # Moving a token changes its position and so voids the cache: do it rarely.
                context, past = context[longest // 2 :], KeyValueCache()


class BlankFiller(TextGenerator):
    """For an encoder-decoder."""

    def generate(self, prompt: str, sampling: Sampling | None = None) -> str:
        """The prompt with each ___ filled in, from left to right. The rest stays as typed."""
        sampling, backend = sampling or Sampling(), self.spec.tokenizer.backend
        parts, blanks = BLANK.split(checked_texts([prompt])[0]), BLANK.findall(prompt)
        if not blanks:
            raise UserError('This model fills in blanks. Mark one, as in "The film was ___."')
        randomness = torch.Generator().manual_seed(sampling.seed)
        sentinels = SpanCorruption.of(self.spec.tokenizer).sentinels
        opening, reach = backend.encode("").ids[0], max(1, self.spec.tokenizer.max_length // 2)
        rows = [self._ids(part, number == 0) for number, part in enumerate(parts)]
        text, before = parts[0], [opening, *rows[0]]
        for number, blank in enumerate(blanks, 1):
            later = zip(sentinels, rows[number : number + len(sentinels)], strict=False)
            after = [token for sentinel, row in later for token in (sentinel, *row)]
            source = before[-reach:] + [*after, self.end][:reach]
            span = self._span(source, sentinels, sampling, randomness)
            space = " " if blank.startswith(" ") else ""
            text += space + backend.decode(span).strip() + parts[number]
            before += span + rows[number]
        return text

    def _ids(self, part: str, first: bool) -> list[int]:
        """A tokenizer may put a space before a text, and so before a full stop after a blank."""
        backend, lead = self.spec.tokenizer.backend, "" if first else "a"
        whole, of_lead = (
            backend.encode(one, add_special_tokens=False) for one in (lead + part, lead)
        )
        joined = whole.ids[: len(of_lead)] != of_lead.ids
        return (
            backend.encode(part, add_special_tokens=False).ids
            if joined
            else whole.ids[len(of_lead) :]
        )

    @torch.no_grad()
    def _span(
        self, source: list[int], sentinels: list[int], sampling: Sampling, rng: torch.Generator
    ) -> list[int]:
        """What the decoder writes after the first sentinel, up to the second or the end."""
        model, device = cast(EncoderDecoder, self.model), self.model.head.device
        memory = model.encode(torch.tensor([source], device=device), torch.tensor([len(source)]))
        span, stops = list[int](), (sentinels[1], self.end)
        while len(span) < min(sampling.max_tokens, self.spec.tokenizer.max_length):
            written = torch.tensor([[self.end, sentinels[0], *span]], device=device)
            logits = (model.decode(written, *memory)[0, -1] @ model.head.T).cpu()
            banned = [
                token for token in (*self.markers, self.end) if not span or token not in stops
            ]
            logits[banned] = -math.inf
            if (token := sample(logits, sampling, rng)) in stops:
                break
            span.append(token)
        return span
