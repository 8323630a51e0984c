"""Tokens kept on disk, under a key made of the texts and the tokenizer."""

import io
import zipfile
from collections.abc import Sequence

import numpy as np

from sentilab.data.corpus import digest
from sentilab.data.quick_tokenizer import split_rows
from sentilab.data.tokens import TextTokenizer, TokenRows
from sentilab.utils.files import cache_folder, keep_in_cache
from sentilab.utils.progress import progress_bar

FORMAT_VERSION = 1


def cached_tokens(tokenizer: TextTokenizer, texts: Sequence[str]) -> TokenRows:
    """As `tokenizer.tokenize`. Runs that start together each write the same file, atomically."""
    if not texts:
        return []
    key = digest([tokenizer.backend.to_str(), *texts])
    path = cache_folder() / "tokens" / f"v{FORMAT_VERSION}-{key}.npz"
    try:
        with np.load(path) as stored:
            ids, lengths = stored["ids"], stored["lengths"]
    except (OSError, KeyError, EOFError, ValueError, zipfile.BadZipFile):
        rows = list(
            progress_bar("tokenize", len(texts), "text", iterable=tokenizer.tokenize(texts))
        )
        ids, lengths = np.concatenate(rows), np.array([len(row) for row in rows])
        np.savez(buffer := io.BytesIO(), ids=ids, lengths=lengths)
        keep_in_cache(path, buffer.getbuffer())
    return split_rows(ids, lengths)
