"""Tokenize all of IMDB through both libraries: the same ids, and how quickly.

python scripts/tokenizing.py
"""

import sys
import time

from sentilab.data.sources import load_corpus
from sentilab.data.tokens import CHUNK
from sentilab.data.vocabulary import build_tokenizer
from sentilab.launch.compose import plan

if __name__ == "__main__":
    config = plan([], sweeping=False)[0].config
    corpus, tokenizer = load_corpus(config.data), build_tokenizer(config, [])
    assert corpus.test is not None
    texts = corpus.train.texts + corpus.test.texts + corpus.unlabeled
    started = time.process_time()
    ours = list(tokenizer.tokenize(texts))
    halfway = time.process_time()
    chunks = (texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK))
    theirs = [one.ids for chunk in chunks for one in tokenizer.backend.encode_batch_fast(chunk)]
    rates = len(texts) / (halfway - started), len(texts) / (time.process_time() - halfway)
    different = sum(a.tolist() != b for a, b in zip(ours, theirs, strict=True))
    print("Reviews a CPU second: {:,.0f}, and {:,.0f} with tokenizers alone.".format(*rates))
    print(f"{different} of {len(texts):,} reviews get other ids.")
    sys.exit(different > 0)
