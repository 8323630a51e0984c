"""One real model of each family in our blocks, against transformers. It downloads 3 GB.

python scripts/published.py [HUB_ID...]
"""

import sys
from pathlib import Path

import torch
import transformers
from measuring import print_table

from sentilab.config import Sampling
from sentilab.data.batches import pad
from sentilab.inference.generate import TextGenerator
from sentilab.launch.starting_point import ENGLISH, MULTILINGUAL
from sentilab.model.transformer import padding_mask
from sentilab.runs.loading import load_any

MODELS = [ENGLISH, MULTILINGUAL, "google-bert/bert-base-uncased", "FacebookAI/roberta-base"]
MODELS += ["FacebookAI/xlm-roberta-base", "openai-community/gpt2"]
MODELS += ["distilbert/distilbert-base-uncased-finetuned-sst-2-english"]
TEXTS = ["Good.", "The plot was dull, but the café scene isn't bad 😀", "정말 좋은 영화. 很好吃!"]


@torch.no_grad()
def row(name: str) -> list[object]:
    spec, ours = load_any(Path(name))
    tokenizer, generates = transformers.AutoTokenizer.from_pretrained(name), spec.config.causal
    rows = spec.tokenizer.encode(TEXTS)
    same = [ids[: len(ids) - generates].tolist() for ids in rows] == tokenizer(TEXTS).input_ids
    ids, lengths = pad(rows)
    real = padding_mask(ids, lengths)
    theirs = transformers.AutoModel.from_pretrained(name)
    expected = theirs(ids, attention_mask=real.long()).last_hidden_state[real]
    found, layout = ours.encoder(ids, lengths)
    cells = [name, same, f"{(found[layout.real] - expected).abs().max():.0e}", ""]
    if generates:
        prompt, writer = "The film was", transformers.AutoModelForCausalLM.from_pretrained(name)
        [text] = writer.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=50)
        own = TextGenerator(spec, ours).generate(prompt, Sampling(50, temperature=0))
        cells[-1] = own == tokenizer.decode(text, skip_special_tokens=True)
    return cells


if __name__ == "__main__":
    header = ["Model", "Same ids", "Largest difference in hidden states", "Same greedy text"]
    print_table(header, [*map(row, sys.argv[1:] or MODELS)])
