"""This module generates text one token at a time.

A causal language model continues a prompt, and an encoder-decoder fills in a prompt's blanks.
"""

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
from sentilab.custom.permission import allow_custom_code
from sentilab.errors import UserError
from sentilab.inference.predictor import check_texts
from sentilab.model.encoder_decoder import EncoderDecoder
from sentilab.model.heads import TransformerLM
from sentilab.model.layouts import Cached, KeyValueCache, padding_mask
from sentilab.runs.loading import load_any_model
from sentilab.runs.spec import ModelSpec
from sentilab.tasks import require_task
from sentilab.tasks.language import CausalLM
from sentilab.tasks.spans import SpanCorruption
from sentilab.utils.devices import choose_device

log = logging.getLogger(__name__)
BLANK = re.compile(r" ?(?:_{3,}|(?<!\w)_+(?!\w)|\[MASK\]|<mask>|<extra_id_\d+>)")


def sample(logits: Tensor, sampling: Sampling, randomness: torch.Generator) -> int:
    """Draw one token id from softmax(logits / temperature), among the top k tokens.

    At the temperature 0, the likeliest token is returned.
    """
    if sampling.temperature == 0:
        return int(logits.argmax())
    best, tokens = logits.double().topk(min(sampling.top_k or len(logits), len(logits)))
    probabilities = ((best - best[0]) / sampling.temperature).softmax(dim=0)
    return int(tokens[torch.multinomial(probabilities, 1, generator=randomness)])


class TextGenerator:
    """A TextGenerator continues a prompt with a causal language model."""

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
        """Load a generator from a run, its model folder, a checkpoint or a published GPT-2.

        An encoder-decoder gives a BlankFiller. `allow_code` lets the model import the custom blocks
        that it names.
        """
        with allow_custom_code(allow_code):
            spec, model = load_any_model(source := Path(path).expanduser())
        model.to(choose_device(device))
        if isinstance(model, EncoderDecoder):
            return BlankFiller(spec, model)
        require_task(CausalLM, spec.task, source)
        return cls(spec, cast(TransformerLM, model))

    def generate(self, prompt: str, sampling: Sampling | None = None) -> str:
        """Return the prompt with the model's continuation.

        The text ends when the model writes its end token, or after `sampling.max_tokens` tokens.
        """
        sampling, tokenizer = sampling or Sampling(), self.spec.tokenizer
        prompt = prompt.rstrip(" ")  # A space belongs to the token after it.
        ids = next(tokenizer.tokenize(check_texts([prompt])))[: -tokenizer.closing].tolist()
        # GPT-2 has no opening token, so an empty prompt starts from the end-of-text token.
        ids = ids or [self.end]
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
        """Yield sampled token ids that continue the prompt, without end.

        With `cache`, the keys and values of earlier tokens are reused, unless the model has custom
        blocks.
        """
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
                # Dropping tokens shifts the positions of the others, which invalidates the cache.
                # Dropping half of the context at once makes that rare.
                context, past = context[longest // 2 :], KeyValueCache()


class BlankFiller(TextGenerator):
    """A BlankFiller fills in the blanks of a prompt with an encoder-decoder model.

    As in T5, the encoder reads a sentinel token in place of each blank, and the decoder writes the
    missing span.
    """

    def generate(self, prompt: str, sampling: Sampling | None = None) -> str:
        """Return the prompt with each ___ filled in, from left to right, and no other change."""
        sampling, backend = sampling or Sampling(), self.spec.tokenizer.backend
        parts, blanks = BLANK.split(check_texts([prompt])[0]), BLANK.findall(prompt)
        if not blanks:
            raise UserError('This model fills in blanks. Mark one, as in "The film was ___."')
        randomness = torch.Generator().manual_seed(sampling.seed)
        sentinels = SpanCorruption.from_tokenizer(self.spec.tokenizer).sentinels
        opening, reach = backend.encode("").ids[0], max(1, self.spec.tokenizer.max_length // 2)
        rows = [self._encode_part(part, number == 0) for number, part in enumerate(parts)]
        text, before = parts[0], [opening, *rows[0]]
        for number, blank in enumerate(blanks, 1):
            later = zip(sentinels, rows[number : number + len(sentinels)], strict=False)
            after = [token for sentinel, row in later for token in (sentinel, *row)]
            source = before[-reach:] + [*after, self.end][:reach]
            span = self._generate_span(source, sentinels, sampling, randomness)
            space = " " if blank.startswith(" ") else ""
            text += space + backend.decode(span).strip() + parts[number]
            before += span + rows[number]
        return text

    def _encode_part(self, part: str, first: bool) -> list[int]:
        """Return the token ids of a part of the prompt that lies between blanks.

        A tokenizer may add a space before a text, which would be wrong for a full stop after a
        blank. Every part but the `first` is therefore encoded after a dummy letter, whose tokens
        are then dropped.
        """
        backend, lead = self.spec.tokenizer.backend, "" if first else "a"
        whole, lead_alone = (
            backend.encode(one, add_special_tokens=False) for one in (lead + part, lead)
        )
        joined = whole.ids[: len(lead_alone)] != lead_alone.ids
        return (
            backend.encode(part, add_special_tokens=False).ids
            if joined
            else whole.ids[len(lead_alone) :]
        )

    @torch.no_grad()
    def _generate_span(
        self, source: list[int], sentinels: list[int], sampling: Sampling, rng: torch.Generator
    ) -> list[int]:
        """Return the token ids that the decoder writes for the first blank in `source`.

        The span has at least one token, and stops before the second sentinel or the end token.
        """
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
