"""Random changes to a training batch, made on the host."""

import torch

from sentilab.data.batches import Batch, word_places
from sentilab.data.tokens import TextTokenizer

CROP_TOKENS = (8, 33)  # about a sentence, markers included
CROP_SOURCE_TOKENS = 96  # a shorter text needs no crops to stand for short texts


def mask_tokens(batch: Batch, share: float, tokenizer: TextTokenizer) -> Batch:
    hidden = (torch.rand(batch.ids.shape) < share) & word_places(batch, tokenizer)
    return Batch(batch.ids.masked_fill(hidden, tokenizer.mask_id), batch.lengths, batch.targets)


def add_random_crops(batch: Batch, per_row: float, tokenizer: TextTokenizer) -> Batch:
    """Append sentence-sized random crops of long texts, each with its text's target.

    The model then learns how much one sentence says, which whole reviews never show it.
    """
    long_rows = torch.nonzero(batch.lengths >= CROP_SOURCE_TOKENS).squeeze(1)
    count = round(per_row * len(long_rows))
    if count == 0:
        return batch
    rows = long_rows[torch.arange(count) % len(long_rows)]
    sizes = torch.randint(*CROP_TOKENS, (count, 1))
    spare = batch.lengths[rows, None] - sizes
    positions = torch.arange(batch.ids.shape[1])
    skipped = (torch.rand(count, 1) * spare).long()
    # The opening and closing markers come from the text's own two ends.
    skipped = torch.where(positions < sizes - tokenizer.closing, skipped, spare)
    sources = (positions + skipped * (positions >= tokenizer.opening)).clamp(max=len(positions) - 1)
    crops = batch.ids[rows].gather(1, sources) * (positions < sizes)
    return Batch(
        torch.cat([batch.ids, crops]),
        torch.cat([batch.lengths, sizes.squeeze(1)]),
        torch.cat([batch.targets, batch.targets[rows]]),
    )


def crop(batch: Batch, longest: int) -> Batch:
    """Of each longer text, `longest` tokens from a random start."""
    if batch.ids.shape[1] <= longest:
        return batch
    starts = (torch.rand(len(batch.ids)) * ((batch.lengths - longest).clamp(min=0) + 1)).long()
    ids = batch.ids.gather(1, starts[:, None] + torch.arange(longest))
    return Batch(ids, batch.lengths.clamp(max=longest), batch.targets)
